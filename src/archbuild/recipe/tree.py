"""Which files of a project's folder are its source."""

import os
from collections.abc import Iterator
from pathlib import Path

from archbuild.errors import BadInput

MAX_FILES = 500_000
_NEVER_SOURCE = {".git", ".hg", ".svn", ".nox", ".tox", ".eggs", ".ruff_cache", "__pycache__"}
# A folder that holds one of these is an environment, a cache, a wheelhouse or a CMake build.
_GENERATED_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", ".archbuild")
_OUTPUTS = {"build": ("temp.*", "lib.*", "bdist.*"), "dist": ("*.whl", "*.tar.gz")}


def source_files(root: Path) -> Iterator[Path]:
    """Sorted. A link within the project is yielded as it is; one that leaves it is followed."""
    for count, path in enumerate(_walk(root, root.resolve(), ())):
        if count >= MAX_FILES:
            raise BadInput(f"{root} holds over {MAX_FILES} files", "Give the project's own folder.")
        yield path


def is_inner_link(path: Path, root: Path) -> bool:
    if not path.is_symlink() or path.readlink().is_absolute():
        return False
    return Path(os.path.realpath(path)).is_relative_to(root.resolve())


def _walk(folder: Path, root: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name in _NEVER_SOURCE:
            continue
        if is_inner_link(path, root) or path.is_file():
            yield path
        elif path.is_dir() and not _is_generated(path):
            leads_back = any(parent.is_relative_to(path.resolve()) for parent in above)
            if not leads_back:
                yield from _walk(path, root, above)


def _is_generated(folder: Path) -> bool:
    return (
        folder.suffix == ".egg-info"
        or any((folder / marker).exists() for marker in _GENERATED_MARKERS)
        or any(any(folder.glob(pattern)) for pattern in _OUTPUTS.get(folder.name, ()))
    )
