"""Plans and builds for the commands, printing notes and progress on the way."""

import sys
from dataclasses import replace

from archbuild.builder.ensure import ensure_wheel, preflight_missing
from archbuild.builder.options import BuildOptions
from archbuild.builder.reuse import Built
from archbuild.cli.output import print_notes
from archbuild.cli.watcher import TerminalWatcher
from archbuild.compiler.forecast import seconds_to_compile
from archbuild.compiler.jobs import job_count
from archbuild.cuda.arch import listed
from archbuild.cuda.interpreter import Interpreter
from archbuild.errors import BadInput
from archbuild.log.heartbeat import duration
from archbuild.plan.model import BuildPlan, Plan
from archbuild.request import Request, environment_named
from archbuild.resolve.access import Access
from archbuild.wheelhouse.store import Wheelhouse


def access_for(options: BuildOptions) -> Access:
    return Access(options.cache_dir, options.offline, options.refresh, TerminalWatcher())


def plan_request(request: Request) -> Plan:
    if not request.specs:
        raise BadInput(
            "nothing to build", "Name a recipe or any project (vllm==0.8.5), git+URL or a path."
        )
    if len({package.name for package in request.packages}) < len(request.packages):
        raise BadInput("one package is named twice", "Build one version at a time.")
    print_notes(request.target.notes)
    if ignored := request.ignored_variables():
        flags = " ".join(f'--env {name}="${name}"' for name in ignored)
        print_notes([f"a build doesn't see your {', '.join(ignored)}, unless you add {flags}"])
    return request.plan()


def plan_for_environment(request: Request) -> tuple[Plan, Interpreter]:
    """Plan for the Python and torch of the environment that the wheels will go into."""
    interpreter = environment_named(request.python)
    return plan_request(replace(request, python=str(interpreter.executable))), interpreter


def warnings_of(plan: BuildPlan) -> list[str]:
    never_built = f"This combination for {plan} is planned only: it has never been built."
    needless = (
        f"The official wheel already holds code for {listed(plan.archs)}, so you may need no "
        f"build: pip install {plan.package}=={plan.version}"
    )
    return [
        *([needless] if plan.advice.official_wheel_serves else []),
        *plan.advice.warnings,
        *([never_built] if plan.advice.built_before is False else []),
    ]


def forecast_of(plan: BuildPlan, options: BuildOptions) -> str | None:
    """Say how long a cold compile takes here, if a recorded build tells."""
    if sys.platform != "linux":
        return None
    jobs = options.jobs or job_count(plan.advice.memory_per_job_gb)
    if not (seconds := seconds_to_compile(plan, jobs)):
        return None
    return f"compiles in about {duration(seconds)} with {jobs} jobs, if nothing is cached"


def build_all(plan: Plan, wheelhouse: Wheelhouse, options: BuildOptions) -> list[Built]:
    preflight_missing(plan.builds, wheelhouse, options, TerminalWatcher())
    return [build_one(each, wheelhouse, options) for each in plan.builds]


def build_one(plan: BuildPlan, wheelhouse: Wheelhouse, options: BuildOptions) -> Built:
    def heading() -> str:
        forecast = forecast_of(plan, options)
        return f"building {plan} for {listed(plan.archs)}" + (
            f"; it {forecast}" if forecast else ""
        )

    watcher = TerminalWatcher(heading, warnings_of(plan))
    try:
        return ensure_wheel(plan, wheelhouse, options, watcher)
    finally:
        watcher.close_line()
