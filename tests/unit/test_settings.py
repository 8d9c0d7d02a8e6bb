import os

import pytest

from archbuild.build import indexes
from helpers.planning import write_files


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA", "ARCHBUILD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    indexes._pip_settings.cache_clear()
    yield tmp_path
    indexes._pip_settings.cache_clear()


def test_pips_settings_reach_uv(home, monkeypatch):
    write_files(home, {".config/pip/pip.conf": "[global]\nindex-url = https://pip.example/simple"})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://more.example/simple")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{home} {home}/missing")
    env = indexes.uv_environment("https://torch.example")
    assert env["UV_DEFAULT_INDEX"] == "https://pip.example/simple"
    assert env["UV_EXTRA_INDEX_URL"] == "https://torch.example https://more.example/simple"
    assert env["UV_FIND_LINKS"] == str(home)


def test_uvs_own_settings_win(home, monkeypatch):
    write_files(
        home, {".config/uv/uv.toml": '[[index]]\nurl = "https://uv.example"\ndefault = true'}
    )
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.example")
    monkeypatch.setenv("UV_INDEX", "team=https://team.example/?a=b")
    found = indexes.user_indexes()
    assert (found.default, found.extra) == ("https://uv.example", ["https://team.example/?a=b"])
    assert "UV_DEFAULT_INDEX" not in indexes.uv_environment()


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://mirror.example/",
        "custom_channels: {conda-forge: 'https://mirror.example'}",
        "mirrored_channels: {conda-forge: ['https://mirror.example/conda-forge']}",
    ],
)
def test_a_conda_mirror_is_used(home, condarc):
    write_files(home, {".condarc": condarc})
    assert indexes.conda_channel() == "https://mirror.example/conda-forge"
