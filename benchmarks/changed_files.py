"""Tells which objects of a release read a file that differs from an earlier release's."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from builds import Result, Subject

from archbuild.files import sha256_of
from archbuild.plan.paths import WORK


def by_hand_after(earlier: Subject, later: Subject) -> tuple[Result, list[str]]:
    """Build the later release by hand. Return that, and its objects whose inputs changed."""
    earlier.prepared()
    before = _digests_in(earlier.workspace.work)
    ninja = later.prepared().environment / "bin/ninja"
    now = _digests_in(later.workspace.work)
    plain = later.by_hand()
    read = dict(_files_read(later.workspace.work, ninja))
    return plain, [name for name in plain.seconds_per_file if _differ(read[name], before, now)]


def _digests_in(work: Path) -> dict[str, str]:
    """Return each file's hash, by its path in the sandbox."""
    files = filter(Path.is_file, work.rglob("*"))
    return {f"{WORK}/{file.relative_to(work)}": sha256_of(file) for file in files}


def _files_read(work: Path, ninja: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each object with what the compiler read for it. The source comes first."""
    for log in work.rglob(".ninja_deps"):
        listing = subprocess.check_output([ninja, "-t", "deps"], cwd=log.parent, text=True)
        for entry in listing.strip().split("\n\n"):
            heading, *files = entry.splitlines()
            yield heading.partition(": ")[0], [os.path.normpath(file.strip()) for file in files]


def _differ(read: list[str], before: dict[str, str], now: dict[str, str]) -> bool:
    """A new header alone is no change, since a flag may force an idle one on every file."""
    is_new = read[0] in now and read[0] not in before
    return is_new or any(before[file] != now.get(file) for file in read if file in before)
