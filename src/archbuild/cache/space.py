"""Counts the disk space that removing files gives back."""

import contextlib
import os
import stat
import time
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

# A scratch file that has not grown for this long was left by a killed process.
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Removed:
    """A file or folder that `gc` removed, and the bytes that this freed."""

    path: Path
    size: int


class FreedSpace:
    """Counts a file's bytes when its last hard link goes, in a dry run as in a real one."""

    def __init__(self) -> None:
        self._links_left: dict[tuple[int, int], int] = {}

    def count(self, path: Path) -> Removed:
        """Count a file or folder as removed. Call this before removing it."""
        size = 0
        for file in _files_in(path):
            inode = file.st_dev, file.st_ino
            if left := self._links_left.pop(inode, file.st_nlink) - 1:
                self._links_left[inode] = left
            else:
                size += file.st_size
        return Removed(path, size)

    def is_linked_elsewhere(self, path: Path, ignored: Container[tuple[int, int]] = ()) -> bool:
        """Return whether any of its files has a hard link outside it that is being kept."""
        files = [file for file in _files_in(path) if (file.st_dev, file.st_ino) not in ignored]
        inside = Counter((file.st_dev, file.st_ino) for file in files)
        return any(
            self._links_left.get((file.st_dev, file.st_ino), file.st_nlink)
            > inside[file.st_dev, file.st_ino]
            for file in files
        )


def inodes_in(path: Path) -> set[tuple[int, int]]:
    return {(file.st_dev, file.st_ino) for file in _files_in(path)}


def _files_in(path: Path) -> Iterator[os.stat_result]:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            for child in path.iterdir():
                yield from _files_in(child)
        else:
            yield status


def is_abandoned(scratch: Path) -> bool:
    """Return whether no process is still writing this scratch file."""
    try:
        return scratch.lstat().st_mtime < time.time() - _ABANDONED_SECONDS
    except FileNotFoundError:
        return False
