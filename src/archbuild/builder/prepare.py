"""The steps that need the network: the runner, sources, toolchain and build requirements."""

from dataclasses import dataclass
from pathlib import Path

from archbuild.builder.backend import Backend
from archbuild.builder.options import BuildOptions
from archbuild.builder.preflight import check_free_disk
from archbuild.builder.requirement_sources import project_sources
from archbuild.builder.requirement_wheels import RequirementWheels
from archbuild.builder.reuse import Pinned
from archbuild.builder.target_gpu import TargetGpu, prepare_target_gpu
from archbuild.builder.workspace import Workspace
from archbuild.log.build_log import BuildLog
from archbuild.plan.model import BuildPlan
from archbuild.sandbox.runners.base import Runner
from archbuild.sandbox.runners.choose import choose_runner
from archbuild.sources.fetch import fetch_sources
from archbuild.toolchain.install import Toolchain, install_toolchain
from archbuild.toolchain.pins import unmet
from archbuild.toolchain.requirements import Installer
from archbuild.wheelhouse.record import Lock


@dataclass(frozen=True)
class Tools:
    """What a build runs with. `environment` is the venv that holds its build requirements."""

    runner: Runner
    toolchain: Toolchain
    installer: Installer
    environment: Path
    gpu: TargetGpu


def prepare(
    plan: BuildPlan, pinned: Pinned, workspace: Workspace, options: BuildOptions, log: BuildLog
) -> tuple[Tools, Lock]:
    """Install the tools and fill the workspace. Return them with their exact versions."""
    cache = options.cache
    check_free_disk(plan, cache.root)
    with log.step("runner"):
        runner = choose_runner(options.runner, options.image, cache, log, [plan.advice.origin])
    unfinished = workspace.unfinished_lock(runner.isolated)
    supplies = workspace.supplies()
    known = unfinished or (None if supplies else pinned.lock)
    earlier = None if options.refresh else _still_valid(known, pinned)

    with log.step("sources"):
        sources = fetch_sources(plan, cache, log)
    with log.step("toolchain", f"CUDA {plan.cuda}, gcc {plan.gcc}, Python {plan.python}"):
        packages = earlier.toolchain if earlier else None
        conda = (*plan.conda, *(each.name for each in supplies if each.kind == "conda"))
        supplied = plan.model_copy(update={"conda": conda})
        toolchain = install_toolchain(supplied, packages, runner.isolated, cache, log)
    gpu = prepare_target_gpu(plan, toolchain.prefix, cache, log)
    if not unfinished:
        workspace.fill(plan, sources, toolchain.prefix, cache, log)
    with log.step("requirements", f"torch {plan.torch}" if plan.torch else ""):
        origins = project_sources(plan, workspace.work, runner, cache, log)
        maker = RequirementWheels(plan, toolchain, runner, origins, options, log)
        installer = maker.installer(plan, pinned.dependencies)
        backend = Backend(plan, workspace, runner, toolchain.prefix, log, gpu)
        pins = earlier.python if earlier else _resolve_requirements(plan, backend, installer)
        environment = installer.install(pins)

    lock = Lock(toolchain=toolchain.packages, python=pins, slim_headers=options.slim_headers)
    if unfinished == lock:
        log.note("going on from where an earlier run stopped")
    elif unfinished:
        workspace.fill(plan, sources, toolchain.prefix, cache, log)
    workspace.mark_prepared(lock, runner.isolated)
    if edits := workspace.shell_edits():
        log.note("files were changed in `archbuild shell`, so no later build reuses this wheel")
        lock = lock.model_copy(update={"shell_edits": edits})
    return Tools(runner, toolchain, installer, environment, gpu), lock


def _still_valid(lock: Lock | None, pinned: Pinned) -> Lock | None:
    """Return the lock, unless a dependency's wheel was rebuilt since it was made."""
    dependencies = {wheel.record.pin for wheel in pinned.dependencies}
    return lock if lock and dependencies <= set(lock.python) else None


def _resolve_requirements(
    plan: BuildPlan, backend: Backend, installer: Installer
) -> tuple[str, ...]:
    """Pin what pyproject.toml and the plan require, and then what the backend asks for."""
    wanted = [*backend.build_system.requires, *plan.build_requires, "ninja"]
    wanted += [each.name for each in backend.workspace.supplies() if each.kind == "requires"]
    wanted += installer.dependency_pins
    pins = installer.resolve(wanted)
    asked = backend.further_requirements(installer.install(pins), installer.cache)
    further = unmet(asked, pins, plan.python)
    return installer.resolve([*wanted, *further]) if further else pins
