import pytest

from archbuild.build.cache import Cache
from archbuild.build.conda import Conda
from archbuild.build.journal import Journal, Watcher
from archbuild.build.runners import choose
from archbuild.errors import BuildFailed
from helpers.planning import write_files


@pytest.fixture
def conda(tmp_path, monkeypatch):
    """On a machine where every sandbox is on the path, and none works."""
    for program in ("bwrap", "podman", "docker"):
        write_files(tmp_path, {program: f"#!/bin/sh\necho '{program} says no' >&2; exit 1"})
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return Conda(Cache(tmp_path), Journal("x", tmp_path / "log", Watcher()))


def test_auto_falls_to_host_inside_a_container_and_says_so(conda, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "cluster")
    assert choose.choose_runner("auto", None, conda).name == "host"
    assert "without isolation" in conda.journal.path.read_text()


def test_elsewhere_auto_stops_and_names_the_way_on(conda, monkeypatch):
    monkeypatch.setattr(choose, "is_inside_container", lambda: False)
    with pytest.raises(BuildFailed) as caught:
        choose.choose_runner("auto", None, conda)
    assert caught.value.message.count("says no") == 3 and "--runner host" in caught.value.remedy
