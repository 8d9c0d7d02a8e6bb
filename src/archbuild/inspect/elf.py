"""Reads the few parts of a 64-bit little-endian ELF file that matter here, without copying it."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

MAGIC = b"\x7fELF"
_MACHINE_CUDA = 190
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SECTION_NOBITS = 8
_EXTENDED_INDEX = 0xFFFF
_MAX_NAME = 4096
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29


class Corrupt(Exception):
    """A file is cut short, or its headers contradict each other."""


def unpack(layout: str | struct.Struct, data: memoryview, offset: int) -> tuple[Any, ...]:
    layout = struct.Struct(layout) if isinstance(layout, str) else layout
    return layout.unpack(part(data, offset, layout.size))


def part(data: memoryview, offset: int, size: int) -> memoryview:
    if offset + size > len(data):
        raise Corrupt("it is cut short, or a header points past its end")
    return data[offset : offset + size]


def string_at(table: memoryview, offset: int) -> str:
    return bytes(table[offset : offset + _MAX_NAME]).partition(b"\0")[0].decode(errors="replace")


@dataclass(frozen=True)
class Section:
    name: str
    data: memoryview


@dataclass(frozen=True)
class Linkage:
    needed: tuple[str, ...]
    soname: str | None
    rpath: tuple[str, ...]


def is_supported_elf(data: memoryview) -> bool:
    return data[:6] == MAGIC + b"\x02\x01"


class Elf:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.os_abi, self.abi_version = unpack("BB", data, 7)
        self.is_cubin = unpack("<H", data, 18)[0] == _MACHINE_CUDA
        self.flags: int = unpack("<I", data, 48)[0]

    @cached_property
    def sections(self) -> list[Section]:
        (start,) = unpack("<Q", self.data, 40)
        count, names_index = unpack("<HH", self.data, 60)
        if not start:
            return []
        # With over 65,279 sections, the first header holds the real numbers.
        first = unpack(_SECTION, self.data, start)
        count = count or first[5]
        names_index = first[6] if names_index == _EXTENDED_INDEX else names_index
        headers = list(_SECTION.iter_unpack(part(self.data, start, count * _SECTION.size)))
        if names_index >= count:
            raise Corrupt("its table of section names is missing")
        names = part(self.data, *headers[names_index][4:6])
        return [
            # A cubin's shared and global memory sections have a size but no bytes.
            Section(string_at(names, name), self.data[offset : offset + size])
            if self.is_cubin
            else Section(string_at(names, name), part(self.data, offset, size))
            for name, kind, _, _, offset, size, *_ in headers[1:]
            if kind != _SECTION_NOBITS
        ]

    def section(self, name: str) -> memoryview | None:
        return next((section.data for section in self.sections if section.name == name), None)

    @cached_property
    def linkage(self) -> Linkage:
        dynamic, strings = self.section(".dynamic"), self.section(".dynstr")
        if dynamic is None or strings is None:
            return Linkage((), None, ())
        entries = list(struct.iter_unpack("<qQ", dynamic[: len(dynamic) // 16 * 16]))

        def values(*tags: int) -> tuple[str, ...]:
            return tuple(string_at(strings, value) for tag, value in entries if tag in tags)

        rpath = tuple(entry for path in values(_RPATH, _RUNPATH) for entry in path.split(":"))
        return Linkage(values(_NEEDED), next(iter(values(_SONAME)), None), rpath)

    def names_symbol(self, symbol: str) -> bool:
        return symbol.encode() + b"\0" in bytes(self.section(".dynstr") or b"")
