"""Preprocesses a file, to tell whether slim headers would change its meaning."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from .settings import settings

_MARKER = re.compile(r'(?m)^# \d+ "([^"]*)".*\n')
_DEFINE = re.compile(r"(?m)^#define (\w+).*")
_CONDITION = re.compile(r"(?m)^[ \t]*#[ \t]*(?:el)?if\w*((?:.*\\\n)*.*)")
_KERNEL = "__attribute__((global))"
# These hold templates of kernels, which only a call of their algorithm brings into being.
_ALGORITHMS = re.compile(r"/(cub/device|thrust)/")
# pybind11 compiles without a type's converter and fails when called, so these must all stay.
_CONVERTER = re.compile(r"struct [^;{}]{0,99}?(\w*_caster<[^;{]*)\{")
_WITH_VALUE = ("-o", "-MF", "-MT")


class Reading(NamedTuple):
    """A preprocessed file. The `own_` fields leave out torch's and the toolchain's headers."""

    own_text: str
    own_files: "list[str]"
    files: "list[str]"
    text: str

    def means_the_same_as(self, full: "Reading") -> bool:
        """Compare what can go missing without a compile error: macros, kernels and converters."""
        return (
            self.own_text == full.own_text
            and self._kernel_count() == full._kernel_count()
            # `nvcc -E` shows one pass only, so compare every macro that is used in an #if.
            and full._tested_names().isdisjoint(self._macros() ^ full._macros())
            and ("pybind11" not in full.own_text or self._converters() == full._converters())
        )

    def _kernel_count(self) -> int:
        pieces = _MARKER.split(self.text)
        idle = (pieces[at + 1] for at in range(1, len(pieces), 2) if _ALGORITHMS.search(pieces[at]))
        return self.text.count(_KERNEL) - sum(text.count(_KERNEL) for text in idle)

    def _macros(self) -> "set[str]":
        return set(_DEFINE.findall(self.text))

    def _tested_names(self) -> "set[str]":
        code = "\n".join(Path(file).read_text(errors="replace") for file in self.own_files)
        return set(re.findall(r"\w+", " ".join(_CONDITION.findall(code))))

    def _converters(self) -> "set[str]":
        return set(_CONVERTER.findall(_MARKER.sub("", self.text)))


def _is_own(file: str, others: "tuple[str, ...]") -> bool:
    return not file.startswith(others) and Path(file).is_file()


def _to_preprocess(command: "list[str]") -> "list[str]":
    kept: list[str] = []
    words, has_arch = iter(command), False
    for word in words:
        if word in ("-gencode", "--generate-code"):
            word = f"{word}={next(words)}"
        is_arch = word.startswith(("-gencode=", "--generate-code="))
        if word in _WITH_VALUE:
            next(words)
        # nvcc preprocesses for one arch only.
        elif word not in ("-c", "-MD", "-MMD") and not (is_arch and has_arch):
            kept.append(word)
        has_arch = has_arch or is_arch
    return [*kept, "-E", "-Xcompiler=-dD" if Path(command[0]).name == "nvcc" else "-dD"]


def preprocess(command: "list[str]") -> Reading:
    """Preprocess the file that the command compiles. The result is empty if that fails."""
    words = _to_preprocess(command)
    result = subprocess.run(words, capture_output=True, text=True, errors="replace")
    text = result.stdout if not result.returncode else ""
    pieces = _MARKER.split(text)
    files = set(pieces[1::2])
    given = settings()
    others = (given.torch_headers, given.slim_headers, given.toolchain)
    own_files = {file for file in files if _is_own(file, others)}
    own = "".join(pieces[at + 1] for at in range(1, len(pieces), 2) if pieces[at] in own_files)
    own_text = " ".join(_DEFINE.sub("", own).split())
    return Reading(own_text, sorted(own_files), sorted(files), text)
