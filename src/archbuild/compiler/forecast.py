"""Tells how long a compile takes, from the times per file of the recorded builds."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

from archbuild.plan.model import BuildPlan
from archbuild.plan.paths import PROJECT_FOLDER
from archbuild.recipe.catalog import built_records


def recorded_seconds(plan: BuildPlan) -> dict[str, float]:
    """Return each file's CPU time in the package's most similar recorded build."""
    record = _most_similar(plan)
    return _for_all_archs(record, plan) if record else {}


def files_to_expect(plan: BuildPlan) -> dict[str, float]:
    """Return the times of the files that this build compiles, if a recorded one had just those."""
    # A project may pick its files by arch, and one that never comes would hold the estimate up.
    record = _most_similar(plan)
    return _likely_files(plan) if record and all(_likeness(record, plan)) else {}


def seconds_to_compile(plan: BuildPlan, jobs: int) -> float:
    """Return a cold compile's wall time, or 0 if no recorded build tells."""
    return wall_seconds(_likely_files(plan).values(), jobs)


def cpu_seconds_by_toggle(plan: BuildPlan) -> dict[str, float]:
    """Return what each toggle's files take to compile, where a recorded build tells."""
    files = _all_files(plan)
    return {
        toggle: sum(seconds for name, seconds in files.items() if _matches(name, patterns))
        for toggle, patterns in plan.advice.files_by_toggle.items()
        if files
    }


def wall_seconds(files: Collection[float], jobs: int) -> float:
    """Return how long these files take side by side. No file is split among jobs."""
    return max([sum(files) / jobs, *files])


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, f"{PROJECT_FOLDER}/{pattern}") for pattern in patterns)


def _likely_files(plan: BuildPlan) -> dict[str, float]:
    left_out = [pattern for patterns in plan.left_out_files.values() for pattern in patterns]
    return {name: s for name, s in _all_files(plan).items() if not _matches(name, left_out)}


def _all_files(plan: BuildPlan) -> dict[str, float]:
    """Return the files of the same release and toggles, with none left out."""
    record = _most_similar(plan)
    return _for_all_archs(record, plan) if record and all(_likeness(record, plan)[:2]) else {}


def _most_similar(plan: BuildPlan) -> dict[str, Any] | None:
    timed = (record for record in built_records(plan.package) if record.get("file_seconds"))
    return max(timed, key=lambda record: _likeness(record, plan), default=None)


def _likeness(record: dict[str, Any], plan: BuildPlan) -> tuple[bool, bool, bool]:
    of_files = plan.advice.files_by_toggle
    return (
        record["version"].partition("+")[0] == plan.version,
        record["toggles"] == {name: v for name, v in plan.toggles.items() if name not in of_files},
        record["archs"] == list(map(str, plan.archs)),
    )


def _for_all_archs(record: dict[str, Any], plan: BuildPlan) -> dict[str, float]:
    # nvcc compiles a file once for each arch.
    times = len(plan.archs) / len(record["archs"])
    return {
        name: seconds * times if name.endswith(".cu") else seconds
        for name, seconds in record["file_seconds"].items()
    }
