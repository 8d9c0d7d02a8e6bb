"""A build's log file, made of named and timed steps, and the host commands that it records."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from archbuild.errors import BuildFailed, OutOfMemory
from archbuild.log.failures import explain, was_killed
from archbuild.log.heartbeat import duration, heartbeat
from archbuild.redact import without_credentials

_LINES_KEPT_PER_STEP = 50_000


class CommandFailed(BuildFailed):
    """A program failed. `output` is all that it printed."""

    output = ""


class Watcher:
    """Receives a build's steps, notes and progress. This base class ignores them."""

    def step(self, name: str, detail: str) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def progress(self, done: int, total: int, seconds_left: float | None) -> None:
        pass

    def heartbeat(self, text: str) -> None:
        """Called every few seconds during a step, from another thread, with what is going on."""


class _RecentLines(threading.local):
    """Kept for each thread, so that a failure shows no line of a tool that runs beside it."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT_PER_STEP)


class BuildLog:
    """Writes a build's log without credentials, and turns failed commands into errors."""

    def __init__(self, title: str, path: Path, watcher: Watcher) -> None:
        self.title = title
        self.path = path
        self.watcher = watcher
        self.seconds: dict[str, float] = {}
        self._activity: Callable[[], str] = str
        self._recent = _RecentLines()
        path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, text: str) -> None:
        lines = without_credentials(text).splitlines()
        self._recent.lines.extend(lines)
        with self.path.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{line}\n" for line in lines)

    def note(self, text: str) -> None:
        self.write(text)
        self.watcher.note(without_credentials(text))

    @contextmanager
    def step(self, name: str, detail: str = "") -> Iterator[None]:
        """Time a step, and add its name and the log's path to any failure in it."""
        self.write(f"=== {name} {detail}")
        self._recent.lines.clear()
        self.watcher.step(name, detail)
        started = time.monotonic()

        def beat() -> None:
            so_far = f"{name}, {duration(time.monotonic() - started)} so far"
            self.watcher.heartbeat(f"{so_far}: {doing}" if (doing := self._activity()) else so_far)

        try:
            with heartbeat(beat):
                yield
        except BuildFailed as error:
            raise type(error)(self._in_step(name, error.message), error.remedy) from error
        except OSError as error:
            remedy = "Check the free space and the rights of that folder, then run it again."
            raise BuildFailed(self._in_step(name, str(error)), remedy) from error
        self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - started, 1)
        self.write(f"=== {name} took {self.seconds[name]} s")

    @contextmanager
    def showing(self, activity: Callable[[], str]) -> Iterator[None]:
        """Add the text that `activity` returns to each heartbeat."""
        self._activity = activity
        try:
            yield
        finally:
            self._activity = str

    def _in_step(self, name: str, cause: str) -> str:
        text = f"{self.title} failed at the step '{name}'\n{cause}\nLog: {self.path}"
        return without_credentials(text)

    def failure(self, status: int, remedy: str) -> BuildFailed:
        """Return this step's first real error, with `remedy` unless a better one is known."""
        lines = list(self._recent.lines)
        self._recent.lines.clear()
        cause, better_remedy = explain(lines, status)
        if was_killed(lines, status):
            return OutOfMemory(cause, better_remedy or remedy)
        error = CommandFailed(cause, better_remedy or remedy)
        error.output = "\n".join(lines)
        return error

    def run(
        self,
        command: Sequence[str | Path],
        remedy: str,
        *,
        stdin: str = "",
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        """Run a tool on the host, log what it says, and return its standard output.

        It never runs in the user's folder by default: `python -m`, uv and Cargo would take code or
        settings from a project there.
        """
        self.write("$ " + shlex.join(map(str, command)))
        self._recent.lines.clear()
        program = shutil.which(command[0], path=None if env is None else env.get("PATH"))
        if not program:
            raise BuildFailed(f"{command[0]} is not installed", f"Install {command[0]}.")
        result = subprocess.run(
            [*_dying_with_this_process(), Path(program).absolute(), *command[1:]],
            input=stdin.encode(),
            capture_output=True,
            cwd=cwd or "/",
            env=env,
        )
        output = result.stdout.decode(errors="replace")
        if result.returncode:
            self.write(output)
        self.write(result.stderr.decode(errors="replace"))
        if result.returncode:
            raise self.failure(result.returncode, remedy)
        return output


def _dying_with_this_process() -> list[str]:
    """Return a command prefix that ends a tool when archbuild dies, even by kill -9.

    The cache's locks are free after that, so no installer may go on writing to it.
    """
    if sys.platform != "linux":
        return []
    script = Path(__file__).with_name("die_with_parent.py")
    return [sys.executable, "-I", "-S", str(script), str(os.getpid())]
