"""The main path: every step from a plan to a verified wheel in the wheelhouse."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from archbuild.builder.advice import advise_at_the_gate
from archbuild.builder.compile import compile_wheel, download_for_compile
from archbuild.builder.finish import download_cuda_libraries, finish
from archbuild.builder.needs import NeedSupplied
from archbuild.builder.options import BuildOptions
from archbuild.builder.prepare import Tools, prepare
from archbuild.builder.record import make_record, public_log
from archbuild.builder.reuse import Built, Pinned, find_reusable, take_from_remote
from archbuild.builder.workspace import Workspace, claim_workspace
from archbuild.compiler.arch_records import kept_sources, read_arch_records
from archbuild.compiler.journal import measured_seconds
from archbuild.compiler.shared_cache import SharedCache
from archbuild.errors import VerificationFailed
from archbuild.gate.verify import verify
from archbuild.log.build_log import BuildLog, Watcher
from archbuild.plan.model import BuildPlan
from archbuild.toolchain.runtime_lock import (
    check_declared_requirements,
    prefetch_runtime_metadata,
    resolve_runtime_lock,
)
from archbuild.wheelhouse.store import Wheelhouse
from archbuild.wheelhouse.verification import Verification

_Result = TypeVar("_Result")


def build(
    plan: BuildPlan, pinned: Pinned, wheelhouse: Wheelhouse, options: BuildOptions, watcher: Watcher
) -> Built:
    """Prepare (with the network), compile (without it), finish, verify and store one wheel."""
    with claim_workspace(plan, options.cache_dir, watcher) as workspace:
        log = BuildLog(str(plan), workspace.log_file, watcher)
        # Another process may have built the wheel while this one waited for the workspace.
        stored = find_reusable(plan, wheelhouse, options)
        if stored := stored or take_from_remote(plan, wheelhouse, options, log):
            return Built(stored, cached=True)
        return _until_supplied(lambda: _build(plan, pinned, workspace, wheelhouse, options, log))


def _build(
    plan: BuildPlan,
    pinned: Pinned,
    workspace: Workspace,
    wheelhouse: Wheelhouse,
    options: BuildOptions,
    log: BuildLog,
) -> Built:
    tools, lock = prepare(plan, pinned, workspace, options, log)
    if stored := find_reusable(plan, wheelhouse, options, resolved=lock):
        return Built(stored, cached=True)

    with log.step("requirements", "at run time"):
        check_declared_requirements(workspace.project, plan, tools.installer)
    raw_wheel = compile_wheel(plan, workspace, tools, options, log)
    with log.step("finish"):
        wheel, environment = finish(raw_wheel, plan, lock, workspace, tools, log)
    with log.step("verify"):
        verified, runtime_lock = _pass_the_gate(wheel, environment, plan, workspace, tools, log)
    with log.step("publish"):
        file_seconds = measured_seconds(workspace.work)
        record = make_record(wheel, plan, lock, verified, tools, log.seconds, file_seconds)
        log_text = public_log(log, options.cache_dir)
        return Built(wheelhouse.add(plan, wheel, record, log_text, runtime_lock), cached=False)


def download(
    plan: BuildPlan, pinned: Pinned, wheelhouse: Wheelhouse, options: BuildOptions, watcher: Watcher
) -> SharedCache | None:
    """Run only the steps that need the network, so that `build` then works offline.

    Return the shared cache, if there is one: an offline build can't add to it by itself.
    """
    with claim_workspace(plan, options.cache_dir, watcher, keep=True) as workspace:
        log = BuildLog(str(plan), workspace.log_file, watcher)
        if not take_from_remote(plan, wheelhouse, options, log):
            tools, lock = _until_supplied(lambda: prepare(plan, pinned, workspace, options, log))
            with log.step("libraries"):
                download_cuda_libraries(plan, lock, tools.installer)
            with log.step("requirements", "at run time"):
                prefetch_runtime_metadata(workspace.project, plan, tools.installer)
            return download_for_compile(plan, tools, options, log)
    return None


def _until_supplied(attempt: Callable[[], _Result]) -> _Result:
    """Try again whenever a failure has shown an undeclared need. Each is supplied only once."""
    while True:
        with suppress(NeedSupplied):
            return attempt()


def _pass_the_gate(
    wheel: Path, venv: Path, plan: BuildPlan, workspace: Workspace, tools: Tools, log: BuildLog
) -> tuple[Verification, str | None]:
    """Return what was verified, and the text of the wheel's pylock.toml."""
    scratch = workspace.empty_folder("gate")
    records = read_arch_records(workspace.work)
    kept = kept_sources(records, plan.archs)
    # Resolving mostly waits for the index, so it runs beside the checks.
    with ThreadPoolExecutor(1) as beside:
        resolving = beside.submit(resolve_runtime_lock, wheel, plan, tools.installer)
        try:
            verified = verify(wheel, plan, scratch, tools.runner, tools.toolchain, venv, log, kept)
        except VerificationFailed as error:
            raise advise_at_the_gate(error, plan, records) from error
    runtime = resolving.result()
    return verified.with_runtime_notes(runtime.notes), runtime.text
