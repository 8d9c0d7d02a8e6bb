"""Installs conda-forge packages. They are locked by name, version, build and hash, not by URL."""

import json
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from archbuild.cache.store import Cache
from archbuild.cuda.target import host_glibc
from archbuild.log.build_log import BuildLog
from archbuild.network.conda_channel import conda_channel
from archbuild.network.indexes import network_environment
from archbuild.wheelhouse.record import CondaPackage

# Tools must run on this glibc, so that the same lock works in every runner's image.
_TOOLS_GLIBC = "2.28"
_REMEDY = (
    "Check the connection to conda-forge (a mirror goes in ~/.condarc or ARCHBUILD_CONDA_CHANNEL). "
    "If a locked package is gone, use --refresh."
)


@dataclass(frozen=True)
class Conda:
    """Solves and installs conda packages. `sysroot` is the glibc that wheels are built for."""

    cache: Cache
    log: BuildLog
    sysroot: str = "2.17"

    @property
    def _glibc(self) -> str:
        tools = min(host_glibc() or _TOOLS_GLIBC, _TOOLS_GLIBC, key=Version)
        return max(tools, self.sysroot, key=Version)

    def solve(
        self, specs: Sequence[str], machine: str, without: Sequence[str] = ()
    ) -> tuple[CondaPackage, ...]:
        """Return the newest packages that fit, and that need none of those named in `without`."""
        request = ["conda", sorted(specs), machine, self._glibc, *without]
        rows = self.cache.resolved(request, lambda: self._run_worker(specs, (), without=without))
        return tuple(CondaPackage(**row) for row in rows)

    def install(
        self, packages: Sequence[CondaPackage], prefix: Path, seen_at: str | None = None
    ) -> None:
        """Install locked packages. `seen_at` is the path at which a sandbox will mount them."""
        self._run_worker([package.name for package in packages], packages, prefix, seen_at)

    def tool(self, name: str) -> Path:
        """Install a helper program, such as ccache, and return its prefix."""
        packages = self.solve([name], platform.machine())
        identity = [str(self.cache.root), [package.sha256 for package in packages]]
        return self.cache.folder("tools", identity, lambda path: self.install(packages, path))

    def _run_worker(
        self,
        specs: Sequence[str],
        locked: Sequence[CondaPackage],
        prefix: Path | None = None,
        seen_at: str | None = None,
        without: Sequence[str] = (),
    ) -> object:
        self.cache.need_network("the toolchain")
        impossible = [f"{name} <0.0a0" for name in without]
        request = {
            "channel": conda_channel(),
            "cache": str(self.cache.root / "conda"),
            "glibc": self._glibc,
            "specs": list(specs),
            "pins": [f"{p.name} =={p.version} {p.build}" for p in locked] + impossible,
            "sha256": {package.name: package.sha256 for package in locked},
            "prefix": prefix and str(prefix),
            "seen_at": seen_at,
        }
        command = [sys.executable, "-m", "archbuild.toolchain.conda_worker"]
        return json.loads(
            self.log.run(command, _REMEDY, stdin=json.dumps(request), env=network_environment())
        )
