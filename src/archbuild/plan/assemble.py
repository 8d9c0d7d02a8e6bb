"""Turns a chosen release and stack into a build plan, with the reason for each choice."""

from collections.abc import Mapping, Sequence
from datetime import date

from packaging.version import Version

from archbuild.cuda.arch import Arch, listed
from archbuild.cuda.packages import official_wheels
from archbuild.cuda.target import Target
from archbuild.cuda.toolkits import driver_branch, driver_for_sass, driver_supports
from archbuild.cuda.torch_builds import (
    build_requirements,
    rival_flavours,
    rival_flavours_at_revision_1,
)
from archbuild.errors import BadInput
from archbuild.plan import cmake_wheel
from archbuild.plan.jetson import jetson_warnings
from archbuild.plan.model import EARLIER_REVISIONS, BuildPlan, Expectations, PlanMetadata, TorchPin
from archbuild.plan.runtime_day import runtime_day
from archbuild.plan.runtime_warnings import runtime_warnings
from archbuild.plan.scenarios import planned_scenarios
from archbuild.plan.stack import Stack, choose_gcc, choose_glibc, least_driver
from archbuild.plan.user_variables import (
    user_variable_reason,
    with_user_settings,
    with_user_variables,
)
from archbuild.plan.variables import build_variables
from archbuild.recipe.evaluate import EvaluatedRecipe
from archbuild.recipe.package import Candidate, Package
from archbuild.recipe.schema import Source

_ASKED = "as asked"
_SCM_VERSION = "SETUPTOOLS_SCM_PRETEND_VERSION"


def assemble(
    package: Package,
    candidate: Candidate,
    recipe: EvaluatedRecipe,
    stack: Stack,
    archs: Sequence[Arch],
    target: Target,
    version_reason: str,
    dependencies: Sequence[BuildPlan],
    env: Mapping[str, str],
    config_settings: Mapping[str, str],
) -> BuildPlan:
    """Return the plan that builds `candidate` with `stack`, against `dependencies`.

    `env` and `config_settings` are what the user set.
    """
    settings = recipe.settings
    assert candidate.source, "a server is not built"
    gcc_choice = choose_gcc(stack, settings.needs)
    assert gcc_choice, "compatible_stacks keeps only stacks with a gcc"
    gcc, gcc_reason = gcc_choice
    glibc, glibc_reason = choose_glibc(stack, target)
    reasons = {
        "version": version_reason,
        "cuda": _cuda_reason(stack, archs, target),
        **(
            {"torch": _torch_reason(stack, archs, target, candidate.uploaded)}
            if stack.torch
            else {}
        ),
        "gcc": gcc_reason,
        "python": _python_reason(stack, target),
        "glibc": glibc_reason,
        **{f"toggle {name}": choice.reason for name, choice in recipe.toggles.items()},
        **{f"patch {n}": package.patches[n].why or "for every GPU" for n in settings.patches},
        **{f"source {n}": "for every GPU" for n in settings.sources},
        **recipe.reasons,
        **{f"env {name}": user_variable_reason(name, recipe) for name in env},
        **{f"setting {key}": "from the recipe" for key in settings.config_settings},
        **{f"setting {key}": "set with -C" for key in config_settings},
    }
    if stack.torch and not (stack.torch.default or target.torch) and len(package.candidates) > 1:
        reasons["torch"] += "; --torch default looks for a release with a default one"
    files = {name: each.toggle.files for name, each in recipe.toggles.items() if each.toggle.files}
    is_customised = bool(env or config_settings)
    metadata = PlanMetadata(
        least_driver=least_driver(stack, archs),
        driver=target.driver,
        origin=candidate.origin,
        hides_gpu=settings.hides_gpu,
        files_by_toggle=files,
        switches=candidate.facts.switches if candidate.facts else (),
        runtime_as_of=runtime_day(candidate, stack),
        memory_per_job_gb=candidate.memory_per_job_gb,
        costs=settings.costs,
        reasons=reasons,
        warnings=(
            *settings.warnings,
            *runtime_warnings(settings.launched, stack, archs, target),
            *_warnings(stack, archs, target),
        ),
        expectations=Expectations(
            covers=settings.covers,
            kernels=settings.kernels,
            modules=settings.modules,
            preload=settings.preload,
            never_called=settings.never_called,
            exemptions=settings.exemptions,
        ),
        official_wheel_serves=(
            not is_customised and _official_wheel_suffices(package, candidate, recipe, target)
        ),
        local_path=candidate.local_path,
        replaces=settings.replaces,
        kernel_tests=tuple(package.kernel_tests[name] for name in settings.kernel_tests),
        scenarios=planned_scenarios(package, recipe, runtime_day(candidate, stack)),
        dependencies_by_revision={
            revision: {build.package: build.key_at(revision) for build in dependencies}
            for revision in EARLIER_REVISIONS
        },
        rivals_at_revision_1=(
            rival_flavours_at_revision_1(stack.torch, target.machine) if stack.torch else None
        ),
    )
    packaging_patches = (
        [cmake_wheel.as_patch(candidate.cmake_wheel, str(candidate.version))]
        if candidate.cmake_wheel
        else []
    )
    variables = build_variables(recipe, archs)
    if candidate.scm_version:
        variables = {_SCM_VERSION: candidate.scm_version, **variables}
    plan = BuildPlan(
        package=package.name,
        version=candidate.version,
        source=candidate.source,
        subdirectory=cmake_wheel.FOLDER if packaging_patches else candidate.subdirectory,
        extra_sources=_extra_sources(package, candidate, recipe),
        patches=(*(package.patches[name] for name in settings.patches), *packaging_patches),
        archs=tuple(archs),
        machine=target.machine,
        cuda=stack.toolkit.version,
        cuda_image=target.image if stack.toolkit.in_image else None,
        gcc=gcc,
        glibc=glibc,
        python=stack.python,
        torch=_torch_pin(stack, settings.torch_companions, target),
        toggles={name: choice.value for name, choice in recipe.toggles.items()},
        env=with_user_variables(variables, env, recipe),
        config_settings=with_user_settings(config_settings, recipe),
        conda=(*settings.conda, *(["rust"] if settings.cargo else [])),
        cargo=settings.cargo,
        leaves_out=settings.leaves_out,
        left_out_files={name: files[name] for name in files if recipe.toggles[name].value == "OFF"},
        build_requires=(
            *settings.build_requires,
            *(build_requirements(stack.torch) if stack.torch else ()),
        ),
        runtime_limits=settings.runtime_limits,
        dependencies={build.package: build.key for build in dependencies},
        advice=metadata,
    )
    if package.built is None:
        return plan
    built_before = not is_customised and plan.combination in package.built
    metadata = metadata.model_copy(update={"built_before": built_before})
    return plan.model_copy(update={"advice": metadata})


def _extra_sources(
    package: Package, candidate: Candidate, recipe: EvaluatedRecipe
) -> dict[str, Source]:
    extras = recipe.settings.sources
    unpinned = [name for name, extra in extras.items() if not extra.source]
    if unpinned and candidate.origin == "recipe":
        raise BadInput(
            f"the recipe pins {package.name} {candidate.version}, but not its source {unpinned[0]}",
            "A pinned release is planned without reading it, so give it that source's commit.",
        )
    return {name: extra.source for name, extra in extras.items() if extra.source}


def _official_wheel_suffices(
    package: Package, candidate: Candidate, recipe: EvaluatedRecipe, target: Target
) -> bool:
    """Return whether upstream's own wheel supports the target, so that no build is needed."""
    wheel = official_wheels(package.name).get(candidate.version or "")
    if not wheel or candidate.origin in ("path", "git") or target.machine != "x86_64":
        return False
    glibc = target.glibc or target.host_glibc
    variant = (target.torch or "").partition("+cu")[2]
    asked_majors = {text[:2] for text in (target.cuda, variant) if text}
    uses = " ".join(name for name, choice in recipe.toggles.items() if choice.value != "OFF")
    supported = all(wheel.serves(arch, target.driver, glibc, uses) for arch in target.archs)
    return supported and asked_majors <= {wheel.cuda}


def _torch_pin(stack: Stack, companions: dict[str, str], target: Target) -> TorchPin | None:
    if not stack.torch:
        return None
    return TorchPin(
        version=stack.torch.version,
        cuda=stack.torch.cuda,
        default=stack.torch.default,
        companions=companions,
        rivals=rival_flavours(stack.torch, target.machine),
    )


def _cuda_reason(stack: Stack, archs: Sequence[Arch], target: Target) -> str:
    if target.cuda:
        reason = _ASKED
    elif stack.torch:
        fit = "matches" if stack.is_exact else "the nearest to"
        reason = f"{fit} torch {stack.torch}"
    else:
        reason = f"of the toolkits that emit {listed(archs)}, it runs on the most drivers"
    if stack.toolkit.in_image:
        reason += f"; from /usr/local/cuda in {target.image}"
    return f"{reason}; driver {target.driver} runs it" if target.driver else reason


def _torch_reason(stack: Stack, archs: Sequence[Arch], target: Target, day: date | None) -> str:
    assert stack.torch
    fits = f"holds code for {listed(arch.gpu for arch in archs)}"
    if target.torch:
        return f"{_ASKED}; {fits}"
    if stack.torch.default and day:
        return f"the default wheel nearest to its time ({day:%Y-%m}) that it accepts; {fits}"
    if stack.torch.default:
        return f"the newest default wheel that the package accepts and that {fits}"
    return f"no default wheel fits; this variant from PyTorch's own index does, and {fits}"


def _python_reason(stack: Stack, target: Target) -> str:
    if target.python:
        return _ASKED
    if stack.python == target.host_python:
        return "the one that runs archbuild"
    return f"the nearest to {target.host_python} that the package and its torch allow"


def _warnings(stack: Stack, archs: Sequence[Arch], target: Target) -> list[str]:
    warnings = list(jetson_warnings(archs, target.machine, stack.toolkit.major))
    cuda = stack.toolkit.version
    if tuple(archs) != target.archs:
        warnings.append(
            f"This version can't be built with that arch suffix, so it is for {listed(archs)}."
        )
    if not target.python and stack.python != target.host_python:
        warnings.append(f"The wheel needs Python {stack.python}, not {target.host_python}.")
    driver, cause = stack.least_driver
    if not target.driver and Version(driver) > Version(driver_for_sass("12")):
        warnings.append(
            f"{cause} needs driver {driver} or newer. "
            "If the GPU's machine has an older one, name it with --driver."
        )
    has_ptx = any(arch.ptx for arch in archs)
    if has_ptx and target.driver and not driver_supports(target.driver, driver_branch(cuda)):
        warnings.append(f"The PTX needs driver {driver_branch(cuda)}; the SASS runs as it is.")
    return warnings
