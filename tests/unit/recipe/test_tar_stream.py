"""The quick reader of tar archives sees what tarfile sees."""

import io
import tarfile

import pytest

from archbuild.errors import BadInput
from archbuild.recipe.project import read_facts
from archbuild.recipe.tar_stream import tar_members

FILES = {"p/setup.py": b"", f"p/{'long/' * 30}é.cu": b"x" * 513, "p/skipped": b"y" * 2000}


def write_tar(path, mode="w:gz", style=tarfile.PAX_FORMAT):
    with tarfile.open(path, mode, format=style, pax_headers={"comment": "a commit"}) as archive:
        for name, kind in (("p", tarfile.DIRTYPE), ("p/link", tarfile.SYMTYPE)):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "setup.py"
            archive.addfile(member)
        for name, content in FILES.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("style", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_format_gives_the_same_members(tmp_path, mode, style):
    members = tar_members(write_tar(tmp_path / "p.tar", mode, style))
    found = {name.rstrip("/"): read and read(600) for name, _, read in members}
    assert found == {"p": None, "p/link": None} | {n: text[:600] for n, text in FILES.items()}


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz"])
@pytest.mark.parametrize("kept", [0, 3, 200])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, mode, kept):
    path = write_tar(tmp_path / "p.tar.gz", mode)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(BadInput, match="is not a whole sdist"):
        read_facts(path)


@pytest.mark.parametrize("mode", ["w:gz", "w:bz2", "w:xz"])
def test_an_archive_with_damaged_data_is_refused(tmp_path, mode):
    path = write_tar(tmp_path / "p.tar.gz", mode)
    content = path.read_bytes()
    path.write_bytes(content[:16] + b"\xff" * 32 + content[48:])
    with pytest.raises(BadInput, match=r"p\.tar\.gz"):
        read_facts(path)


def test_a_file_that_is_no_archive_is_refused(tmp_path):
    (tmp_path / "p.tar.gz").write_text("0" * 2000)
    with pytest.raises(BadInput, match="is not a whole sdist"):
        read_facts(tmp_path / "p.tar.gz")
