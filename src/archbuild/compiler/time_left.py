"""Estimates the time left in a compile, weighing each file by what is known of it."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from archbuild.compiler.forecast import wall_seconds
from archbuild.compiler.journal import Entry

# Until this much known work is done, the machine is mostly taken to be as fast as expected.
_SECONDS_TO_TRUST = 60
# A known file that is late is taken to need this share of its time again.
_OVERRUN = 0.1
# The first files to end may be a build tool's own tiny trials.
_FILES_FOR_A_MEAN = 4
# ninja also counts links and scripts. More steps than this, beyond the files, must be unseen files.
_OTHER_STEPS = 10


@dataclass
class _File:
    name: str
    expected: float | None
    started: float | None = None
    is_done: bool = False
    # The wall time, if the file was really compiled.
    took: float | None = None

    @property
    def is_cuda(self) -> bool:
        return self.name.endswith(".cu")


def _rest(whole: float, so_far: float, is_known: bool) -> float:
    """Return the time that one file still needs. An unknown one that is late may be half done."""
    if so_far <= whole:
        return whole - so_far
    return so_far * _OVERRUN if is_known else so_far


class TimeLeft:
    """`expected` has the files that are known to come, since ninja may run many times."""

    def __init__(self, jobs: int, expected: Mapping[str, float]) -> None:
        self._jobs = jobs
        self._files = {name: _File(name, seconds) for name, seconds in expected.items()}

    def add(self, entry: Entry) -> None:
        file = self._files.setdefault(entry.file, _File(entry.file, None))
        if entry.event == "finished":
            file.is_done = True
            if entry.compiled and file.started is not None:
                file.took = entry.time - file.started
        else:
            expected = None if entry.basis == "guessed" else entry.seconds
            started = entry.time if entry.event == "started" else None
            self._files[entry.file] = _File(entry.file, expected, started)

    def in_work(self, now: float) -> dict[str, float]:
        """Return how long each running file has taken, the oldest first."""
        running = (file for file in self._files.values() if not file.is_done)
        spent = {file.name: now - file.started for file in running if file.started is not None}
        return dict(sorted(spent.items(), key=lambda item: -item[1]))

    def seconds(self, now: float, steps_left: int = 0) -> float | None:
        """Return None while files are left that nothing tells about. ninja counts `steps_left`."""
        if self._may_come_from_the_cache():
            return None
        spent, left = self.in_work(now), []
        pace = self._pace(spent)
        usual = {is_cuda: self._usual(is_cuda, pace) for is_cuda in (True, False)}
        for file in self._files.values():
            if not file.is_done:
                whole = usual[file.is_cuda] if file.expected is None else file.expected * pace
                if whole is None and file.is_cuda:
                    return None
                left.append(_rest(whole or 0, spent.get(file.name, 0), bool(file.expected)))
        if steps_left > 2 * len(left) + _OTHER_STEPS:
            return None
        return wall_seconds(left, self._jobs) or None

    def _may_come_from_the_cache(self) -> bool:
        """Return whether files are yet to start, while most of the finished ones were cached."""
        known = [file for file in self._files.values() if file.expected]
        done = [file for file in known if file.is_done]
        hits = sum(file.took is None for file in done)
        is_waiting = any(file.started is None and not file.is_done for file in known)
        return is_waiting and hits >= _FILES_FOR_A_MEAN and hits > len(done) / 2

    def _pace(self, spent: Mapping[str, float]) -> float:
        """Return how many times longer than expected the files take here."""
        expected = took = float(_SECONDS_TO_TRUST)
        for file in self._files.values():
            so_far = file.took or spent.get(file.name, 0)
            if file.expected and (file.took or so_far > file.expected):
                expected, took = expected + file.expected, took + so_far
        return took / expected

    def _usual(self, is_cuda: bool, pace: float) -> float | None:
        """Return the time to assume for an unknown file of this kind."""
        files = [each for each in self._files.values() if each.is_cuda == is_cuda]
        took = [each.took for each in files if each.took and each.expected is None]
        if len(took) >= _FILES_FOR_A_MEAN:
            return statistics.fmean(took)
        # If only a few are known, those are the slowest, and say nothing about the others.
        known = [each.expected for each in files if each.expected]
        return statistics.median(known) * pace if len(known) > len(files) / 2 else None
