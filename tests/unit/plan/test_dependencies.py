"""Recipes that depend on recipes, servers, and warnings about runtime dependencies."""

import pytest

from helpers.paths import REPOSITORY
from helpers.planning import SOURCE, plan_one, write_files


def recipe(name, more="", version="1"):
    return f'format = 1\nname = "{name}"\n[[release]]\nversion = "{version}"\n{SOURCE}\n{more}\n'


def toggles(build):
    return {name: toggle["value"] for name, toggle in build["toggles"].items()}


@pytest.mark.parametrize("words", ["mlc-llm", "tvm mlc-llm", "mlc-llm tvm"])
def test_a_dependency_is_built_once_and_first_in_the_version_that_is_needed(cli, words):
    tvm, mlc = cli("plan", *words.split(), "--arch", "6.1,7.0")["builds"]
    assert (tvm["package"], tvm["version"], mlc["package"]) == ("tvm", "0.17.dev0", "mlc-llm")
    assert mlc["dependencies"] == {"tvm": tvm["key"]}


@pytest.mark.parametrize(
    ("words", "value"),
    [("--arch 7.0", "OFF"), ("--arch 8.6", "ON"), ("flashinfer=off --arch 8.6", "OFF")],
)
def test_a_toggle_reaches_both_builds(cli, words, value):
    for build in cli("plan", "mlc-llm", *words.split())["builds"]:
        assert f"-DUSE_FLASHINFER={value}" in build["env"]["CMAKE_ARGS"]


def test_a_dependencys_own_toggle_changes_both_keys(cli):
    plain, changed = (
        cli("plan", "mlc-llm", *more, "--arch", "7.0") for more in ([], ["THRUST=OFF"])
    )
    assert all(
        a["key"] != b["key"] for a, b in zip(plain["builds"], changed["builds"], strict=True)
    )


def test_a_recipes_choice_passes_down_unless_the_gpu_forbids_it(cli, tmp_path):
    below = 'toggles = { A = { default = "ON" }, B = { default = "ON" } }\n'
    below += 'when = [{ arch = "<8.0", toggles = { B = "OFF" }, reason = "r" }]'
    above = 'depends = ["below"]\ntoggles = { A = { default = "OFF" }, B = { default = "ON" } }'
    write_files(tmp_path, {"below.toml": recipe("below", below), "top.toml": recipe("top", above)})
    builds = cli("plan", "top", "--recipes", tmp_path, "--arch", "7.5")["builds"]
    assert list(map(toggles, builds)) == [{"A": "OFF", "B": "OFF"}, {"A": "OFF", "B": "ON"}]


@pytest.mark.parametrize(
    ("depends", "said"),
    [
        ("a", "a -> b -> a"),
        ("b", "cycle: b -> b"),
        ("vlm", "Did you mean vllm?"),
        ("vllm==0.9", "0.35.0, 0.19.1"),
    ],
)
def test_a_cycle_or_an_uncovered_dependency_is_bad_input(cli, tmp_path, depends, said):
    files = {"a": 'depends = ["b"]', "b": f'depends = ["{depends}"]'}
    write_files(tmp_path, {f"{name}.toml": recipe(name, more) for name, more in files.items()})
    error = cli("plan", "a", "--recipes", tmp_path, "--arch", "7.5", status=2)["error"]
    assert said in error["message"] + error["remedy"]


def test_two_versions_of_one_dependency_are_refused(cli):
    error = cli("plan", "tvm==0.19.0", "mlc-llm", "--arch", "7.0", status=3)["error"]
    assert "tvm==0.17.dev0" in error["remedy"]


def test_a_server_builds_its_kernel_packages_and_names_its_flags(cli):
    lorax = cli("plan", "lorax", "--arch", "T4", "--torch", "2.3.0")
    assert [(b["package"], b["version"], b["torch"]) for b in lorax["builds"]] == [
        ("awq", "0.3.0", "2.3.0"),
        ("flash-attn", "1.0.9", "2.3.0"),
    ]
    assert "DISABLE_SGMV=1" in " ".join(lorax["servers"][0]["notes"])
    assert "SGMV" not in str(cli("plan", "lorax", "--arch", "A100")["servers"])

    sglang = cli("plan", "sglang", "--report", REPOSITORY / "tests/reports/case-3.txt")
    (build,), (server,) = sglang["builds"], sglang["servers"]
    assert (build["package"], build["torch"], build["python"]) == ("flashinfer", "2.4.0", "3.10")
    assert server["installs"] == ["sglang==0.2.12"] and "--dtype half" in str(server["notes"])


@pytest.mark.parametrize(
    ("dependency", "arch", "warning"),
    [
        ("torch", "6.1", "install torch==2.7.1"),
        ("triton>=2", "6.1", "turn off torch.compile"),
        ("triton", "7.5", "Triton 3.1"),
        ("xformers", "7.0", "Use torch 2.6"),
        ("flash_attn", "7.5", "flash-attn 1.x"),
        ("triton", "8.0", None),
        ("triton; extra == 'fast'", "6.1", None),
    ],
)
def test_a_runtime_dependency_that_does_not_support_the_gpu_gets_a_warning(
    tmp_path, dependency, arch, warning
):
    write_files(tmp_path, {"pyproject.toml": f'project.dependencies = ["{dependency}"]'})
    warnings = [each for each in plan_one(tmp_path, arch).advice.warnings if "It uses" in each]
    assert [warning in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("files", "version", "flashinfer"),
    [
        ({"pyproject.toml": 'project.version = "0.25.dev0"'}, "0.25.dev0", "OFF"),
        ({"version.py": '__version__ = "0.20.dev0"'}, "0.20.dev0", "ON"),
    ],
)
def test_a_trees_own_version_picks_the_release(cli, tmp_path, files, version, flashinfer):
    (build,) = cli("plan", "tvm", "--source", write_files(tmp_path, files), "--arch", "8.0")[
        "builds"
    ]
    assert (build["version"], toggles(build)["FLASHINFER"]) == (version, flashinfer)


def test_check_without_a_gpu_says_so_and_records_nothing(cli, tmp_path):
    error = cli("check", "awq", "--arch", "7.5", "--wheelhouse", tmp_path, status=3)["error"]
    assert "no NVIDIA GPU" in error["message"] and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("more", "warns"), [("", True), ('launches_none_of = ["xformers"]', False)]
)
def test_a_dependency_whose_kernels_are_never_launched_gets_no_warning(tmp_path, more, warns):
    recipe = f'format = 1\nname = "demo"\nuses = ["xformers"]\n{more}\n[[release]]\nversion = "1"\n'
    write_files(tmp_path, {"demo.toml": recipe + SOURCE})
    warnings = plan_one("demo", "7.0", recipes=tmp_path).advice.warnings
    assert any("xformers" in each for each in warnings) == warns
