"""Finds the GPU code in a file of any kind: library, object, archive, cubin, fatbin or PTX."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from archbuild.cuda.arch import Arch
from archbuild.inspect import fatbin
from archbuild.inspect.elf import Corrupt, Elf, is_supported_elf, part
from archbuild.inspect.fatbin import Code, Fatbin, read_fatbins

_ARCHIVE_MAGIC = b"!<arch>\n"
_ARCHIVE_HEADER = 60
_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
# From CUDA 12.8, cubins of this OS ABI keep the arch in the second byte of e_flags.
_NEW_CUBIN_ABI = 0x41
_OLD_CUBIN_SUFFIX_A = 0x800


@dataclass(frozen=True)
class Binary:
    """`elf` is set for the host's libraries, programs and objects."""

    path: str
    fatbins: tuple[Fatbin, ...]
    elf: Elf | None = None

    def archs(self, kind: str | None = None) -> list[Arch]:
        return sorted({arch for each in self.fatbins for arch in each.archs(kind)})


def read_binary(data: memoryview, path: str) -> Binary | None:
    """None for a file that is no binary at all."""
    if is_supported_elf(data):
        elf = Elf(data)
        if elf.is_cubin:
            return Binary(path, (Fatbin((Code("sass", _cubin_arch(elf), data),)),))
        sections = [section.data for section in elf.sections if section.name in _FATBIN_SECTIONS]
        return Binary(path, tuple(each for data in sections for each in read_fatbins(data)), elf)
    if data[:8] == _ARCHIVE_MAGIC:
        objects = [read_binary(m, path) for m in _archive_members(data) if is_supported_elf(m)]
        return Binary(path, tuple(each for found in objects if found for each in found.fatbins))
    if data[:4] == fatbin.MAGIC:
        return Binary(path, tuple(read_fatbins(data)))
    if path.endswith(".ptx") and (target := re.search(rb"\.target\s+(sm_\d{2,3}[af]?)", data)):
        return Binary(path, (Fatbin((Code("ptx", Arch.parse(target[1].decode()), data),)),))
    return None


def open_binary(file: Path, path: str) -> Binary | None:
    """The file stays mapped for as long as the result is in use."""
    with file.open("rb") as stream:
        start = stream.read(8)
        known = (b"\x7fELF", _ARCHIVE_MAGIC, fatbin.MAGIC)
        if not start or not (start.startswith(known) or path.endswith(".ptx")):
            return None
        return read_binary(memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)), path)


def _cubin_arch(elf: Elf) -> Arch:
    if tool := re.search(rb"-arch (sm_\d{2,3}[af]?)", elf.section(".note.nv.tkinfo") or b""):
        return Arch.parse(tool[1].decode())
    is_new = elf.os_abi == _NEW_CUBIN_ABI
    number = (elf.flags >> 8 if is_new else elf.flags) & 0xFF
    is_specific = not is_new and elf.flags & _OLD_CUBIN_SUFFIX_A
    return Arch(number // 10, number % 10, "a" if is_specific else "")


def _archive_members(data: memoryview) -> Iterator[memoryview]:
    offset = len(_ARCHIVE_MAGIC)
    while offset < len(data):
        size = bytes(part(data, offset, _ARCHIVE_HEADER)[48:58]).strip()
        if not size.isdigit():
            raise Corrupt("a member of the archive has a damaged header")
        yield part(data, offset + _ARCHIVE_HEADER, int(size))
        offset += _ARCHIVE_HEADER + int(size) + int(size) % 2
