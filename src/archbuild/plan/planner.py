"""From packages, toggles and a target to a plan, or to the nearest thing that works."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from packaging.specifiers import SpecifierSet

from archbuild.cuda.arch import Arch, listed, merged
from archbuild.cuda.target import Target
from archbuild.cuda.toolkits import known_archs
from archbuild.errors import BadInput, Refused, suggest
from archbuild.plan.assemble import assemble
from archbuild.plan.model import BuildPlan, Plan
from archbuild.plan.stack import Misfit, Stack, fitting_stacks
from archbuild.recipe.evaluate import evaluate, toggles_of
from archbuild.recipe.package import Candidate, Package

_CUDA_11_IMAGE = "docker.io/nvidia/cuda:11.8.0-devel-ubuntu22.04"
_OPTIONS = ("cuda", "torch", "python", "driver", "glibc", "image")
# What a request can give up, cheapest for the user first.
_CONCESSIONS = ("toggles", "cuda", "version", "torch", "python", "image", "driver", "glibc")


@dataclass(frozen=True)
class _Request:
    packages: tuple[Package, ...]
    toggles: Mapping[str, str]
    target: Target


class _Impossible(Exception):
    """No version of a package fits."""

    def __init__(self, package: Package, reasons: Sequence[str]) -> None:
        self.package = package
        self.reasons = reasons


def make_plan(packages: Sequence[Package], toggles: Mapping[str, str], target: Target) -> Plan:
    """All builds share one Python and one torch, so that they install together."""
    request = _Request(tuple(packages), {n.upper(): v for n, v in toggles.items()}, target)
    _check_toggle_names(request, [c for package in packages for c in package.candidates])
    try:
        builds = _plan_all(request.packages, request.toggles, target)
    except _Impossible as impossible:
        gpus = f" ({', '.join(target.gpu_names)})" if target.gpu_names else ""
        name = impossible.package.name + impossible.package.wanted
        headline = f"{name} can't be built for {listed(target.archs)}{gpus} as asked"
        raise Refused("\n".join([headline, *impossible.reasons]), _nearest(request)) from None
    _check_toggles_were_used(request, builds)
    return Plan(archs=target.archs, builds=tuple(builds))


def _check_toggle_names(request: _Request, candidates: Sequence[Candidate]) -> None:
    known = {name for candidate in candidates for name in toggles_of(candidate)}
    for name in request.toggles.keys() - known:
        owners = " or ".join(package.name for package in request.packages)
        remedy = suggest(name, known) if known else "Only a recipe can have toggles."
        raise BadInput(f"{name} is not a toggle of {owners}", remedy)


def _check_toggles_were_used(request: _Request, builds: Sequence[BuildPlan]) -> None:
    for name in request.toggles.keys() - {name for build in builds for name in build.toggles}:
        owners = [
            f"{package.name}=={candidate.version}"
            for package in request.packages
            for candidate in package.candidates
            if name in toggles_of(candidate)
        ]
        raise BadInput(
            f"{name} is not a toggle of {' or '.join(map(str, builds))}",
            f"Leave it out, or ask for {' or '.join(owners)}.",
        )


def _plan_all(
    packages: Sequence[Package],
    toggles: Mapping[str, str],
    target: Target,
    chosen: Sequence[Stack] = (),
) -> list[BuildPlan]:
    if not packages:
        return []
    failure = None
    for stack, build in _options(packages[0], toggles, target, chosen):
        try:
            return [build, *_plan_all(packages[1:], toggles, target, [*chosen, stack])]
        except _Impossible as impossible:
            failure = failure or impossible
    assert failure, "_options yields or raises"
    raise failure


def _options(
    package: Package, toggles: Mapping[str, str], target: Target, chosen: Sequence[Stack]
) -> Iterator[tuple[Stack, BuildPlan]]:
    """Every way to build the package that differs in torch or Python, best first."""
    misfits: list[str] = []
    offered = set()
    for candidate in package.candidates:
        if package.wanted and not SpecifierSet(package.wanted).contains(
            str(candidate.version), True
        ):
            continue
        archs = _archs_it_takes(candidate, target.archs)
        recipe = evaluate(candidate, archs, toggles)
        label = f"{candidate.version}: " if len(package.candidates) > 1 else ""
        try:
            stacks = _beside(chosen, fitting_stacks(recipe.settings.needs, archs, target))
        except Misfit as misfit:
            misfits.append(f"{label}{misfit}")
            continue
        for name, choice in recipe.toggles.items():
            if choice.impossible:
                raise _Impossible(package, [f"{name}={choice.value}: {choice.impossible}"])
        reason = _version_reason(package, candidate, misfits)
        for stack in stacks:
            if (stack.torch, stack.python) not in offered:
                offered.add((stack.torch, stack.python))
                yield stack, assemble(package, candidate, recipe, stack, archs, target, reason)
    if not offered:
        raise _Impossible(package, misfits)


def _archs_it_takes(candidate: Candidate, archs: Sequence[Arch]) -> tuple[Arch, ...]:
    dropped = candidate.drops_suffixes
    return merged(
        replace(
            a, suffix="" if a.suffix in dropped else a.suffix, ptx=a.ptx and "PTX" not in dropped
        )
        for a in archs
    )


def _beside(chosen: Sequence[Stack], stacks: list[Stack]) -> list[Stack]:
    for other in chosen:
        stacks = [
            stack
            for stack in stacks
            if stack.python == other.python
            and (not stack.torch or not other.torch or stack.torch == other.torch)
        ]
    if not stacks:
        raise Misfit("It shares no torch and Python with the other packages.")
    return stacks


def _version_reason(package: Package, candidate: Candidate, misfits: Sequence[str]) -> str:
    if candidate.local_path:
        return "from the project's own files"
    if misfits:
        return f"the newest that fits ({'; '.join(misfits)})"
    return f"the newest with a recipe{' that is ' + package.wanted if package.wanted else ''}"


def _conceding(request: _Request, concession: str) -> _Request:
    target = request.target
    if concession == "toggles":
        return replace(request, toggles={})
    if concession == "version":
        return replace(request, packages=tuple(replace(p, wanted="") for p in request.packages))
    if concession == "image":
        return replace(request, target=replace(target, image=target.image or _CUDA_11_IMAGE))
    if concession == "glibc":
        return replace(request, target=replace(target, glibc=None, host_glibc=None))
    left_open: dict[str, None] = {concession: None}
    return replace(request, target=replace(target, **left_open))  # type: ignore[arg-type]


def _attempt(request: _Request) -> list[BuildPlan] | None:
    try:
        return _plan_all(request.packages, request.toggles, request.target)
    except _Impossible:
        return None


def _nearest(request: _Request) -> str:
    possible = [each for each in _CONCESSIONS if _conceding(request, each) != request]
    loosest = request
    for concession in possible:
        loosest = _conceding(loosest, concession)
    if not _attempt(loosest):
        return _nearest_hardware(request)
    for count in range(1, len(possible) + 1):
        for concessions in combinations(possible, count):
            relaxed = request
            for concession in concessions:
                relaxed = _conceding(relaxed, concession)
            if builds := _attempt(relaxed):
                return _advice(relaxed, builds, concessions)
    raise AssertionError("the loosest request is among the combinations")


def _advice(request: _Request, builds: Sequence[BuildPlan], concessions: Sequence[str]) -> str:
    target, first = request.target, builds[0]
    preconditions = []
    # Spell out what was given up, or the same values would be detected again.
    if "torch" in concessions and first.torch:
        target = replace(target, torch=str(first.torch))
    if "driver" in concessions:
        preconditions.append(f"driver {first.advice.least_driver}")
    if "glibc" in concessions:
        preconditions.append(f"glibc {first.glibc}")
    command = _command(replace(request, target=target), builds)
    return f"With {' and '.join(preconditions)}: {command}" if preconditions else f"Try: {command}"


def _nearest_hardware(request: _Request) -> str:
    asked = request.target.archs
    open_target = replace(request.target, driver=None, cuda=None, torch=None, python=None)

    def command_for(archs: Sequence[Arch], packages: Sequence[Package]) -> str | None:
        loose = _Request(tuple(replace(p, wanted="") for p in packages), {}, open_target)
        loose = replace(loose, target=replace(open_target, archs=tuple(archs)))
        builds = _attempt(loose)
        return _command(loose, builds) if builds else None

    packages = request.packages
    if len(asked) > 1 and any(each := [command_for([arch], packages) for arch in asked]):
        return f"No one wheel serves them all. Try: {'; '.join(filter(None, each))}"
    if len(packages) > 1 and any(each := [command_for(asked, [one]) for one in packages]):
        return f"Try, for separate environments: {'; '.join(filter(None, each))}"
    plain = [arch for arch in known_archs() if not arch.suffix]
    for arch in sorted(plain, key=lambda a: abs(int(a.compact) - int(asked[0].gpu.compact))):
        if command := command_for([arch], packages):
            return f"No recipe serves this GPU. The nearest that works is {arch}: {command}"
    return "No GPU fits what the package asks for; check its torch, CUDA and Python limits."


def _command(request: _Request, builds: Sequence[BuildPlan]) -> str:
    words = ["archbuild", "build"]
    for package, build in zip(request.packages, builds, strict=True):
        has_versions = len(package.candidates) > 1
        words.append(package.spelled + (f"=={build.version}" if has_versions else ""))
    words += [f"{name}={value}" for name, value in request.toggles.items()]
    words += ["--arch", ",".join(map(str, request.target.archs))]
    for option in _OPTIONS:
        if value := getattr(request.target, option):
            words += [f"--{option}", value]
    return shlex.join(words)
