"""Runs a matrix's cells as Slurm jobs. The login node downloads, as others may have no network."""

import math
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archbuild.errors import ArchbuildError, BuildFailed
from archbuild.fleet import slurm_commands as slurm
from archbuild.fleet.cells import Cell
from archbuild.fleet.local import failed_dependency
from archbuild.fleet.matrix_file import Slurm
from archbuild.fleet.slurm_commands import Job, JobState, Node
from archbuild.fleet.slurm_limits import seconds_to_wait
from archbuild.in_use import hold
from archbuild.log.build_log import Watcher
from archbuild.plan.model import BuildPlan

_POLL_SECONDS = 3
_MAX_SILENCE_SECONDS = 300
_DEFAULT_CPUS = 8
_SPARE_GB = 1
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL"),
    *("PREEMPTED", "DEADLINE", "SPECIAL_EXIT"),
)
_LOST = JobState("LOST", "")


@dataclass
class _Submitted:
    """A job that has not ended. `had_wheel` says whether its wheel was stored before it began."""

    cell: Cell
    plan: BuildPlan
    is_held: bool
    had_wheel: bool
    limited_since: float | None = None


@dataclass
class SlurmRun:
    """Submits cells as Slurm jobs and waits for them.

    `download` fetches what a build needs offline, `command` returns a job's command for a number
    of CPUs, and `is_built` says whether the wheelhouse has the wheel. `upload` shares what a job
    has compiled, also if it failed.
    """

    settings: Slurm
    logs: Path
    download: Callable[[BuildPlan], object]
    command: Callable[[BuildPlan, int], Sequence[str]]
    is_built: Callable[[BuildPlan], bool]
    watcher: Watcher
    upload: Callable[[BuildPlan], object] = field(default=lambda plan: None)
    _jobs: dict[Job, _Submitted] = field(default_factory=dict)
    _results: dict[str | None, Cell] = field(default_factory=dict)

    def run(self, cells: list[Cell]) -> list[Cell]:
        waiting = [cell for cell in cells if cell.status == "build"]
        if not waiting:
            return cells
        node = slurm.largest_node(self.settings.options)
        try:
            for cell in waiting:
                try:
                    self._submit(cell, node)
                except ArchbuildError as error:
                    self._end(cell, f"{error.message}\n{error.remedy}")
            self._wait()
        finally:
            slurm.cancel(self._jobs)
        return [self._results.get(cell.key, cell) for cell in cells]

    def _submit(self, cell: Cell, node: Node) -> None:
        plan = cell.plan
        assert plan
        if failure := failed_dependency(plan, self._results):
            self._end(cell, failure)
            return
        after = self._dependency_jobs(plan)
        if not after:
            self.download(plan)
        cpus, resources = self._resources(plan, node)
        options = [
            f"--job-name=archbuild-{plan.package}",
            f"--output={str(self._new_log(plan)).replace('%', '%%')}",
            "--no-requeue",
            *resources,
        ]
        if after:
            # Its downloads need its dependencies' wheels, so hold it until those are built.
            options.append("--hold")
            # A job's number means nothing on another cluster. There, the hold alone keeps order.
            if not any(job.cluster for job in after):
                options.append(f"--dependency=afterok:{':'.join(job.id for job in after)}")
        # In the user's folder, Python and archbuild would take code and settings from a project.
        script = f"#!/bin/sh\ncd / && exec {shlex.join(self.command(plan, cpus))}\n"
        submitted = _Submitted(cell, plan, bool(after), not after and self.is_built(plan))
        job = slurm.submit(script, [*options, *self.settings.options])
        self._jobs[job] = submitted
        self.watcher.note(f"{plan} for {cell.places[0][1]} is Slurm job {job}")

    def _resources(self, plan: BuildPlan, node: Node) -> tuple[int, list[str]]:
        """Return a job's CPUs, and the `sbatch` options that ask for them and for memory."""
        per_job = plan.advice.memory_per_job_gb
        compilers_that_fit = max(int((node.gb - _SPARE_GB) / per_job), 0)
        cpus = self.settings.cpus or min(_DEFAULT_CPUS, node.cpus, compilers_that_fit or node.cpus)
        options = [f"--cpus-per-task={cpus}"]
        # sbatch takes only one of these. A cluster that doesn't count memory reports 1 MB a node.
        own_memory = slurm.option_value(self.settings.options, "mem", "mem-per-cpu", "mem-per-gpu")
        if compilers_that_fit and not own_memory:
            options.append(f"--mem={math.ceil(cpus * per_job + _SPARE_GB)}G")
        return cpus, options

    def _dependency_jobs(self, plan: BuildPlan) -> list[Job]:
        keys = plan.dependencies.values()
        return [job for job, submitted in self._jobs.items() if submitted.plan.key in keys]

    def _log(self, plan: BuildPlan) -> Path:
        return self.logs / f"{plan.package}-{plan.key}.log"

    def _new_log(self, plan: BuildPlan) -> Path:
        """Create the job's empty log, and protect it from `gc`."""
        log = self._log(plan)
        self.logs.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)
        log.touch()
        hold(log)
        return log

    def _wait(self) -> None:
        silent_since: dict[str, float] = {}
        while self._jobs:
            time.sleep(_POLL_SECONDS)
            for cluster in sorted({job.cluster for job in self._jobs}):
                try:
                    states = slurm.my_jobs(cluster)
                    silent_since.pop(cluster, None)
                except BuildFailed:
                    now = time.monotonic()
                    if now - silent_since.setdefault(cluster, now) < _MAX_SILENCE_SECONDS:
                        continue
                    states = {}
                is_busy = any(state.name in ("RUNNING", "COMPLETING") for state in states.values())
                for job in [job for job in self._jobs if job.cluster == cluster]:
                    self._follow(job, states.get(job, _LOST), is_busy)

    def _follow(self, job: Job, state: JobState, user_has_running_jobs: bool) -> None:
        """Act on a job's state: record its result, or release it if its dependencies are built."""
        submitted = self._jobs[job]
        plan = submitted.plan
        failure = failed_dependency(plan, self._results)
        if not failure and self._has_succeeded(submitted, state):
            self._end(self._jobs.pop(job).cell, None)
            return
        if not failure and (state.name in _ENDED or state is _LOST):
            failure = f"Slurm job {job} left no wheel: {state.name}{self._last_error(plan)}"
        if not failure and self._is_stuck(job, state, user_has_running_jobs):
            failure = (
                f"Slurm job {job} can't start: {state.reason}\n"
                "Change cpus, options or patience in the [slurm] table of the matrix."
            )
        if not failure and submitted.is_held and not self._dependency_jobs(plan):
            try:
                self.download(plan)
                submitted.is_held, submitted.had_wheel = False, self.is_built(plan)
                slurm.release(job)
            except ArchbuildError as error:
                failure = error.message
        if failure:
            slurm.cancel([job])
            self._end(self._jobs.pop(job).cell, failure)

    def _has_succeeded(self, submitted: _Submitted, state: JobState) -> bool:
        # Slurm forgets a job minutes after its end, which may pass while this process downloads.
        was_forgotten = state is _LOST and not submitted.had_wheel and not submitted.is_held
        return (state.name == "COMPLETED" or was_forgotten) and self.is_built(submitted.plan)

    def _is_stuck(self, job: Job, state: JobState, user_has_running_jobs: bool) -> bool:
        """Return whether a limit has kept the job from starting for longer than is worth it."""
        submitted, now = self._jobs[job], time.monotonic()
        allowed = seconds_to_wait(state.reason, user_has_running_jobs, self.settings.patience * 60)
        if state.name != "PENDING" or allowed is None:
            submitted.limited_since = None
            return False
        if submitted.limited_since is None:
            submitted.limited_since = now
            if allowed:
                minutes = math.ceil(allowed / 60)
                self.watcher.note(f"Slurm job {job} waits up to {minutes} min for {state.reason}")
        return now - submitted.limited_since >= allowed

    def _last_error(self, plan: BuildPlan) -> str:
        log = self._log(plan)
        if not (text := log.read_text(errors="replace") if log.is_file() else ""):
            return ""
        _, found, error = text.rpartition("\nerror: ")
        return (f"\n{error.strip()[:1000]}" if found else "") + f"\nJob's log: {log}"

    def _end(self, cell: Cell, failure: str | None) -> None:
        self._results[cell.key] = cell.ended(failure)
        if cell.plan:
            self.upload(cell.plan)
