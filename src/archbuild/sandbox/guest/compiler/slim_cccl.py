"""Cuts NVIDIA's template libraries, Thrust and CUB, down to what one source file uses."""

import re
from pathlib import Path
from typing import Dict  # noqa: UP035

_COMPLEX = re.compile(r"/((?:c10|torch/headeronly)/util/complex(?:_math)?\.h)$")
_USES_THRUST = re.compile(r"omplex|\b(thrust|cub|cuda\s*::\s*std)\s*::")
_USES_DEVICE_GLOBALS = re.compile(
    r"\bprintf\b|__assert_?fail|\(\(device\)\)(?:(?!\boperator\b)[^(){};])*[=;\[]"
)
_CUB = "cub/cub.cuh"
# An older CUB names its parts relative to itself.
_CUB_PART = re.compile(r'(?m)^#\s*include [<"](?:cub/)?([\w/]+\.cuh)[>"].*')
_CUB_ALGORITHM = re.compile(r"(?:block|warp|device)/(\w+)\.cuh")

Headers = Dict[str, str]  # noqa: UP006


def slim_libraries(own_text: str, files: "list[str]") -> Headers:
    # Newer releases have device globals. Removing them would shift the addresses in some kernels.
    moves_globals = any("/cuda/std/__cccl/" in file for file in files)
    if moves_globals and _USES_DEVICE_GLOBALS.search(own_text):
        return {}
    return {**_without_thrust(own_text, files), **_used_cub(own_text, files)}


def _without_thrust(own_text: str, files: "list[str]") -> Headers:
    """Return torch's complex number headers with their use of Thrust turned off."""
    is_unused = _is_read("thrust/complex.h", files) and not _USES_THRUST.search(own_text)
    # In CUDA 13.2, Thrust adds an empty CUB kernel. It must stay, so that the kernels are the same.
    if not is_unused or _is_read("cub/util_device.cuh", files):
        return {}
    return {
        name[1]: Path(file).read_text().replace("defined(__CUDACC__)", "0")
        for file in files
        if (name := _COMPLEX.search(file))
    }


def _used_cub(own_text: str, files: "list[str]") -> Headers:
    """Return cub.cuh without the algorithms that the file doesn't name."""
    umbrella = next((file for file in files if file.endswith(f"/{_CUB}")), None)
    if not umbrella:
        return {}

    def line_for(part: "re.Match[str]") -> str:
        # block/block_reduce.cuh holds BlockReduce.
        algorithm = _CUB_ALGORITHM.fullmatch(part[1])
        is_used = not algorithm or algorithm[1].title().replace("_", "") in own_text
        return f"#include <cub/{part[1]}>" if is_used else ""

    return {_CUB: _CUB_PART.sub(line_for, Path(umbrella).read_text())}


def _is_read(header: str, files: "list[str]") -> bool:
    return any(file.endswith(f"/{header}") for file in files)
