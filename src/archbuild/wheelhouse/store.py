"""Stores wheels in one folder per target, with their records, their logs and an index."""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from archbuild.errors import BadInput
from archbuild.files import replacing, sha256_of, write_atomically
from archbuild.in_use import hold
from archbuild.plan.model import BuildPlan
from archbuild.wheelhouse.consistency import is_consistent
from archbuild.wheelhouse.hashes import remember_hash
from archbuild.wheelhouse.index import Link, is_indexed, write_index
from archbuild.wheelhouse.permissions import check_permissions
from archbuild.wheelhouse.record import FORMAT, Record, read_record
from archbuild.wheelhouse.runtime_lock import (
    read_runtime_lock,
    remove_runtime_lock,
    runtime_lock_name,
    write_runtime_lock,
)

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass(frozen=True)
class StoredWheel:
    """A wheel in a wheelhouse, with its record."""

    path: Path
    record: Record

    def is_intact(self) -> bool:
        """Return whether the file matches its record, and protect it from `gc` from now on."""
        has_size = hold(self.path) and self.path.stat().st_size == self.record.size
        return has_size and sha256_of(self.path) == self.record.sha256

    @property
    def log(self) -> str:
        try:
            return self.path.with_name(f"{self.record.stem}.log").read_text("utf-8", "replace")
        except FileNotFoundError:
            return ""

    @property
    def runtime_lock_path(self) -> Path:
        return self.path.with_name(runtime_lock_name(self.record))

    @property
    def runtime_lock(self) -> str | None:
        """The text of the wheel's pylock.toml, or None if that is missing or damaged."""
        try:
            return read_runtime_lock(self.runtime_lock_path)
        except ValueError:
            return None

    @property
    def rehearsals_folder(self) -> Path:
        return self.path.parent / "rehearsals" / self.record.sha256

    def delete_files(self) -> None:
        """Delete the wheel and all that is stored with it. Its record goes last."""
        self.path.unlink(missing_ok=True)
        remove_runtime_lock(self.runtime_lock_path)
        shutil.rmtree(self.path.parent / "checks" / self.record.sha256, ignore_errors=True)
        shutil.rmtree(self.rehearsals_folder, ignore_errors=True)
        for suffix in (".log", ".json"):
            self.path.with_name(f"{self.record.stem}{suffix}").unlink(missing_ok=True)


def read_stored(record_path: Path) -> StoredWheel | None:
    """Return the wheel that a record describes, or None if the record is damaged."""
    try:
        record = read_record(record_path)
    except RecursionError:
        return None
    if not record or not is_consistent(record, record_path):
        return None
    return StoredWheel(record_path.with_name(record.filename), record)


@dataclass(frozen=True)
class Wheelhouse:
    """A folder of verified wheels."""

    root: Path

    def targets(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("sm*") if path.is_dir())

    def folders(self) -> list[Path]:
        """Return every folder that may hold wheels, even one that isn't named after a target."""
        return sorted(path for path in self.root.glob("*") if path.is_dir())

    def wheels(self, target: str = "*") -> list[StoredWheel]:
        """Return the recorded wheels that exist. `survey` also tells which of them are sound."""
        found = self._read(self.root, f"{target}/*.json")
        return [wheel for wheel in found if wheel.path.is_file()]

    def builds_of(self, plan: BuildPlan, key: str | None = None) -> list[StoredWheel]:
        """Return the plan's recorded builds, newest first, even those whose wheel is gone."""
        found = self._read(self.root / plan.target_name, f"*.{key or plan.key}.json")
        return sorted(found, key=lambda wheel: wheel.record.created, reverse=True)

    def dependencies_of(self, plan: BuildPlan) -> list[StoredWheel]:
        """Return the newest wheel of each direct or indirect dependency, in dependency order."""
        keyed = [plan.dependencies, *plan.advice.dependencies_by_revision.values()]
        return list({wheel.path: wheel for wheel in self._dependency_wheels(keyed)}.values())

    def _dependency_wheels(self, keyed: Sequence[Mapping[str, str]]) -> Iterator[StoredWheel]:
        """Yield the wheels. `keyed` has each dependency's key, once for each engine revision."""
        for name in keyed[0]:
            keys = {each[name] for each in keyed if name in each}
            found = (w for key in keys for w in self._read(self.root, f"*/*.{key}.json"))
            intact = filter(StoredWheel.is_intact, found)
            if not (newest := max(intact, key=lambda wheel: wheel.record.created, default=None)):
                raise BadInput(f"the wheelhouse lacks {name}", "Build the plan's builds in order.")
            own = newest.record.plan.get("dependencies", {})
            yield from self._dependency_wheels([own, newest.record.built_against])
            yield newest

    def find(self, plan: BuildPlan) -> StoredWheel | None:
        """Return the first of `usable_builds`. builder/reuse.py decides if it may be reused."""
        return next(self.usable_builds(plan), None)

    def usable_builds(self, plan: BuildPlan) -> Iterator[StoredWheel]:
        """Yield the plan's intact wheels, newest first, including those of an older engine."""
        # A wheel pins its dependencies exactly, so it is of no use once one of them is rebuilt.
        pins = {wheel.record.pin for wheel in self.dependencies_of(plan)}
        for stored in (each for key in plan.keys for each in self.builds_of(plan, key)):
            if pins <= set(stored.record.lock.python) and stored.is_intact():
                if not is_indexed(stored.path.parent, stored.record):
                    # A read-only wheelhouse can't be reindexed, but its wheels can still be reused.
                    with contextlib.suppress(OSError), _lock(stored.path.parent):
                        self._reindex(stored.path.parent)
                yield stored

    def check_writable(self, plan: BuildPlan | None = None) -> None:
        """Raise BadInput if a wheel, or this plan's, can't be added. Call it before a build."""
        check_permissions(self.root, [self.root])
        if plan:
            target = self.root / plan.target_name
            check_permissions(self.root, [target, target / "simple"], opened=[target / ".lock"])
            projects = [path for path in target.glob("simple/*") if path.is_dir()]
            check_permissions(self.root, projects)
            own_files = [*target.glob(f"*{plan.key}*"), *(w.path for w in self.builds_of(plan))]
            check_permissions(self.root, [], [*own_files, *target.glob("simple/**/index.*")])
        marker = self.root / ".archbuild"
        if marker.exists() and not (marker.is_file() and os.access(marker, os.R_OK)):
            raise BadInput(f"can't read {marker}", "Have it made readable, or use another folder.")
        written = re.search(rb"format = (\d+)", marker.read_bytes()) if marker.is_file() else None
        if written and int(written[1]) > FORMAT:
            raise BadInput(
                f"{self.root} has format {int(written[1])}; this archbuild reads up to {FORMAT}",
                "Upgrade archbuild, or use another --wheelhouse.",
            )

    def add(
        self,
        plan: BuildPlan,
        wheel: Path,
        record: Record,
        log: str,
        runtime_lock: str | None = None,
    ) -> StoredWheel:
        """Store a copy of the wheel with its record, log and pylock.toml, and update the index."""
        target = self.root / plan.target_name
        stored = StoredWheel(target / wheel.name, record)
        # An existing marker may be another user's.
        if not (self.root / ".archbuild").exists():
            write_atomically(self.root / ".archbuild", f"format = {FORMAT}\n")
        # The wheel is renamed into place last, so that pip never sees one without a record.
        with replacing(stored.path) as scratch:
            shutil.copyfile(wheel, scratch)
            hold(scratch)
            write_atomically(target / f"{record.stem}.log", log)
            remove_runtime_lock(stored.runtime_lock_path)
            self.update(stored, record, runtime_lock)
        with _lock(target):
            remember_hash(stored.path, record.sha256)
            self._reindex(target)
        return stored

    def update(
        self, stored: StoredWheel, record: Record, runtime_lock: str | None = None
    ) -> StoredWheel:
        """Replace the record of a wheel that was verified again, and its lock if one is given."""
        if (record.stem, record.sha256) != (stored.record.stem, stored.record.sha256):
            raise ValueError(f"the new record is not about {stored.path}")
        if runtime_lock is not None:
            write_runtime_lock(stored.runtime_lock_path, runtime_lock)
        text = record.model_dump_json(indent=1) + "\n"
        write_atomically(stored.path.with_name(f"{record.stem}.json"), text)
        return StoredWheel(stored.path, record)

    def remove(self, wheel: StoredWheel) -> None:
        """Remove the wheel and its files."""
        with self.unlisted([wheel]):
            wheel.delete_files()

    @contextlib.contextmanager
    def unlisted(self, wheels: Sequence[StoredWheel]) -> Iterator[None]:
        """Take wheels out of their indexes while the block deletes them, so that no link breaks.

        Those that still exist afterwards are listed again.
        """
        paths = {wheel.path for wheel in wheels}
        with contextlib.ExitStack() as stack:
            for target in sorted({path.parent for path in paths}):
                try:
                    stack.enter_context(_lock(target))
                    stack.callback(self._reindex, target)
                    self._reindex(target, without=paths)
                except OSError as error:
                    # On a full disk, the index can be written only once the wheels are gone.
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                        raise
            yield

    def _reindex(self, target: Path, without: Container[Path] = ()) -> None:
        present = (wheel for wheel in self._read(target, "*.json") if wheel.path.is_file())
        write_index(target, (Link(wheel.record) for wheel in present if wheel.path not in without))

    @staticmethod
    def _read(folder: Path, pattern: str) -> Iterator[StoredWheel]:
        return filter(None, map(read_stored, sorted(folder.glob(pattern))))


def _lock(target: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and a cache hit doesn't need it

    # Left to itself, an older filelock ignores the umask, which locks out the rest of a team.
    path = target / ".lock"
    if not path.exists():
        path.touch()
    return FileLock(path, mode=stat.S_IMODE(path.stat().st_mode))
