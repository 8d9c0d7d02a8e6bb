import shlex
import shutil
from dataclasses import replace
from itertools import cycle, product

import pytest
from packaging.version import Version

from archbuild.cuda.arch import GENERATIONS, Arch
from archbuild.cuda.target import Target
from archbuild.cuda.toolkits import driver_supports, known_archs, toolkits
from archbuild.cuda.torch_builds import torch_builds
from archbuild.errors import Refused
from archbuild.plan.model import BuildPlan
from archbuild.plan.search import SearchQuery, Unsatisfiable, search
from archbuild.recipe.catalog import built_records, load_package, recipe_files, with_unread_releases
from archbuild.recipe.evaluate import evaluate
from helpers.paths import EXAMPLE, REPOSITORY
from helpers.planning import SOURCE, plan_one, write_files


@pytest.fixture
def torch_project(tmp_path):
    return write_files(tmp_path / "ext", {"setup.py": "from torch.utils import cpp_extension\n"})


def summary(plan):
    return plan.version, plan.cuda, str(plan.torch), plan.gcc, plan.python, plan.glibc


@pytest.mark.parametrize(
    ("spec", "arch", "target", "expected"),
    [
        ("vllm<0.36", "7.5", {}, ("0.35.0", "13.0", "2.14.0+cu130", 15, "3.11", "2.28")),
        (
            "vllm<0.36",
            "7.5",
            {"driver": "535"},
            ("0.35.0", "12.6", "2.14.0+cu126", 13, "3.11", "2.28"),
        ),
        ("vllm", "7.5", {"glibc": "2.17"}, ("0.4.1", "12.1", "2.2.1+cu121", 11, "3.11", "2.17")),
        ("vllm", "7.5", {"python": "3.10"}, ("0.19.1", "12.8", "2.10.0+cu128", 14, "3.10", "2.28")),
        ("vllm", "6.0", {}, ("0.4.1", "12.1", "2.2.1+cu121", 11, "3.11", "2.17")),
        ("vllm<0.4", "8.0", {"cuda": "12.4"}, ("0.3.0", "12.4", "2.1.2+cu121", 11, "3.11", "2.17")),
        (EXAMPLE, "7.5", {}, ("1.0.0", "12.9", "None", 14, "3.11", "2.17")),
        (EXAMPLE, "7.5", {"driver": "535.54.03"}, ("1.0.0", "12.2", "None", 12, "3.11", "2.17")),
        (EXAMPLE, "7.5", {"glibc": "2.31"}, ("1.0.0", "12.9", "None", 14, "3.11", "2.28")),
    ],
)
def test_the_whole_stack_fits_the_target(spec, arch, target, expected):
    assert summary(plan_one(spec, arch, **target)) == expected


def test_the_newest_release_that_supports_the_gpu_is_planned(tmp_path):
    releases = {"1.9": ">=6.0", "2.0": ">=8.0", "1.10": ">=7.5"}
    text = 'format = 1\nname = "demo"\n' + "".join(
        f'[[release]]\nversion = "{version}"\n{SOURCE}\nneeds = [{{ arch = "{archs}", reason = "r" }}]\n'
        for version, archs in releases.items()
    )
    write_files(tmp_path, {"demo.toml": text})
    planned = [plan_one("demo", arch, recipes=tmp_path).version for arch in ("8.6", "7.5", "7.0")]
    assert planned == ["2.0", "1.10", "1.9"]


def test_the_running_python_is_a_preference_not_a_limit():
    assert plan_one("vllm<0.36", "7.5", host_python="3.10").python == "3.11"
    assert plan_one("vllm==0.3.0", "7.5", host_python="3.13").python == "3.11"
    assert plan_one("vllm", "7.5", host_python="3.13").python == "3.13"


@pytest.mark.parametrize(
    ("arch", "target", "torch"),
    [
        ("7.0", {}, "2.10.0+cu128"),
        ("6.1", {}, "2.7.1+cu126"),
        ("7.0", {"torch": "2.12"}, "2.12.1+cu126"),
        ("7.5", {"cuda": "12.1"}, "2.4.1+cu121"),
        ("12.0", {"driver": "570.86"}, "2.10.0+cu128"),
    ],
)
def test_a_project_gets_the_newest_torch_that_supports_the_gpu(torch_project, arch, target, torch):
    assert str(plan_one(torch_project, arch, **target).torch) == torch


def builds_or_refusal(package, arch, driver):
    try:
        results = search(SearchQuery((package,), {}, Target((arch,), driver=driver, image="11")))
    except Unsatisfiable as refusal:
        return [], " ".join(refusal.reasons)
    return [each for each in results if isinstance(each, BuildPlan)], None


def check_invariants(plan, gpu, driver):
    cuda = Version(plan.cuda)
    assert cuda.major < 13 or gpu >= Arch(7, 5)
    assert cuda >= Version("12.8") or gpu < Arch(10, 0)
    assert not driver or driver_supports(driver, {11: 450, 12: 525, 13: 580}[cuda.major])
    assert not driver or driver_supports(driver, plan.advice.least_driver)
    assert plan.gcc <= toolkits()[plan.cuda].gcc
    if plan.torch:
        torch = next(t for t in torch_builds("x86_64") if str(t) == str(plan.torch))
        assert torch.covers(gpu) and plan.python in torch.pythons
        assert Version(torch.cuda).major == cuda.major
    assert all(plan.advice.reasons.values())


@pytest.mark.parametrize("spec", [*recipe_files(), "plain project", "torch project"])
def test_every_release_is_planned_soundly_or_refused_for_a_true_cause(torch_project, spec):
    projects = {"plain project": EXAMPLE, "torch project": torch_project}
    package = with_unread_releases(load_package(str(projects.get(spec, spec))))
    archs = (*GENERATIONS, *map(Arch.parse, ("6.1", "9.0a", "12.1")))
    drivers = cycle(["470.82.01", "525.60.13", "550", "575.57.08", "590"])
    for candidate, arch in product(package.candidates, archs):
        release = replace(package, candidates=(candidate,))
        needs = evaluate(candidate, [arch], {}).settings.needs
        builds, refusal = builds_or_refusal(release, arch, None)
        if not all(arch.within(need.arch) for need in needs):
            assert f"doesn't support {arch.gpu}" in refusal
            continue
        if not candidate.source and not evaluate(candidate, [arch], {}).settings.depends:
            assert not refusal
            continue
        assert builds, (candidate.version, arch, refusal)
        for plan in builds:
            check_invariants(plan, arch.gpu, None)

        driver = next(drivers)
        is_enough = all(driver_supports(driver, plan.advice.least_driver) for plan in builds)
        is_dropped = driver == "590" and arch < Arch(7, 5)
        builds, refusal = builds_or_refusal(release, arch, driver)
        if refusal:
            assert driver in refusal and (is_dropped or not is_enough)
        for plan in builds:
            assert not is_dropped
            check_invariants(plan, arch.gpu, driver)


def test_every_arch_in_the_torch_table_is_known():
    assert {a for torch in torch_builds("x86_64") for a in torch.sass} <= set(known_archs())


def test_archs_are_rendered_for_torch_and_for_cmake():
    env = plan_one(EXAMPLE, "9.0a 7.5+PTX 12.0f").env
    assert env["TORCH_CUDA_ARCH_LIST"] == "7.5+PTX;9.0a;12.0f"
    assert env["CMAKE_CUDA_ARCHITECTURES"] == env["CUDAARCHS"] == "75;90a-real;120f-real"
    assert env["CMAKE_ARGS"] == "-DCMAKE_CUDA_ARCHITECTURES=75;90a-real;120f-real"


def test_sub_projects_are_pinned_sources_from_8_0_up():
    below, above = plan_one("vllm", "7.5"), plan_one("vllm", "7.5;8.6", {"deepgemm": "false"})
    assert [name for name, value in below.keyed_toggles.items() if value == "ON"] == ["PRUNE"]
    assert list(below.extra_sources) == ["cutlass"]
    assert [name for name, value in above.toggles.items() if value == "OFF"] == ["DEEPGEMM"]
    sub_projects = {name: each for name, each in above.extra_sources.items() if name != "cutlass"}
    assert "flash-attn" in sub_projects and "deepgemm" not in sub_projects
    for name, source in sub_projects.items():
        assert source.commit and f"/sources/{name}" in " ".join(above.env.values())
    assert "-DWITH_FLASH_ATTN=ON -DWITH_DEEPGEMM=OFF" in above.env["CMAKE_ARGS"]
    only_below = {patch.name for patch in set(below.patches) - set(above.patches)}
    assert only_below >= {"vllm/without-bfloat16.patch", "vllm/without-flash-attn.patch"}


def test_a_suffix_that_upstream_drops_is_not_claimed():
    plan = plan_one("vllm", "7.5+PTX")
    assert plan.archs == (Arch(7, 5),) and any("suffix" in w for w in plan.advice.warnings)


@pytest.mark.parametrize(
    ("arguments", "cause", "nearest"),
    [
        ("vllm==0.3.0 --arch 12.0", "takes 6.0", "vllm==0.35.0 --arch 12.0"),
        ("vllm FLASH_ATTN=ON --arch 7.5", "need 8.0", "vllm==0.35.0 --arch 7.5"),
        ("vllm --arch 12.0 --driver 535", "570 or newer", "With driver 580"),
        ("vllm --arch 7.0 --driver 590", "has dropped 7.0", "vllm==0.19.1"),
        ("vllm --arch 7.5 --driver 470", "driver 525.60.13", "--image"),
        ("vllm --arch 7.5 --torch 2.5.1", "not 2.5.1", "--torch 2.14.0+cu130"),
        ("vllm==0.35.0 --arch 7.5 --glibc 2.17", "glibc 2.28", "vllm==0.4.1"),
        ("vllm==0.3.0 --arch 7.5 --python 3.12", "not 3.12", "vllm==0.35.0"),
        ("mlc-llm FLASHINFER=ON --arch 7.0", "start at 8.0", "mlc-llm --arch 7.0"),
        ("tvm CUTLASS=on --arch 6.1", "start at 8.0", "tvm==0.25.0 --arch 6.1"),
        ("flash-attn==2.8.3.post2 --arch 7.5", "needs 8.0", "flash-attn==1.0.9"),
        ("vllm --arch 6.1,12.0", "doesn't support 6.1", "No one wheel"),
        (f"{shlex.quote(str(EXAMPLE))} --arch 7.0 --cuda 13.0", "9.0 to 12.9", "--arch 7.0"),
    ],
)
def test_a_refusal_says_why_and_names_a_command_that_works(cli, arguments, cause, nearest):
    error = cli("plan", *shlex.split(arguments), status=3)["error"]
    assert cause in error["message"] and nearest in error["remedy"]
    command = error["remedy"].rpartition("archbuild build ")[2]
    assert cli("plan", *shlex.split(command))["builds"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("vllm --arch 5.2", "starts at 6.0"),
        ("awq --arch 7.0", "ldmatrix"),
        ("flashinfer --arch 7.0", "xformers"),
        ("sglang --arch 7.0", "serve with vllm"),
    ],
)
def test_a_refusal_never_offers_a_build_for_another_gpu(cli, arguments, cause):
    error = cli("plan", *shlex.split(arguments), status=3)["error"]
    assert cause in error["message"] and "--arch" not in error["remedy"]


def test_packages_in_one_request_share_their_torch(cli, torch_project):
    builds = cli("plan", torch_project, "vllm", "--arch", "7.5", "--python", "3.11")["builds"]
    assert builds[0]["torch"] == builds[1]["torch"] == "2.14.0"


def test_the_key_covers_what_changes_the_wheel_and_nothing_else():
    variants = [{}, {"cuda": "12.2"}, {"python": "3.10"}, {"glibc": "2.28"}]
    plans = [plan_one("vllm==0.3.0", "8.0", **target) for target in variants]
    plans += [plan_one("vllm==0.3.0", "8.6"), plan_one("vllm==0.3.0", "8.0", {"LORA": "OFF"})]
    assert len({plan.key for plan in plans}) == len(plans)
    assert plan_one("vllm<0.4", "A100", {"lora": "1"}, driver="550").key == plans[0].key


def test_a_projects_key_follows_its_content_not_its_place(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "elsewhere")
    write_files(
        copy, {".venv/pyvenv.cfg": "", "build/temp.linux/a.o": "", "out/CMakeCache.txt": ""}
    )
    assert plan_one(copy, "7.5").key == plan_one(EXAMPLE, "7.5").key
    write_files(copy, {"src/kernel.h": "// changed"})
    assert plan_one(copy, "7.5").key != plan_one(EXAMPLE, "7.5").key


def test_a_plan_survives_being_stored():
    plan = plan_one("vllm", "8.6;9.0a")
    assert BuildPlan.model_validate_json(plan.model_dump_json()).key == plan.key


def test_a_combination_that_was_never_built_is_marked(cli):
    build = cli("plan", "vllm", "--arch", "8.6")["builds"][0]
    assert build["built_before"] is False and "never been built" in build["warnings"][-1]


@pytest.mark.parametrize("spec", ["vllm", "vllm==0.3.0"])
def test_the_main_job_still_plans_what_its_kept_record_built(spec):
    """After a change to what it compiles, build it again and run tools/keep_records.py."""
    plan = plan_one(spec, "7.5")
    (record,) = (each for each in built_records("vllm") if each["combination"] == plan.combination)
    assert plan.advice.built_before and record["toggles"] == plan.keyed_toggles
    assert record["version"].startswith(f"{plan.version}+{plan.local_version('')[:-8]}")


def test_another_tool_or_an_edited_patch_is_no_longer_marked_as_built(tmp_path):
    assert plan_one("vllm==0.3.0", "7.5", python="3.10").advice.built_before is False
    shutil.copy(REPOSITORY / "recipes/vllm.toml", tmp_path)
    assert plan_one("vllm==0.3.0", "7.5", recipes=tmp_path).advice.built_before is True
    patch = "patches/vllm/punica-fp16.patch"
    write_files(tmp_path, {patch: (REPOSITORY / patch).read_text().replace(">= 7", ">= 6")})
    assert plan_one("vllm==0.3.0", "7.5", recipes=tmp_path).advice.built_before is False


@pytest.mark.parametrize("torch", ["2.9.0.dev20250909+cu128", "2.5.0a0+e000cf0ad9.nv24.10"])
def test_a_nightly_torch_is_refused_with_the_nearest_release(torch):
    with pytest.raises(Refused) as refusal:
        plan_one("awq", "8.0", torch=torch)
    assert "--torch 2." in refusal.value.remedy
