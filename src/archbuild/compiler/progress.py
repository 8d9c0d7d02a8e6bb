"""Follows a running compile: the files that are done, those in work, and the time left."""

import json
import re
import threading
import time
from pathlib import Path, PurePath

from archbuild.compiler.forecast import files_to_expect, recorded_seconds
from archbuild.compiler.journal import RECORDED_SECONDS, Journal
from archbuild.compiler.time_left import TimeLeft
from archbuild.files import write_atomically
from archbuild.log.build_log import Watcher
from archbuild.log.heartbeat import duration
from archbuild.plan.model import BuildPlan

_NINJA = re.compile(r"^ {0,2}\[(\d+)/(\d+)\] ")
_FILES_SHOWN = 4


class Progress:
    """Create it before the compile starts: it gives the launchers the recorded times."""

    def __init__(self, plan: BuildPlan, work: Path, jobs: int) -> None:
        write_atomically(work / RECORDED_SECONDS, json.dumps(recorded_seconds(plan)))
        self._journal = Journal(work)
        earlier = self._journal.new_entries()
        finished = {entry.file for entry in earlier if entry.event == "finished"}
        expected = {name: s for name, s in files_to_expect(plan).items() if name not in finished}
        self._time_left = TimeLeft(jobs, expected)
        self._steps_left = 0
        # The heartbeat's thread reads the journal too.
        self._lock = threading.Lock()

    def report(self, line: str, watcher: Watcher) -> None:
        """Tell the watcher if this line of output ends a file."""
        if match := _NINJA.match(line):
            done, total = int(match[1]), int(match[2])
            self._steps_left = total - done
            watcher.progress(done, total, self._state()[1])

    def describe(self) -> str:
        in_work, left = self._state()
        names = [f"{PurePath(name).name} ({duration(spent)})" for name, spent in in_work.items()]
        if len(names) > _FILES_SHOWN:
            names[_FILES_SHOWN:] = [f"{len(names) - _FILES_SHOWN} more"]
        estimate = f"about {duration(left)} left" if left else ""
        return "; ".join(filter(None, [estimate, ", ".join(names)]))

    def _state(self) -> tuple[dict[str, float], float | None]:
        with self._lock:
            for entry in self._journal.new_entries():
                self._time_left.add(entry)
            now = time.time()
            return self._time_left.in_work(now), self._time_left.seconds(now, self._steps_left)
