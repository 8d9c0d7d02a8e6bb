"""A backtracking search for a compatible version and stack of each package and dependency."""

from collections.abc import Sequence
from dataclasses import replace

from archbuild.plan.assemble import assemble
from archbuild.plan.model import BuildPlan, Server
from archbuild.plan.options import Option, Options
from archbuild.plan.query import SearchQuery, Unsatisfiable
from archbuild.plan.runtime_day import runtime_day
from archbuild.plan.runtime_warnings import runtime_warnings
from archbuild.plan.scenarios import planned_scenarios
from archbuild.recipe.package import Package


def search(query: SearchQuery) -> list[BuildPlan | Server]:
    """Return the builds and servers in dependency order, or raise Unsatisfiable."""
    # Choose dependencies last, because their dependents constrain them.
    wanted = sorted(
        query.packages, key=lambda p: sum(other.depends_on(p.name) for other in query.packages)
    )
    options = {each.package.name: each for each in _choose([(p, None) for p in wanted], query, [])}
    results: dict[str, BuildPlan | Server] = {}

    def add_result(name: str) -> BuildPlan | Server:
        if name not in results:
            dependencies = [add_result(each.name) for each in options[name].dependencies]
            results[name] = _result(options[name], dependencies, query)
        return results[name]

    for package in query.packages:
        add_result(package.name)
    return list(results.values())


def _result(
    option: Option, dependencies: Sequence[BuildPlan | Server], query: SearchQuery
) -> BuildPlan | Server:
    package, candidate, settings = option.package, option.candidate, option.recipe.settings
    builds = [each for each in dependencies if isinstance(each, BuildPlan)]
    if not candidate.source:
        warnings = runtime_warnings(settings.launched, option.stack, option.archs, query.target)
        return Server(
            package=package.name,
            version=str(candidate.version),
            installs=settings.installs,
            notes=(*settings.warnings, *warnings),
            parts=tuple(build.package for build in builds),
            scenarios=planned_scenarios(
                package, option.recipe, runtime_day(candidate, option.stack)
            ),
        )
    return assemble(
        package,
        candidate,
        option.recipe,
        option.stack,
        option.archs,
        query.target,
        option.reason,
        builds,
        query.env,
        query.config_settings,
    )


def _choose(
    waiting: Sequence[tuple[Package, Option | None]], query: SearchQuery, chosen: list[Option]
) -> list[Option]:
    """Extend `chosen` with an option for each waiting (package, its dependent), or backtrack."""
    if not waiting:
        return chosen
    (package, parent), *rest = waiting
    if earlier := next((each for each in chosen if each.package.name == package.name), None):
        if not package.wants(earlier.candidate):
            version = earlier.candidate.version
            raise Unsatisfiable(package, [f"Another package needs version {version}."])
        return _choose(rest, query, chosen)
    # A dependency that the user also named keeps the user's version range and --source.
    if parent and (named := next((p for p in query.packages if p.name == package.name), None)):
        package = replace(named, wanted=",".join(filter(None, [named.wanted, package.wanted])))
    failure = None
    for option in Options(package, parent, query, [each.stack for each in chosen]):
        dependencies = [(dependency, option) for dependency in option.dependencies]
        try:
            return _choose([*dependencies, *rest], query, [*chosen, option])
        except Unsatisfiable as error:
            failure = failure or error
    assert failure, "Options yields or raises"
    raise failure
