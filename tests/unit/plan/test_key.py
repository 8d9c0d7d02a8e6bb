"""What a plan's key covers, and what stays outside it."""

import json

import pytest

from archbuild.cuda.arch import Arch
from archbuild.cuda.target import Target
from archbuild.errors import BadInput
from archbuild.log.build_log import BuildLog, Watcher
from archbuild.plan.model import ENGINE_REVISION, BuildPlan
from archbuild.plan.planner import make_plan
from archbuild.recipe.catalog import load_package
from archbuild.recipe.package import Patch
from archbuild.redact import without_secrets
from archbuild.sources.patching import apply_patch
from helpers.paths import REPOSITORY
from helpers.planning import SOURCE, plan_one, write_files

DIFF = "--- a/k.cu\n+++ b/k.cu\n@@ -1 +1 @@\n-old\n+new\n"
CRLF_DIFF = DIFF.replace("old\n", "old\r\n").replace("new\n", "new\r\n")


@pytest.fixture
def plan(tmp_path):
    def plan(patch=DIFF, more="", **target):
        recipe = (
            f'format = 1\nname = "demo"\n[[release]]\nversion = "1"\n{SOURCE}\npatches = ["p"]\n'
        )
        write_files(tmp_path, {"demo.toml": recipe + more, "patches/p": ""})
        (tmp_path / "patches/p").write_bytes(patch if isinstance(patch, bytes) else patch.encode())
        return plan_one("demo", "7.5", recipes=tmp_path, cuda="12.1", **target)

    return plan


def digests(plan):
    return {plan.key, plan.code_digest, plan.combination}


def test_a_patchs_diff_is_keyed_and_its_heading_is_not(plan):
    typo, mended = plan(f"Why: teh\n\n{DIFF}"), plan(f"Why: the\n--- see below\n\n{DIFF}")
    assert digests(typo) == digests(mended)
    assert typo.patches[0].text.startswith("Why: teh")
    assert digests(typo).isdisjoint(digests(plan(DIFF.replace("new", "newer"))))


@pytest.mark.parametrize(
    "diff",
    [
        DIFF,
        f"diff --git a/x b/x\nold mode 100644\nnew mode 100755\n{DIFF}",
        f"Index: k.cu\n====\n{DIFF}",
        "*** a/k.cu\n--- b/k.cu\n***************\n*** 1 ****\n! old\n--- 1 ----\n! new\n",
    ],
)
def test_a_diff_starts_at_its_first_header(diff):
    assert Patch(name="p", text=f"Subject: why\n---\n k.cu | 2 +-\n\n{diff}").diff == diff


def test_a_patch_with_no_known_header_is_keyed_whole(plan):
    assert plan("1c1\n< old\n---\n> new\n").key != plan("1c1\n< old\n---\n> newer\n").key


def test_the_first_revisions_key_can_still_be_computed(plan):
    """The digest is the key that the first release gave this request."""
    patched = plan(f"Why: so\n\n{DIFF}")
    assert patched.key_at(1) == plan(f"Why: so\n\n{CRLF_DIFF}").key_at(1) == "7c3a72637fd72415"
    assert patched.key_at(ENGINE_REVISION) == patched.key != patched.key_at(1)


@pytest.fixture
def dependent(plan, tmp_path):
    """Plans a package that depends on the patched one, from a URL."""

    def dependent(url="https://me:one@example.org/a.tar?ref=v1&token=one"):
        plan(f"Why: so\n\n{DIFF}")
        source = SOURCE.replace("file:///a.tar", url)
        recipe = 'format = 1\nname = "top"\n[[release]]\nversion = "1"\ndepends = ["demo"]\n'
        write_files(tmp_path, {"top.toml": recipe + source})
        target = Target((Arch(7, 5),), cuda="12.1")
        return make_plan([load_package("top", tmp_path)], {}, target).builds[1]

    return dependent


def test_the_first_revisions_key_covers_its_own_keys_of_dependencies(dependent):
    """The digests are those that the first release gave this request."""
    assert dependent().key_at(1) == "ad9e2bef4b91c43a"
    stored = dependent().model_dump(mode="json") | {"dependencies": {"demo": "7c3a72637fd72415"}}
    assert BuildPlan.model_validate(stored).key_at(1) == "ad9e2bef4b91c43a"
    assert dependent().differences(BuildPlan.model_validate(stored)) == []


def test_the_second_revisions_key_covers_its_own_keys_of_dependencies(dependent):
    """The digest is the one that the second release gave this request."""
    assert dependent().key_at(2) == "95db01928a03a647"


def test_a_record_of_the_first_release_has_the_key_of_its_plan_and_of_its_request():
    formats = REPOSITORY / "tests/formats/1"
    (record,) = (json.loads(path.read_text()) for path in formats.glob("wheelhouse/*/*.json"))
    stored = BuildPlan.model_validate(record["plan"])
    asked = plan_one("tiny", "7.5", recipes=formats / "recipes")
    assert stored.key_at(1) == asked.key_at(1) == record["key"] != asked.key
    assert asked.differences(stored) == []


def test_a_wheel_with_the_first_revisions_looser_torch_pin_is_found_and_differs():
    """The digest is that of the first release, which didn't exclude another C++ ABI."""
    asked = plan_one("xformers", "7.5")
    stored = asked.model_dump(mode="json")
    stored["torch"]["rivals"] = ["cpu", "cu118"]
    assert asked.key_at(1) == BuildPlan.model_validate(stored).key_at(1) == "cd31faf2906b0a23"
    assert asked.differences(BuildPlan.model_validate(stored)) == ["torch"]


def test_plans_name_the_keyed_fields_in_which_they_differ(plan, dependent):
    assert plan(python="3.12").differences(plan(CRLF_DIFF)) == ["patches", "python"]
    other = dependent().model_copy(update={"dependencies": {"demo": "0" * 16}})
    assert dependent().differences(other) == ["dependencies"]


def test_a_urls_secrets_are_not_keyed_and_what_names_the_file_is(dependent):
    url = "https://me:one@example.org/a.tar?ref=v1&token=one"
    assert digests(dependent(url)) == digests(dependent(url.replace("one", "two")))
    assert dependent(url).key == dependent(without_secrets(url)).key
    assert dependent(url).key != dependent(url.replace("v1", "v2")).key


def test_a_changed_copy_of_a_plan_has_its_own_key(plan):
    original = plan()
    assert original.key != original.model_copy(update={"gcc": 9}).key


def test_a_patch_to_a_crlf_file_keeps_its_crs(plan):
    assert plan(CRLF_DIFF).patches[0].diff == CRLF_DIFF
    assert plan(CRLF_DIFF).key != plan().key


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_patch_saved_on_windows_is_the_same_patch(plan, encoding):
    assert plan(DIFF.replace("\n", "\r\n").encode(encoding)).patches[0].text == DIFF


def test_a_patch_that_is_not_utf_8_is_refused_and_not_recoded(plan):
    with pytest.raises(BadInput, match="p:5: not UTF-8"):
        plan(DIFF.replace("new", "café").encode("latin-1"))


@pytest.mark.parametrize("day", ['"2024-02-28"', "2024-02-28"])
def test_the_driver_and_the_runtime_date_are_planned_but_not_keyed(plan, day):
    dated = plan(more=f"runtime_as_of = {day}", driver="550.54")
    assert (dated.advice.driver, dated.advice.runtime_as_of) == ("550.54", "2024-02-28")
    assert dated.key == plan().key


def test_a_runtime_date_must_be_a_day(plan):
    with pytest.raises(BadInput, match=r"demo\.toml:7: release\.runtime_as_of"):
        plan(more='runtime_as_of = "2024-02-30"')


@pytest.mark.parametrize(("version", "is_dated"), [("1.0", True), ("1.5", False)])
def test_a_later_tree_is_not_held_to_an_earlier_releases_date(tmp_path, version, is_dated):
    recipe = 'format = 1\nname = "a"\n[[release]]\nversion = "1.0"\nruntime_as_of = 2024-01-01'
    write_files(tmp_path, {"a.toml": recipe, "a/pyproject.toml": f'project.version = "{version}"'})
    (candidate,) = load_package("a", tmp_path, source=tmp_path / "a").candidates
    assert bool(candidate.runtime_as_of) is is_dated


def test_no_exemption_of_vllm_covers_a_binary_that_it_does_not_name():
    exemptions = plan_one("vllm", "7.5;9.0;10.0").advice.expectations.exemptions
    assert exemptions and all("*" not in each.binary.removesuffix(".*") for each in exemptions)


def test_a_patch_to_a_crlf_file_applies(plan, tmp_path):
    (tmp_path / "k.cu").write_bytes(b"old\r\n")
    (patch,) = plan(f"Why: so\n\n{CRLF_DIFF}").patches
    apply_patch(patch, tmp_path, "patch", BuildLog("demo", tmp_path / "log", Watcher()))
    assert (tmp_path / "k.cu").read_bytes() == b"new\r\n"
