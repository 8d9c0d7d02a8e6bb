"""Wall time, CPU time and peak memory of a process and all that it starts."""

import contextlib
import ctypes
import os
import signal
import statistics
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36


class FailedRun(Exception):
    """A measured process failed, so it has no figures."""


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    gb: float

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.wall + other.wall, self.cpu + other.cpu, max(self.gb, other.gb))


def median(usages: Sequence[Usage]) -> Usage:
    walls, cpus, peaks = zip(*((u.wall, u.cpu, u.gb) for u in usages), strict=True)
    return Usage(statistics.median(walls), statistics.median(cpus), max(peaks))


def _tree_usage(root: int) -> tuple[float, float]:
    """Resident GB of a process and its descendants, and the CPU seconds that they have used."""
    children, stats = defaultdict(list), {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            stats[int(path.parent.name)] = fields
            children[int(fields[1])].append(int(path.parent.name))
    family = [root]
    for pid in family:
        family += children[pid]
    found = [stats[pid] for pid in family if pid in stats]
    resident = sum(int(fields[21]) for fields in found) * os.sysconf("SC_PAGE_SIZE")
    ticks = sum(int(value) for fields in found for value in fields[11:15])
    return resident / 1e9, ticks / os.sysconf("SC_CLK_TCK")


def measure(start: Callable[[], int], kill_after: float | None = None) -> Usage:
    """`start` gives the pid of a new child. A killed compiler's time is known from samples."""
    # A sandbox's first process outlives its parent, and takes the compilers' time with it.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    started, ended, samples = time.perf_counter(), threading.Event(), [(0.0, 0.0)]
    pid = start()

    def watch() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            samples.append(_tree_usage(pid))
            if kill_after and time.perf_counter() - started > kill_after:
                return os.kill(pid, signal.SIGKILL)
        return None

    watcher = threading.Thread(target=watch)
    watcher.start()
    _, status, used = os.wait4(pid, 0)
    wall, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
    ended.set()
    watcher.join()
    with contextlib.suppress(ChildProcessError):
        while orphan := os.wait3(0)[2]:
            cpu += orphan.ru_utime + orphan.ru_stime
    if (code := os.waitstatus_to_exitcode(status)) != (-signal.SIGKILL if kill_after else 0):
        raise FailedRun(f"the measured process ended with {code}")
    peak = max(gb for gb, _ in samples) if len(samples) > 1 else used.ru_maxrss / 1e6
    return Usage(wall, max(cpu, *(seconds for _, seconds in samples)), peak)


def command(*words: object, quiet: bool = False) -> Callable[[], int]:
    argv = list(map(str, words))
    silenced = [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_WRONLY, 0) for n in (1, 2)[: 1 + quiet]]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return lambda: os.posix_spawnp(argv[0], argv, env, file_actions=silenced)


def function(work: Callable[[], object]) -> Callable[[], int]:
    def start() -> int:
        if pid := os.fork():
            return pid
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    return start
