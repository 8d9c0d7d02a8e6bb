"""Goes through a tar archive once.

A first plan waits for this. tarfile spends more time on the headers of a large sdist than zlib does
on all of its data, and isal is faster still. Nothing is unpacked with this.
"""

import bz2
import io
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tarfile import ReadError
from typing import Any, NamedTuple

from isal import igzip, isal_zlib

_BLOCK = 512
_MAX_HEADER_BYTES = 1 << 14
_MAX_HEADERS_IN_A_ROW = 8
_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": igzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGED: tuple[Any, ...] = (igzip.BadGzipFile, isal_zlib.error, lzma.LZMAError, ValueError)
_REGULAR, _FOLDER = b"0\x007", ord("5")
# These describe the next member: a pax header, GNU's long name and link, and a global header.
_PAX, _LONG_NAME, _DESCRIBES = ord("x"), ord("L"), b"xLKg"
_PAX_RECORD = re.compile(rb"(?m)^\d+ (path|size)=(.*)$")


class Member(NamedTuple):
    """A folder's name ends with a slash. Only a regular file can be read, and only once."""

    name: str
    size: int
    read: Callable[[int], bytes] | None


def tar_members(path: Path) -> Iterator[Member]:
    with path.open("rb") as file:
        start = file.read(5)
    opener = next((each for magic, each in _OPENERS.items() if start.startswith(magic)), open)
    try:
        with io.BufferedReader(opener(path, "rb"), 1 << 20) as stream:
            yield from _members(stream)
    except _DAMAGED as error:
        raise ReadError(str(error)) from error


def _members(stream: io.BufferedReader) -> Iterator[Member]:
    overrides: dict[bytes, bytes] = {}
    position = in_a_row = 0
    while (header := _read_exactly(stream, _BLOCK)).strip(b"\0"):
        if position == 0 and _number(header[148:156]) != sum(
            header[:148] + b" " * 8 + header[156:]
        ):
            raise ReadError("not a tar archive")
        kind, size = header[156], _number(header[124:136])
        if kind in _DESCRIBES:
            in_a_row += 1
            if size > _MAX_HEADER_BYTES or in_a_row > _MAX_HEADERS_IN_A_ROW:
                raise ReadError("a header is too large")
            content = _read_exactly(stream, size)
            if kind == _PAX:
                overrides.update(_PAX_RECORD.findall(content))
            elif kind == _LONG_NAME:
                overrides[b"path"] = content.rstrip(b"\0")
        else:
            size = abs(int(overrides.get(b"size", size))) if kind in _REGULAR else 0
            name = (overrides.get(b"path") or _name_in(header)).decode(errors="replace")
            overrides, in_a_row = {}, 0

            def read(limit: int, size: int = size) -> bytes:
                return _read_exactly(stream, min(size, limit))

            yield Member(name + "/" * (kind == _FOLDER), size, read if kind in _REGULAR else None)
        position += _BLOCK + size + -size % _BLOCK
        stream.seek(position)


def _read_exactly(stream: io.BufferedReader, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise ReadError("the archive ends early")
    return content


def _name_in(header: bytes) -> bytes:
    name = header[:100].partition(b"\0")[0]
    folder = header[345:500].partition(b"\0")[0] if header[257:263] == b"ustar\0" else b""
    return folder + b"/" + name if folder else name


def _number(field: bytes) -> int:
    """Read octal digits, or the binary form that GNU tar uses from 8 GB."""
    if field[0] & 0x80:
        return int.from_bytes(field[1:], "big")
    return abs(int(field.strip(b"\0 ") or b"0", 8))
