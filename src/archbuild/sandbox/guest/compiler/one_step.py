"""Runs one of nvcc's steps (cudafe++, cicc, ptxas), or takes its outputs from the compiler cache.

A step reads only its arguments and the files that they name, so a hash of those is its key. That
serves where ccache misses the whole file: an interrupted compile, another arch in the list, or a
changed flag or header that leaves the preprocessed text as it was.
"""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from .files import digest
from .module_id import run_repeatably
from .settings import REUSED, settings
from .step_inputs import digest_of_input

# Raise this when an entry holds something else, so that older ones are not used.
_ENTRY_FORMAT = "2"
# With several archs, nvcc puts the arch into the names of its files.
_ARCH_IN_NAME = re.compile(r"\.(compute|sm)_\d+[af]?(?=\.)")
# With these, cicc also reads the original sources.
_READS_SOURCES = {"-show-src", "--source-in-ptx"}
# A generated C file names its own path, which differs between builds and reaches the debug data.
_OWN_PATH = b"<archbuild: this file>"
_SAID = ("stdout", "stderr")
_KEPT_FOR_CCACHE = ("PATH", "HOME", "CCACHE_DIR", "CCACHE_TEMPDIR", "CCACHE_COMPILERCHECK")


def main(command: "list[str]") -> int:
    folder = Path(settings().steps)
    named = [Path(word) for word in command if word.startswith(f"{folder}/")]
    outputs = [path for path in named if not path.exists()]
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        said = [scratch / stream for stream in _SAID]
        is_cached = bool(settings().ccache and outputs and _READS_SOURCES.isdisjoint(command))
        if is_cached:
            (scratch / "key.i").write_text(_key(command, folder))
        status = 0
        if is_cached and _stow(scratch) and _unpack(scratch / "outputs.o", [*said, *outputs]):
            with (folder / REUSED).open("a") as reused:
                print(Path(command[0]).stem, file=reused)
        else:
            status = run_repeatably(command, *said)
            if is_cached and not status:
                _store(scratch, [*said, *outputs])
        for stream, file in zip((sys.stdout, sys.stderr), said):  # noqa: B905
            stream.buffer.write(file.read_bytes())
    if status == -9:
        # The launcher and the host know a compiler that ran out of memory by this word.
        print(f"Killed {command[0]}", file=sys.stderr)
    return status if status >= 0 else 128 - status


def _key(command: "list[str]", folder: Path) -> str:
    words = [_ENTRY_FORMAT, Path(command[0]).name]
    for word in command[1:]:
        is_own = word.startswith(f"{folder}/")
        words.append(_ARCH_IN_NAME.sub("", Path(word).name) if is_own else word)
        if os.path.isfile(word):  # noqa: PTH113
            words.append(digest_of_input(Path(word)))
    return digest(words)


def _stow(scratch: Path) -> bool:
    """Have ccache "compile" key.i to outputs.o. That works on a hit, or if made.zip is there."""
    env = {name: os.environ[name] for name in _KEPT_FOR_CCACHE if name in os.environ}
    stow = Path(settings().launcher).with_name("stow")
    command = [settings().ccache, str(stow), "-c", "key.i", "-o", "outputs.o"]
    env["CCACHE_NODIRECT"] = "1"
    return not subprocess.run(command, cwd=scratch, env=env, capture_output=True).returncode


def _store(scratch: Path, files: "list[Path]") -> None:
    with suppress(OSError):
        with zipfile.ZipFile(scratch / "made.zip", "w") as archive:
            for number, file in enumerate(files):
                if file.exists():
                    content = file.read_bytes()
                    archive.writestr(str(number), _swapped(content, file, bytes(file), _OWN_PATH))
        _stow(scratch)


def _unpack(archive_path: Path, files: "list[Path]") -> bool:
    try:
        with zipfile.ZipFile(archive_path) as archive:
            for name in archive.namelist():
                file = files[int(name)]
                file.write_bytes(_swapped(archive.read(name), file, _OWN_PATH, bytes(file)))
    except (zipfile.BadZipFile, ValueError, IndexError):
        return False
    return True


def _swapped(content: bytes, file: Path, old: bytes, new: bytes) -> bytes:
    return content.replace(old, new) if file.suffix == ".c" else content
