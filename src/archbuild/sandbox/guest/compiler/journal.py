"""Tells the host which files are planned, in work and finished, as lines of JSON in one file.

ninja holds back a compiler's output until it ends, so standard output can't carry this.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from .costs import SOURCE_SUFFIXES, expected_cost, name_of
from .left_out import toggles_leaving_out
from .settings import settings


def announce(event: str, source: Path, **more: object) -> None:
    """`event` is "planned", "started" or "finished"."""
    cost = expected_cost(source)
    entry = {"event": event, "file": name_of(source), "time": time.time(), **more}
    line = json.dumps({"seconds": cost.seconds, "basis": cost.basis, **entry})
    with suppress(OSError):
        # One appending write keeps the lines of parallel launchers apart.
        journal = os.open(settings().journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        os.write(journal, f"{line}\n".encode())
        os.close(journal)


def announce_extensions(sources: "list[str]") -> None:
    """Announce all of a setup.py's files at once, since it starts one ninja for each extension."""
    lines = []
    with suppress(OSError):
        lines = Path(settings().journal).read_text(errors="replace").splitlines()
    finished = "".join(line for line in lines if '"event": "finished"' in line)
    for source in (Path(name).absolute() for name in sources if name.endswith(SOURCE_SUFFIXES)):
        if json.dumps(name_of(source)) not in finished and not toggles_leaving_out(source):
            announce("planned", source)
