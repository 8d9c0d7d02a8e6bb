"""Reads fatbins, NVIDIA's undocumented container of GPU code. docs/gate.md gives the layout."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from archbuild.cuda.arch import Arch, ptx_runs_on, sass_runs_on
from archbuild.inspect.elf import Corrupt, Elf, is_supported_elf, part, unpack

MAGIC = struct.pack("<I", 0xBA55ED50)
_HEADER = struct.Struct("<4sHHQ")
_ENTRY = struct.Struct("<HHIQIIHHIIIQ")
_KINDS: dict[int, Literal["ptx", "sass"]] = {1: "ptx", 2: "sass"}
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000
_UNPACKED_SIZE_AT = 56
_MAX_UNPACKED = 2 << 30
_NOT_ZERO = re.compile(rb"[^\0]")


@dataclass(frozen=True)
class Code:
    """One cubin, or one PTX module."""

    kind: Literal["ptx", "sass"]
    arch: Arch
    stored: memoryview
    compression: int = 0
    unpacked_size: int = 0

    def runs_on(self, gpu: Arch) -> bool:
        return (sass_runs_on if self.kind == "sass" else ptx_runs_on)(self.arch, gpu)

    def has_kernels(self) -> bool:
        if self.kind == "ptx":
            return re.search(rb"\.entry\s", self._unpacked()) is not None
        return bool(self.kernel_sizes())

    def kernel_sizes(self) -> dict[str, int]:
        """For SASS: the bytes of machine code in each kernel, by its mangled name."""
        cubin = self._unpacked()
        if not is_supported_elf(cubin):
            raise Corrupt("a fatbin holds machine code that is no cubin")
        return {
            section.name.removeprefix(".text."): len(section.data)
            for section in Elf(cubin).sections
            if section.name.startswith(".text.")
        }

    def _unpacked(self) -> memoryview:
        if not self.compression:
            return self.stored
        if self.unpacked_size > _MAX_UNPACKED:
            raise Corrupt("a fatbin claims to unpack to over 2 GB")
        import lz4.block
        import zstandard

        try:
            if self.compression == _LZ4:
                return memoryview(lz4.block.decompress(self.stored, self.unpacked_size))
            reader = zstandard.ZstdDecompressor().stream_reader(bytes(self.stored))
            return memoryview(reader.read(self.unpacked_size))
        except (lz4.block.LZ4BlockError, zstandard.ZstdError, ValueError, OverflowError) as error:
            raise Corrupt("a fatbin's compressed code doesn't unpack") from error


@dataclass(frozen=True)
class Fatbin:
    """The code of one source file, for one or more archs."""

    code: tuple[Code, ...]

    @cached_property
    def has_kernels(self) -> bool:
        by_size = sorted(self.code, key=lambda code: len(code.stored))
        return any(code.has_kernels() for code in by_size)

    def archs(self, kind: str | None = None) -> list[Arch]:
        return sorted({code.arch for code in self.code if kind in (None, code.kind)})

    def runs_natively_on(self, gpu: Arch) -> bool:
        return any(code.runs_on(gpu) for code in self.code if code.kind == "sass")

    def runs_on(self, gpu: Arch) -> bool:
        return any(code.runs_on(gpu) for code in self.code)


def read_fatbins(data: memoryview) -> Iterator[Fatbin]:
    offset = 0
    while found := _NOT_ZERO.search(data, offset):
        offset = found.start()
        magic, _, header_size, size = unpack(_HEADER, data, offset)
        if magic != MAGIC or header_size < _HEADER.size:
            raise Corrupt("a fatbin has a damaged header")
        yield Fatbin(tuple(_entries(part(data, offset + header_size, size))))
        offset += header_size + size


def _entries(data: memoryview) -> Iterator[Code]:
    offset = 0
    while offset < len(data):
        kind, _, header_size, size, packed, _, _, _, number, _, _, flags = unpack(
            _ENTRY, data, offset
        )
        if header_size < _ENTRY.size:
            raise Corrupt("a fatbin has a damaged entry")
        stored = part(data, offset + header_size, size)
        if kind in _KINDS:
            suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
            arch = Arch(number // 10, number % 10, suffix)
            if compression := flags & (_LZ4 | _ZSTD):
                (unpacked_size,) = unpack("<Q", data, offset + _UNPACKED_SIZE_AT)
                yield Code(_KINDS[kind], arch, stored[:packed], compression, unpacked_size)
            else:
                yield Code(_KINDS[kind], arch, stored)
        offset += header_size + size
