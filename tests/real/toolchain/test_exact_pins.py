"""An index may hold 1.0+cpu beside 1.0. What was resolved must be what is installed."""

import hashlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from archbuild.cache.store import Cache
from archbuild.log.build_log import BuildLog, CommandFailed, Watcher
from archbuild.toolchain.requirements import Installer, site_packages
from archbuild.toolchain.runtime_environment import install_runtime_lock
from helpers.index import package_index, wheel
from helpers.planning import plan_one
from helpers.projects import tiny_project

PLAIN = wheel("twin", "1.0")


@pytest.fixture
def installer(tmp_path, monkeypatch):
    with package_index() as index:
        monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        index.add(PLAIN)
        index.add(wheel("twin", "1.0+cpu"))
        yield Installer(
            plan=plan_one(tiny_project(tmp_path / "project"), "7.5"),
            toolchain=SimpleNamespace(prefix=Path(sys.prefix), seen_at=sys.prefix),
            dependencies=[],
            torch_index=None,
            cache=Cache(tmp_path / "cache"),
            log=BuildLog("tiny", tmp_path / "log", Watcher()),
            maker=None,
        )


def installed(venv):
    return [path.name for path in site_packages(venv).glob("*.dist-info")]


def install_lock_of(content, installer):
    lock = f"""
    [[packages]]
    name = "twin"
    version = "1.0"
    wheels = [{{ hashes = {{ sha256 = "{hashlib.sha256(content).hexdigest()}" }} }}]
    """
    own = SimpleNamespace(runtime_lock_path=Path(), record=SimpleNamespace(distribution="tiny"))
    return install_runtime_lock(lock, own, installer, sys.prefix)


def test_a_build_requirement_is_installed_as_resolved(installer):
    pins = installer.resolve(["twin==1.0,!=1.0+cpu"])
    assert installed(installer.install(pins)) == ["twin-1.0.dist-info"]


def test_a_runtime_lock_is_installed_as_resolved(installer):
    assert installed(install_lock_of(PLAIN[1], installer)) == ["twin-1.0.dist-info"]


def test_a_runtime_lock_still_refuses_other_bytes(installer):
    with pytest.raises(CommandFailed) as failure:
        install_lock_of(b"other bytes", installer)
    assert "Hash mismatch" in failure.value.output
