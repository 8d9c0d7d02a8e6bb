"""The builder's entry points: answer from the wheelhouse, or else start the pipeline.

The pipeline's libraries are slow to import, so it is imported only when a wheel is missing.
"""

from collections.abc import Callable, Sequence

from archbuild.builder.options import BuildOptions
from archbuild.builder.preflight import check_this_machine
from archbuild.builder.reuse import Built, find_reusable, pinned_by_wheelhouse
from archbuild.errors import BuildFailed
from archbuild.log.build_log import Watcher
from archbuild.plan.model import BuildPlan
from archbuild.recipe.tree import LocalSource
from archbuild.wheelhouse.store import Wheelhouse


def preflight_missing(
    plans: Sequence[BuildPlan], wheelhouse: Wheelhouse, options: BuildOptions, watcher: Watcher
) -> None:
    """Check and snapshot for every missing wheel, so that no later build is refused or stale."""
    for plan in plans:
        is_recorded = any(wheelhouse.builds_of(plan, key) for key in plan.keys)
        if options.force or options.refresh or not is_recorded:
            _preflight(plan, wheelhouse, options, watcher)


def _preflight(
    plan: BuildPlan, wheelhouse: Wheelhouse, options: BuildOptions, watcher: Watcher
) -> None:
    check_this_machine(plan)
    wheelhouse.check_writable(plan)
    _snapshot(plan, options, watcher)


def _snapshot(plan: BuildPlan, options: BuildOptions, watcher: Watcher) -> None:
    if plan.advice.local_path:
        from archbuild.sources.snapshot import take_snapshot

        take_snapshot(plan, options.cache, watcher)


def ensure_wheel(
    plan: BuildPlan, wheelhouse: Wheelhouse, options: BuildOptions, watcher: Watcher
) -> Built:
    """Return the plan's wheel, building it if the wheelhouse has none to reuse."""
    if stored := find_reusable(plan, wheelhouse, options, watcher):
        # An edit to a file that is left out is one reason for a hit that the user didn't expect.
        for note in plan.source.notes if isinstance(plan.source, LocalSource) else ():
            watcher.note(note)
        return Built(stored, cached=True)
    _preflight(plan, wheelhouse, options, watcher)
    from archbuild.builder.pipeline import build

    pinned = pinned_by_wheelhouse(plan, wheelhouse)
    try:
        return build(plan, pinned, wheelhouse, options, watcher)
    except BuildFailed as error:
        # Checking the cache for damage is slow, so it is done only after a failure.
        if not (damaged := options.cache.drop_damaged()):
            raise
        if options.offline:
            remedy = "Run it once without --offline, which repairs the cache."
            raise BuildFailed(f"{error.message}\n{damaged[0]} is damaged.", remedy) from error
    watcher.note(f"{damaged[0]} was damaged; installing it again")
    return build(plan, pinned, wheelhouse, options, watcher)


def ensure_downloads(
    plans: Sequence[BuildPlan],
    wheelhouse: Wheelhouse,
    options: BuildOptions,
    watcher_for: Callable[[BuildPlan], Watcher] = lambda plan: Watcher(),
) -> list[Callable[[], None]]:
    """Download everything that the same builds need to run offline.

    Return the calls that add what those builds compile to the shared cache.
    """
    uploads = []
    depended_on = {key for plan in plans for key in plan.dependencies.values()}
    for plan in plans:
        # A build's requirements can't be resolved until the wheels that it depends on exist.
        if plan.key in depended_on:
            ensure_wheel(plan, wheelhouse, options, watcher_for(plan))
        elif not find_reusable(plan, wheelhouse, options):
            check_this_machine(plan)
            _snapshot(plan, options, watcher_for(plan))
            from archbuild.builder.pipeline import download

            pinned = pinned_by_wheelhouse(plan, wheelhouse)
            if shared := download(plan, pinned, wheelhouse, options, watcher_for(plan)):
                uploads.append(shared.push)
    return uploads
