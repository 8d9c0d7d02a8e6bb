"""Shows a build's steps and progress: updated in place in a terminal, plain lines elsewhere."""

import shutil
import sys
import time
from collections.abc import Callable, Sequence

import click

from archbuild.cli.output import print_notes
from archbuild.log.build_log import Watcher
from archbuild.log.heartbeat import duration

_SILENT_SECONDS = 40


class TerminalWatcher(Watcher):
    def __init__(self, heading: str | Callable[[], str] = "", warnings: Sequence[str] = ()) -> None:
        """The heading and warnings are shown before the first step, so not on a cache hit."""
        self._heading = heading
        self._warnings = warnings
        self._in_terminal = sys.stderr.isatty()
        self._line_is_open = False
        self._last_said = time.monotonic()

    def step(self, name: str, detail: str) -> None:
        if self._heading:
            self._say(self._heading() if callable(self._heading) else self._heading)
            self._heading = ""
            print_notes(self._warnings, "warning")
        self._say(f"==> {name}{': ' if detail else ''}{detail}")

    def note(self, text: str) -> None:
        self._say(f"    {text}")

    def progress(self, done: int, total: int, seconds_left: float | None) -> None:
        left = f", about {duration(seconds_left)} left" if seconds_left else ""
        self._show_state(f"    {done}/{total} files{left}")

    def heartbeat(self, text: str) -> None:
        if self._in_terminal or time.monotonic() - self._last_said >= _SILENT_SECONDS:
            self._show_state(f"    {text}")

    def _show_state(self, text: str) -> None:
        if self._in_terminal:
            # A line that wraps can't be overwritten.
            fitted = text[: shutil.get_terminal_size().columns - 1]
            click.echo(f"\r{fitted}\x1b[K", err=True, nl=False)
            self._line_is_open = True
        else:
            self._say(text)

    def close_line(self) -> None:
        if self._line_is_open:
            click.echo(err=True)
            self._line_is_open = False

    def _say(self, text: str) -> None:
        self.close_line()
        click.echo(text, err=True)
        self._last_said = time.monotonic()
