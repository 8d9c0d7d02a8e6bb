"""Notices when an #include would now find another file.

ccache hashes the headers that a compile read. It can't see a new header that comes earlier on the
include path, or one whose existence `__has_include` tests. Such a file has the name of a header
that was read or tested, so it is enough to watch where files of those names are.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .commands import versionless, versionless_links
from .files import digest
from .settings import settings

_EVERY_NAME = "*"
_DEPENDENCY = re.compile(r"(?:\\[^\n]|[^\s\\])+")
_TESTED_HEADER = re.compile(rb'(?i)has_include\w*\s*\(\s*[<"]([^>"\n]+)')
_TEST_OF_A_MACRO = re.compile(rb"(?m)^\s*#\s*(?:el)?if.*__has_include\w*\s*\(\s*\w")


class _Folder(NamedTuple):
    """`prefix` is what an #include puts before the name of one of its files."""

    path: str
    files: "list[str]"
    prefix: str = ""


def files_read(dependency_file: Path) -> "list[str]":
    """Return the files that a compiler's make-style dependency file lists."""
    # nvcc puts a space between a rule's target and its colon.
    rules = os.fsdecode(dependency_file.read_bytes()).replace(" :", ":")
    words = _DEPENDENCY.findall(rules)
    return [re.sub(r"\\(.)|\$(\$)", r"\1\2", word) for word in words if not word.endswith(":")]


def names_looked_up(files: "list[str]") -> "list[str]":
    """Return the name of each header that these files are or test for, bare and with its folder."""
    names, paths, work = set(), list(files), Path(settings().work)
    for file in filter(Path.is_file, map(Path, files)):
        code = file.read_bytes()
        if b"has_include" in code or b"HAS_INCLUDE" in code:
            paths += map(os.fsdecode, _TESTED_HEADER.findall(code))
            if work in file.absolute().parents and _TEST_OF_A_MACRO.search(code):
                names.add(_EVERY_NAME)
    return sorted(names.union(*((p.name, f"{p.parent.name}/{p.name}") for p in map(Path, paths))))


def embeds_a_file(files: "list[str]") -> bool:
    """Return whether the project's own code has the assembler include a file."""
    work = Path(settings().work)
    own = (file for file in map(Path, files) if work in file.absolute().parents)
    return any(re.search(rb'\.incbin\b|"\s*\.include\b', file.read_bytes()) for file in own)


def places_of(names: "list[str]") -> str:
    """Return a hash of where the build and its requirements have files of these names."""
    folders, linked_folders = _listing()
    wanted = set(names)
    found = [
        f"{folder.path}/{name}"
        for folder in folders
        for name in folder.files
        if folder.prefix + name in wanted or _EVERY_NAME in wanted
    ]
    return digest([sorted(found), sorted(linked_folders)])


@lru_cache(maxsize=None)  # noqa: UP033
def _listing() -> "tuple[list[_Folder], list[tuple[str, str]]]":
    """Return each folder, and each link to a folder with its target."""
    listed, linked_folders = list(_installed_folders()), []
    # These fill as the build goes on. A command names the slim headers that it uses.
    unlisted = (settings().slim_headers, settings().kept_steps)
    for parent, folders, names in os.walk(settings().work):
        folders[:] = [name for name in folders if f"{parent}/{name}" not in unlisted]
        listed.append(_Folder(parent, names))
        for link in filter(os.path.islink, (f"{parent}/{name}" for name in folders)):
            linked_folders.append((link, os.path.realpath(link)))
    return listed, linked_folders


def _installed_folders() -> "Iterator[_Folder]":
    """Yield the folders whose files may differ between builds that share a cache."""
    libraries, links = f"{settings().toolchain}/include", versionless_links()
    for top in filter(None, [*settings().header_folders.split(":"), libraries]):
        for parent, folders, names in os.walk(top):
            folders[:] = [name for name in folders if name != "__pycache__"]
            place = versionless(parent, links)
            # A header of a library's own folder is included with that folder's name.
            prefix = f"{Path(place).name}/" if top == libraries != parent else ""
            yield _Folder(place, names, prefix)
