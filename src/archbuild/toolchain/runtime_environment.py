"""Installs a wheel's runtime lock into a venv for the sandbox. No package's code runs here."""

from pathlib import Path
from typing import Any

from archbuild.errors import BadInput
from archbuild.files import parse_toml
from archbuild.toolchain.pins import exactly
from archbuild.toolchain.requirements import Installer, point_at_python
from archbuild.wheelhouse.store import StoredWheel

# Raise this when the set-up below changes, so that cached environments are made again.
_SETUP_REVISION = 1


def install_runtime_lock(
    lock: str, wheel: StoredWheel, installer: Installer, python_seen_at: str
) -> Path:
    """Return a cached venv that holds exactly the lock. Its Python is the one at that prefix."""
    python = installer.toolchain.prefix / "bin/python"

    def fill(venv: Path) -> None:
        packages = parse_toml(lock, wheel.runtime_lock_path).get("packages", [])
        lines = [_requirement(package, wheel, installer) for package in packages]
        installer.uv(["venv", "--relocatable", "--no-project", str(venv)], python)
        # In one step, since starting the venv's Python later would run its packages' .pth files.
        command = ["pip", "install", "--no-deps", "--no-build", "--no-compile-bytecode", "-r", "-"]
        installer.uv(command, venv / "bin/python", lines)
        point_at_python(venv, python_seen_at)

    identity = ["runtime", _SETUP_REVISION, installer.toolchain.prefix.name, python_seen_at, lock]
    return installer.cache.folder("environments", identity, fill)


def _requirement(package: dict[str, Any], wheel: StoredWheel, installer: Installer) -> str:
    """Return uv's line for a package.

    Files come from the user's indexes, since the lock's addresses have no logins and may be
    another machine's. The lock's hashes make sure that they are the same files.
    """
    name, version = package["name"], package["version"]
    if "sdist" in package:
        return f"{name} @ {installer.maker.from_sdist(name, version).as_uri()}"
    hashes = [each.get("hashes", {}).get("sha256") for each in package["wheels"]]
    for stored in (wheel, *installer.dependencies):
        if stored.record.distribution == name:
            if stored.record.sha256 not in hashes:
                raise BadInput(
                    f"{wheel.runtime_lock_path} is for another build of {name}",
                    "Delete that file, and the requirements are resolved again.",
                )
            return f"{name} @ {stored.path.absolute().as_uri()}"
    checks = [f"--hash=sha256:{each}" for each in hashes] if all(hashes) else []
    return " ".join([exactly(f"{name}=={version}"), *checks])
