"""Cuts torch's umbrella headers down to what one source file uses.

Each slim header is the real one with lines removed, so it matches whichever torch is installed.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from .slim_cccl import Headers, slim_libraries

_API = "torch/csrc/api/include"
_FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"
_VARIABLE = "#include <torch/csrc/autograd/variable.h>\n"
_UMBRELLA = re.compile(r"/(torch/types|ATen/ATen)\.h$")
_INCLUDE = re.compile(r"(?m)^#include <([^>]+)>.*\n")
_FUNCTION = re.compile(r"(?ms)^inline at::Tensor (\w+)\(.*?^}\n")
_DEVICE_OF_LIST = re.compile(r"(?ms)^inline [^\n]* device_of\(ITensorListRef.*?^}\n")
_CALL = re.compile(r"(?<![.\w])(?<!->)(?<!std::)(\w+)\s*[(<]|\b(?:at|torch)::(\w+)")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)'|"(?:[^"\\]|\\.)*\"""")
_VARIANT = re.compile(r"(_symint)?(_outf?|_)?$")
_USES_PYTHON = re.compile(r"\b(pybind11|py::|Py[A-Z_]\w+|THP\w+)")
_USES_LIBRARY = re.compile(r"\b(Library|CppFunction|Dispatcher)\b")
_USES_AUTOGRAD = re.compile(r"autograd|requires_grad")
_USES_LISTS = re.compile(r"List|IValue|Dict\b|<\s*(at|torch)\s*::\s*Tensor\s*>")
# torch::cuda would silently mean at::cuda if its own header were left out.
_AMBIGUOUS = re.compile(r"\btorch\s*::\s*(cuda|xpu|mps)\b|\busing\s+namespace\s+torch\b")
_SCRIPT = "torch/script.h"
# The large headers in script.h, and the words of a file that needs each.
_SCRIPT_PARTS = {
    "custom_function.h": "autograd",
    "variable_factories.h": "autograd",
    "custom_operator.h": r"RegisterOperators|\bjit\b",
    "import.h": r"\bjit\b",
    "pickle.h": r"pickle|\bjit\b",
    "custom_class.h": r"class_|Class|\bLibrary\b",
}
_ATEN_CORE = (
    *("ATen/core/Tensor.h", "ATen/Dispatch.h", "ATen/DeviceGuard.h"),
    *("ATen/core/LegacyTypeDispatch.h", "ATen/TensorOperators.h"),
)
# Further parts of ATen.h, and the words of a file that needs each.
_ATEN_PARTS = {
    "ATen/TensorIterator.h": r"TensorIterator|GRAIN_SIZE",
    "ATen/TensorIndexing.h": r"\bindexing\b|\bindex(_put_)?\s*\(\s*\{",
}
_GIVES_A_NEW_TENSOR = re.compile(r"(empty|zeros|ones|full)(_like|_strided)?")
# All that make_variable does to a tensor that nothing else holds, without autograd's headers.
_MARK_NEW_TENSOR = """
namespace torch { namespace archbuild {
inline at::Tensor marked(at::Tensor made, bool requires_grad) {
  if (requires_grad) made.set_requires_grad(true);
  return made;
}
}}
"""


def tiers(torch: Path, own_text: str, files: "list[str]") -> "Iterator[Headers]":
    """Yield sets of slim headers to try, slimmest first.

    `torch` is torch's include folder, `own_text` is the project's part of the preprocessed file,
    and `files` are the headers that the file reads without slimming.
    """
    own_text = _STRING.sub("", own_text)
    libraries = slim_libraries(own_text, files)
    if not any(map(_UMBRELLA.search, files)):
        yield from filter(None, [libraries])
        return
    umbrella = {"torch/types.h", "torch/version.h"}
    if _AMBIGUOUS.search(own_text):
        umbrella |= {"torch/cuda.h", "torch/xpu.h", "torch/mps.h"}
    types = {"torch/all.h": _only(torch / _API / "torch/all.h", umbrella)}
    python = {"torch/python.h": "#include <torch/types.h>\n"}
    if uses_python := _USES_PYTHON.search(own_text):
        python["torch/python.h"] += "#include <torch/csrc/utils/pybind.h>\n"
    if any(file.endswith(f"/{_SCRIPT}") for file in files):
        types[_SCRIPT] = _used_script(torch, own_text)
    operators = {**types, **python, **_used_operators(torch, own_text)}
    leanest = {**operators, **libraries, **_without_lists(torch, own_text)}
    if not _USES_AUTOGRAD.search(own_text):
        leanest[_FACTORIES] = _without_autograd(operators[_FACTORIES])
    if leanest != operators:
        yield leanest
    yield operators
    yield _with_the_rest_of_aten(torch, operators)
    yield types if uses_python else {**types, **python}


def _only(header: Path, kept: "set[str]") -> str:
    return _INCLUDE.sub(lambda line: line[0] if line[1] in kept else "", header.read_text())


def _used_script(torch: Path, own_text: str) -> str:
    """Return script.h without the parts that the file doesn't name."""

    def line_for(include: "re.Match[str]") -> str:
        sign = _SCRIPT_PARTS.get(Path(include[1]).name)
        # By its long name, the real types.h would be read beside the slim one.
        kept = include[0].replace(f"{_API}/", "")
        return kept if not sign or re.search(sign, own_text) else ""

    return _INCLUDE.sub(line_for, (torch / _SCRIPT).read_text())


def _used_operators(torch: Path, own_text: str) -> Headers:
    names = {call or qualified for call, qualified in _CALL.findall(own_text)}
    stems = names | {_VARIANT.sub("", name) for name in names}
    operators = {stem for stem in stems if (torch / f"ATen/ops/{stem}.h").is_file()}
    parts = [header for header, sign in _ATEN_PARTS.items() if re.search(sign, own_text)]
    included = [*_ATEN_CORE, *parts, *(f"ATen/ops/{name}.h" for name in sorted(operators))]

    # Factories such as torch::empty differ from at::empty, so those in use are kept unchanged.
    original = (torch / _FACTORIES).read_text()
    factories = _FUNCTION.sub(lambda found: found[0] if found[1] in names else "", original)
    unused = {"ATen/Functions.h", *(f"ATen/ops/{n}.h" for n in _FUNCTION.findall(original))}
    if "tensor" not in names or "::tensor" not in own_text:
        unused.add(f"{_API}/torch/detail/TensorDataContainer.h")
        factories = _FUNCTION.sub(lambda found: "" if found[1] == "tensor" else found[0], factories)
    kept = {"ATen/ATen.h", "optional", "c10/util/Optional.h"}
    kept |= {_FACTORIES} if _FUNCTION.search(factories) else set()
    kept |= {"torch/library.h"} if _USES_LIBRARY.search(own_text) else set()
    return {
        "ATen/ATen.h": "#pragma once\n" + "".join(f"#include <{h}>\n" for h in included),
        _FACTORIES: _INCLUDE.sub(lambda line: "" if line[1] in unused else line[0], factories),
        "torch/types.h": _only(torch / _API / "torch/types.h", kept),
    }


def _with_the_rest_of_aten(torch: Path, operators: Headers) -> Headers:
    """Return the same operators beside all else that ATen.h and types.h hold."""
    rest = (torch / "ATen/ATen.h").read_text().replace("#include <ATen/Functions.h>\n", "")
    headers = {**operators, "ATen/ATen.h": operators["ATen/ATen.h"] + rest}
    del headers["torch/types.h"]
    return headers


def _without_lists(torch: Path, own_text: str) -> Headers:
    """Return DeviceGuard.h without its list overload, which includes all TorchScript types."""
    if _USES_LISTS.search(own_text):
        return {}
    guard = _DEVICE_OF_LIST.sub("", (torch / "ATen/DeviceGuard.h").read_text())
    return {"ATen/DeviceGuard.h": guard.replace("#include <ATen/core/IListRef.h>\n", "")}


def _without_autograd(factories: str) -> str:
    if not all(map(_GIVES_A_NEW_TENSOR.fullmatch, _FUNCTION.findall(factories))):
        return factories
    factories = factories.replace("autograd::make_variable", "archbuild::marked")
    return factories.replace(_VARIABLE, _MARK_NEW_TENSOR)
