"""The cache that builds share: downloads, resolved versions, toolchains and environments."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from archbuild.errors import BuildFailed
from archbuild.files import digest, write_atomically


@dataclass(frozen=True)
class Cache:
    root: Path
    offline: bool = False
    refresh: bool = False

    def need_network(self, what: str) -> None:
        if self.offline:
            raise BuildFailed(f"{what} is not in the cache", "Run it once without --offline.")

    def folder(self, kind: str, identity: object, fill: Callable[[Path], None]) -> Path:
        """A folder that is filled once, and counts only if that came to its end."""
        path = self.root / kind / digest(identity)
        complete = path.with_suffix(".complete")
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not (complete.exists() and path.is_dir()):
                complete.unlink(missing_ok=True)
                remove_tree(path)
                fill(path)
                complete.touch()
        return path

    def resolved(self, request: object, resolve: Callable[[], Any]) -> Any:
        """The answer that a solver gave to this request before, until a refresh."""
        path = self.root / "resolved" / f"{digest(request)}.json"
        if not self.refresh:
            try:
                return json.loads(path.read_text())
            except (OSError, ValueError):
                pass
        answer = resolve()
        write_atomically(path, json.dumps(answer))
        return answer


def remove_tree(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)
