"""Removes the cache entries that no build has used recently.

It needs no free space: it creates no file that it can't do without.
"""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from archbuild.cache.space import FreedSpace, Removed, inodes_in, is_abandoned
from archbuild.cache.store import INSTALLER_CACHES, INSTALLING, remove_tree
from archbuild.in_use import unless_held

# The user may keep other files in the same folder, so an entry needs a sign that it is ours: a
# marker beside it, or a name that ends in a hash together with a lock or one of these kinds.
_UNMARKED_KINDS = ("builds", "resolved", "slurm", "sources")
_HASHED_NAME = re.compile(r"(.+-)?([0-9a-f]{16}|[0-9a-f]{64})(\.json|\.log)?")
_SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}\.part")
_HALF_REMOVED = ".removing-"
# From 0.14 on, uv keeps one copy of each file here, and links it into every package that has it.
_FILE_POOLS = "uv/files-*"


def prune_cache(
    cache: Path, older_than: float, dry_run: bool, warn: Callable[[str], None]
) -> list[Removed]:
    """Remove what is idle and was last used more than `older_than` seconds ago."""
    pruner = _Pruner(time.time() - older_than, dry_run, warn)
    paths = sorted(cache.glob("*/*"))
    for path in paths:
        if path.parent.name not in INSTALLER_CACHES:
            pruner.prune_entry(path)
    # These go last, once the environments that link to their files are gone.
    installer_locks = [cache / INSTALLING, *(cache / name / ".lock" for name in INSTALLER_CACHES)]
    with pruner.unless_locked(*installer_locks) as is_idle:
        packages = [path for name in INSTALLER_CACHES for path in sorted(cache.glob(f"{name}/*/*"))]
        if is_idle:
            pools = sorted(cache.glob(_FILE_POOLS))
            pooled = {inode for pool in pools for inode in inodes_in(pool)}
            for path in packages:
                if path.parent not in pools:
                    pruner.prune_package(path, pooled)
            for pool in pools:
                pruner.prune_pool(pool)
        elif packages:
            warn("kept the downloaded packages, because a build is installing from them")
    return pruner.removed


class _Pruner:
    def __init__(self, cutoff: float, dry_run: bool, warn: Callable[[str], None]) -> None:
        self._cutoff, self._dry_run, self._warn = cutoff, dry_run, warn
        self._space = FreedSpace()
        self.removed: list[Removed] = []

    def prune_entry(self, path: Path) -> None:
        """Remove one of archbuild's own entries, if it is old and no process uses it."""
        marker, lock = (path.with_name(f"{path.name}.{kind}") for kind in ("complete", "lock"))
        with self._or_warn(path):
            if _SCRATCH_NAME.fullmatch(path.name):
                if is_abandoned(path):
                    self._remove(path)
            elif marker.exists() or _is_unmarked_entry(path, lock):
                locks = [lock, marker] if path.is_dir() else [path]
                with self.unless_locked(*locks) as is_idle:
                    if is_idle and _last_use(path, marker) < self._cutoff:
                        if not self._dry_run:
                            marker.unlink(missing_ok=True)
                        self._remove(path)

    def prune_package(self, path: Path, pooled: set[tuple[int, int]]) -> None:
        """Remove a download of uv's or conda's, if it is old and no kept folder links to it."""
        is_leftover = path.name.startswith(_HALF_REMOVED)
        if not is_leftover and (path.name.startswith(".") or path.suffix == ".lock"):
            return
        with self._or_warn(path):
            if is_leftover:
                self._remove(path)
            elif _last_change(path) < self._cutoff and not self._is_needed(path, pooled):
                self._remove(path, rename_first=True)

    def prune_pool(self, pool: Path) -> None:
        """Remove the files that nothing links to any more, and report them as one entry."""
        sizes = []
        for file in pool.glob("*/*"):
            with self._or_warn(file):
                if not self._space.is_linked_elsewhere(file):
                    size = self._space.count(file).size
                    if not self._dry_run:
                        remove_tree(file)
                    sizes.append(size)
        if sizes:
            self.removed.append(Removed(pool, sum(sizes)))

    def _is_needed(self, package: Path, pooled: set[tuple[int, int]]) -> bool:
        """Return whether a kept folder links to it, or it is uv's way to find a kept download."""
        # Another package may use a pooled file. The metadata is never pooled, so it tells.
        if self._space.is_linked_elsewhere(package, ignored=pooled):
            return True
        # uv's `wheels` folders link into its `archive` folder, which was pruned before them.
        if not package.parent.name.startswith("wheels-"):
            return False
        gone = {each.path.name for each in self.removed}
        targets = (link.resolve() for link in package.rglob("*") if link.is_symlink())
        return any(target.exists() and target.name not in gone for target in targets)

    def _remove(self, path: Path, rename_first: bool = False) -> None:
        counted = self._space.count(path)
        if not self._dry_run:
            # If this is interrupted, uv must not install from the half that is left.
            with contextlib.suppress(OSError):
                if rename_first:
                    path = path.rename(path.with_name(f"{_HALF_REMOVED}{path.name}"))
            remove_tree(path)
        self.removed.append(counted)

    @contextlib.contextmanager
    def unless_locked(self, *locks: Path) -> Iterator[bool]:
        """Yield whether no process has any of these files locked, and keep it so."""
        with contextlib.ExitStack() as stack:
            for lock in locks:
                # A lock that doesn't exist is free, but creating it keeps a new build waiting.
                with contextlib.suppress(OSError):
                    if lock.suffix == ".lock" and not self._dry_run and not lock.exists():
                        lock.touch()
            yield all(stack.enter_context(unless_held(lock)) for lock in locks)

    @contextlib.contextmanager
    def _or_warn(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if os.path.lexists(path):
                self._warn(f"can't remove {path}: {error.strerror}")


def _is_unmarked_entry(path: Path, lock: Path) -> bool:
    is_hashed = bool(_HASHED_NAME.fullmatch(path.name))
    return is_hashed and (path.parent.name in _UNMARKED_KINDS or lock.exists())


def _last_use(path: Path, marker: Path) -> float:
    return next((p for p in (marker, path / "build.log") if p.exists()), path).lstat().st_mtime


def _last_change(path: Path) -> float:
    """Return when anything was last added. Unpacked files keep the times from their archive."""
    folders = (Path(folder) for folder, _, _ in os.walk(path))
    return max(each.lstat().st_mtime for each in (path, *folders))
