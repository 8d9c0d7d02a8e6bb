"""The compile step: runs the project's backend with the speed-ups, and recovers from OOM kills."""

from contextlib import nullcontext
from pathlib import Path

from archbuild.builder.backend import Backend
from archbuild.builder.options import BuildOptions
from archbuild.builder.prepare import Tools
from archbuild.builder.workspace import Workspace
from archbuild.compiler.jobs import job_count
from archbuild.compiler.shared_cache import SharedCache
from archbuild.compiler.speedups import Speedups, open_compiler_cache
from archbuild.errors import OutOfMemory
from archbuild.log.build_log import BuildLog
from archbuild.plan.model import BuildPlan


def compile_wheel(
    plan: BuildPlan, workspace: Workspace, tools: Tools, options: BuildOptions, log: BuildLog
) -> Path:
    """Return the wheel as the project's own backend makes it."""
    speedups, shared = _speedups(plan, tools, options, log)
    jobs = options.jobs or job_count(speedups.usual_gb())
    backend = Backend(plan, workspace, tools.runner, tools.toolchain.prefix, log, tools.gpu)
    sharing = shared.around_a_build() if shared else nullcontext()
    with log.step("compile", f"{tools.runner.name}, {jobs} jobs"), sharing:
        while True:
            try:
                return backend.build_wheel(tools.environment, jobs, speedups)
            except OutOfMemory:
                if jobs == 1:
                    raise
            jobs //= 2
            log.note(f"a compiler ran out of memory; going on with fewer jobs: {jobs}")


def download_for_compile(
    plan: BuildPlan, tools: Tools, options: BuildOptions, log: BuildLog
) -> SharedCache | None:
    """Install ccache, and copy in the shared cache's entries. Return that cache, to push to."""
    if shared := _speedups(plan, tools, options, log)[1]:
        shared.pull()
    return shared


def _speedups(
    plan: BuildPlan, tools: Tools, options: BuildOptions, log: BuildLog
) -> tuple[Speedups, SharedCache | None]:
    local = open_compiler_cache(plan, options.cache, log) if options.compiler_cache else None
    speedups = Speedups(
        plan, tools.environment, options.slim_headers, local, tools.toolchain.compilers
    )
    if not local or not options.shared_cache or options.offline:
        return speedups, None
    scope = f"{plan.package}/{speedups.variant}"
    return speedups, SharedCache(options.shared_cache, scope, local.store, log)
