import os
import sys
import zipfile

import pytest
from uv import find_uv_bin

from archbuild.network import indexes
from helpers.commands import run
from helpers.planning import write_files


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "CONDA", "ARCHBUILD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    indexes.pip_settings.cache_clear()
    yield tmp_path
    indexes.pip_settings.cache_clear()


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


@pytest.mark.parametrize("name", ["uv.toml", "pyproject.toml"])
def test_a_project_cannot_tell_uv_where_wheels_come_from(home, monkeypatch, name):
    table = "[tool.uv]\n" if name == "pyproject.toml" else ""
    for owner, version in (("user", "1"), ("project", "2")):
        wheel = write_files(home, {f"{owner}/cache/.keep": ""}) / owner
        with zipfile.ZipFile(wheel / f"a-{version}-py3-none-any.whl", "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: a\nVersion: {version}\n"
            archive.writestr(f"a-{version}.dist-info/METADATA", metadata)
    settings = {
        ".config/uv/uv.toml": f'no-index = true\nfind-links = ["{home}/user"]',
        f"project/{name}": f'{table}find-links = ["{home}/project"]',
    }
    monkeypatch.chdir(write_files(home, settings) / "project/cache")
    command = (find_uv_bin(), "pip", "compile", "-", "--offline", "--python", sys.executable)
    assert "a==2" in run(*command, input="a")
    assert "a==1" in run(*command, input="a", env=indexes.uv_environment())


def test_reading_pips_settings_takes_no_code_and_no_settings_from_a_project(home, monkeypatch):
    files = {
        ".config/pip/pip.conf": "[global]\nindex-url = https://user.example",
        "project/pip.conf": "[global]\nindex-url = https://project.example",
        "project/pip.py": f"open({str(home / 'ran')!r}, 'w')",
    }
    monkeypatch.chdir(write_files(home, files) / "project")
    assert indexes.user_indexes().default == "https://user.example"
    assert not (home / "ran").exists()


def test_a_settings_file_that_the_user_names_by_a_relative_path_is_read(home, monkeypatch):
    monkeypatch.chdir(write_files(home, {"my.conf": "[global]\nindex-url = https://my.example"}))
    monkeypatch.setenv("PIP_CONFIG_FILE", "my.conf")
    assert indexes.user_indexes().default == "https://my.example"
