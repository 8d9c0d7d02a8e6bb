"""Preprocesses a file, to tell whether slim headers would change its meaning."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from .settings import settings

# A search for fixed text is several times faster than one for ^, and the text is over 10 MB.
_MARKER = re.compile(r'\n# \d+ "([^"]*)".*')
_DEFINE = re.compile(r"\n#define (\w+).*")
_CONDITION = re.compile(r"(?m)^[ \t]*#[ \t]*(?:el)?if\w*((?:.*\\\n)*.*)")
_KERNEL = "__attribute__((global))"
# These hold templates of kernels, which only a call of their algorithm brings into being.
_ALGORITHMS = re.compile(r"/(cub/device|thrust)/")
# pybind11 compiles without a type's converter and fails when called, so these must all stay.
_CONVERTER = re.compile(r"struct [^;{}]{0,99}?(\w*_caster<[^;{]*)\{")
_WITH_VALUE = ("-o", "-MF", "-MT")
# Show each #define. Tracking macros serves only error messages, and takes a quarter of the time.
_GCC_OPTIONS = ("-dD", "-ftrack-macro-expansion=0")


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
        used = ((file, code) for file, code in _parts(self.text) if _KERNEL in code)
        return sum(code.count(_KERNEL) for file, code in used if not _ALGORITHMS.search(file))

    def _macros(self) -> "set[str]":
        return set(_DEFINE.findall(self.text))

    def _tested_names(self) -> "set[str]":
        code = "\n".join(Path(file).read_text(errors="replace") for file in self.own_files)
        return set(re.findall(r"\w+", " ".join(_CONDITION.findall(code))))

    def _converters(self) -> "set[str]":
        return set(_CONVERTER.findall(_MARKER.sub("", self.text)))


def _parts(text: str) -> "list[tuple[str, str]]":
    """Split preprocessed text at its line marks, and return each part's file and code."""
    pieces = ["", *_MARKER.split(text)]
    return list(zip(pieces[::2], pieces[1::2]))  # noqa: B905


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
    to_gcc = "-Xcompiler=" if Path(command[0]).name == "nvcc" else ""
    return [*kept, "-E", *(to_gcc + option for option in _GCC_OPTIONS)]


def preprocess(command: "list[str]") -> Reading:
    """Preprocess the file that the command compiles. The result is empty if that fails."""
    words = _to_preprocess(command)
    result = subprocess.run(words, capture_output=True, text=True, errors="replace")
    text = result.stdout if not result.returncode else ""
    parts = _parts(text)
    files = {file for file, _ in parts if file}
    given = settings()
    others = (given.torch_headers, given.slim_headers, given.toolchain)
    own_files = {file for file in files if _is_own(file, others)}
    own = "".join(code for file, code in parts if file in own_files)
    own_text = " ".join(_DEFINE.sub("", own).split())
    return Reading(own_text, sorted(own_files), sorted(files), text)
