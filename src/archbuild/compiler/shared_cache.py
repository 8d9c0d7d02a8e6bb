"""Copies compiled files between the local cache and a team's.

The host does this before and after the compile step, so a build needs no network or credentials.
"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager

from archbuild.compiler.buckets import Bucket, open_bucket
from archbuild.compiler.store import CompilerStore
from archbuild.log.build_log import BuildLog
from archbuild.redact import without_credentials

_FORMAT = 1
_HASH_BYTES = 32
# File times are coarser than the clock.
_CLOCK_SLACK_SECONDS = 2


def _with_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).digest() + content


class SharedCache:
    """A team's compiler cache. Builds with the same `scope` can reuse each other's files."""

    def __init__(self, url: str, scope: str, store: CompilerStore, log: BuildLog) -> None:
        self._url, self._store, self._log = url, store, log
        self._prefix = f"archbuild/{_FORMAT}/{scope}/"
        self._bucket: Bucket | None = None
        self._pulled: dict[str, bytes] = {}
        self._pulled_at = time.time()

    def pull(self) -> None:
        """Download the entries that the local cache lacks."""
        with self._or_warn("read"):
            bucket, present, damaged = open_bucket(self._url), self._store.entry_names(), 0
            for key in bucket.names(self._prefix):
                if (name := key.removeprefix(self._prefix)) in present:
                    continue
                entry = bucket.get(key)
                try:
                    if _with_checksum(entry[_HASH_BYTES:]) != entry:
                        raise ValueError(name)
                    self._store.add_entry(name, entry[_HASH_BYTES:])
                    self._pulled[name] = entry[:_HASH_BYTES]
                except ValueError:
                    damaged += 1
            self._bucket, self._pulled_at = bucket, time.time()
            self._log.note(f"took {len(self._pulled)} entries from the shared cache")
            if damaged:
                self._log.note(f"warning: left out {damaged} damaged entries of that cache")

    @contextmanager
    def around_a_build(self) -> Iterator[None]:
        """Pull before the block and push after it, even if it fails, but not after Ctrl-C."""
        self.pull()
        try:
            yield
        except Exception:
            self.push()
            raise
        self.push()

    def push(self) -> None:
        """Upload the entries that were written or used since the pull."""
        if not self._bucket:
            return
        with self._or_warn("written"):
            for name, content in self._store.entries_used_since(
                self._pulled_at - _CLOCK_SLACK_SECONDS
            ):
                entry = _with_checksum(content)
                if entry[:_HASH_BYTES] != self._pulled.get(name):
                    self._bucket.put(self._prefix + name, entry)

    @contextmanager
    def _or_warn(self, verb: str) -> Iterator[None]:
        try:
            yield
        # Redis and S3 errors have no common base class, and neither may stop a build.
        except Exception as error:
            warning = f"warning: the shared cache can't be {verb}: {error}"
            try:
                self._log.note(warning)
            except OSError:
                # A Slurm job that succeeds removes the log before its entries are pushed.
                self._log.watcher.note(without_credentials(warning))
