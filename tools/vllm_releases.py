"""Plans every vllm release from 0.3.0 on for five GPUs, and prints the table of docs/vllm.md.

    python tools/vllm_releases.py [VERSION...]

Each must plan with the torch that its sdist pins, name a source for each sub-project that is on,
and take its patches, also with every toggle off. Or it is refused, for a cause that its sdist or
the table of torch builds bears out. Anything else fails. The first run downloads every sdist.
"""

import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from archbuild import api
from archbuild.builder.options import BuildOptions
from archbuild.cuda.arch import Arch
from archbuild.cuda.torch_builds import torch_builds
from archbuild.errors import ArchbuildError, Refused
from archbuild.locations import default_cache
from archbuild.log.build_log import BuildLog
from archbuild.plan.model import BuildPlan
from archbuild.recipe.catalog import load_package
from archbuild.recipe.schema import Source
from archbuild.resolve.access import Access
from archbuild.resolve.resolver import Resolver
from archbuild.sources.fetch import fetch
from archbuild.sources.patching import apply_patch

ACCESS = Access(Path(os.environ.get("ARCHBUILD_CACHE_DIR") or default_cache()))
SUBPROJECT_SCRIPT = re.compile(r"cmake/external_projects/\w+\.cmake")
FIRST = Version("0.3.0")
ARCHS = ("6.1", "7.0", "7.5", "8.6", "12.0")
REQUIREMENTS = ("requirements/cuda.txt", "requirements-cuda.txt", "requirements.txt")
# vllm's only attention that needs neither Triton nor tensor cores.
XFORMERS_BACKENDS = (
    "vllm/attention/backends/xformers.py",
    "vllm/model_executor/layers/attention.py",
)
# It uses tanh.approx with no other path, and ptxas takes that from 7.5.
TURING_KERNEL = "csrc/mamba/gdn_prefill_conv.cu"


class Wrong(Exception):
    """A plan or a refusal that the release's own files contradict."""


@dataclass(frozen=True)
class Sdist:
    """The files of one release that the checks read or patch."""

    version: str
    folder: Path

    @property
    def torch(self) -> str:
        file = next(path for name in REQUIREMENTS if (path := self.folder / name).is_file())
        return str(re.findall(r"(?m)^torch *== *([\d.]+)", file.read_text())[0])

    @property
    def subprojects(self) -> set[str]:
        """The scripts in cmake/external_projects, by the names that their toggles must have."""
        scripts = self.folder.glob("cmake/external_projects/*.cmake")
        return {script.stem.removeprefix("vllm_").upper() for script in scripts}


def plan_for(version: str, arch: str, toggles: dict[str, str] | None = None) -> BuildPlan:
    options = BuildOptions(cache_dir=ACCESS.cache_dir)
    (build,) = api.plan(f"vllm=={version}", arch=arch, toggles=toggles, options=options).builds
    return build


def check_plan(plan: BuildPlan, sdist: Sdist) -> None:
    if plan.version != sdist.version or not plan.torch or plan.torch.version != sdist.torch:
        raise Wrong(f"planned {plan} with torch {plan.torch}, but the sdist pins {sdist.torch}")
    is_on = {name for name, value in plan.keyed_toggles.items() if value == "ON"}
    if max(plan.archs) >= Arch(8, 0):
        is_on |= sdist.subprojects - plan.toggles.keys()
    fetched = {name.upper().replace("-", "_") for name in plan.extra_sources}
    for name in is_on - {"LORA", "PRUNE"}:
        if name.removesuffix("_KERNELS") not in fetched:
            raise Wrong(f"the sub-project {name} has no source")


def check_patches(plan: BuildPlan, sdist: Sdist, log: BuildLog) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(sdist.folder, Path(scratch, "copy"))
        for patch in plan.patches:
            apply_patch(patch, copy, "patch", log)


def true_cause(sdist: Sdist, arch: Arch, refusal: Refused) -> str:
    """Return why no build could serve the GPU, found without the recipe."""
    torches = [build for build in torch_builds("x86_64") if build.version == sdist.torch]
    if not any(build.covers(arch) for build in torches):
        return "no build of its torch has code for the GPU"
    if arch < Arch(7, 0) and not any((sdist.folder / n).is_file() for n in XFORMERS_BACKENDS):
        return "its one engine needs Triton"
    kernel = sdist.folder / TURING_KERNEL
    code = kernel.read_text() if kernel.is_file() else ""
    if arch < Arch(7, 5) and "tanh.approx" in code and "750" not in code:
        return "a kernel needs 7.5"
    raise Wrong(f"refused for no cause that its files show: {refusal.message}")


def outcome(sdist: Sdist, arch: str, applied: set[tuple[str, ...]], log: BuildLog) -> str:
    try:
        plan = plan_for(sdist.version, arch)
    except Refused as refusal:
        return f"refused: {true_cause(sdist, Arch.parse(arch), refusal)}"
    plans = [plan]
    if "ON" in plan.toggles.values():
        plans.append(plan_for(sdist.version, arch, dict.fromkeys(plan.toggles, "OFF")))
    for each in plans:
        check_plan(each, sdist)
        if (names := tuple(patch.name for patch in each.patches)) not in applied:
            check_patches(each, sdist, log)
            applied.add(names)
    assert plan.torch
    return "planned" if plan.torch.default else "planned, with a torch from PyTorch's own index"


def unpacked(version: str, folder: Path, patched: set[str], log: BuildLog) -> Sdist:
    """Take only the files that are read or patched: a whole sdist is slow to unpack and copy."""
    source = plan_for(version, "8.6").source
    assert isinstance(source, Source)
    wanted = {*patched, *REQUIREMENTS, *XFORMERS_BACKENDS, TURING_KERNEL}
    with tarfile.open(fetch(source, ACCESS.cache, log), "r|gz") as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if name in wanted or SUBPROJECT_SCRIPT.fullmatch(name):
                content = archive.extractfile(member)
                assert content
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content.read())
    return Sdist(version, folder)


def print_table(versions: list[str], outcomes: dict[tuple[str, str], list[str]]) -> None:
    print("| GPU | Outcome | Releases | From | To |\n|---|---|---|---|---|")
    totals: Counter[str] = Counter()
    for (arch, result), found in sorted(outcomes.items(), key=lambda row: ARCHS.index(row[0][0])):
        print(f"| {arch} | {result} | {len(found)} | {found[0]} | {found[-1]} |")
        totals[re.split("[,:]", result)[0]] += len(found)
    counts = ", ".join(f"{totals[word]} {word}" for word in ("planned", "refused", "failed"))
    print(f"\n{len(versions)} releases for {len(ARCHS)} GPUs: {counts}.")


def main(asked: list[str]) -> int:
    listed = asked or Resolver(access=replace(ACCESS, refresh=True)).versions("vllm")
    versions = sorted((each for each in listed if Version(each) >= FIRST), key=Version)
    diffs = "".join(patch.diff for patch in load_package("vllm").patches.values())
    patched = set(re.findall(r"(?m)^--- a/(\S+)", diffs))
    outcomes = defaultdict(list)
    for version in versions:
        with tempfile.TemporaryDirectory() as scratch:
            log = BuildLog(f"vllm {version}", Path(scratch, "log"), ACCESS.watcher)
            sdist = unpacked(version, Path(scratch, "sdist"), patched, log)
            print(f"vllm {version}", file=sys.stderr)
            applied: set[tuple[str, ...]] = set()
            for arch in ARCHS:
                try:
                    result = outcome(sdist, arch, applied, log)
                except (Wrong, ArchbuildError) as error:
                    print(f"vllm {version} for {arch}: {error}", file=sys.stderr)
                    result = "failed"
                outcomes[arch, result].append(version)
    print_table(versions, outcomes)
    return int(not versions or any(result == "failed" for _, result in outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
