"""a * x + y on the GPU."""

from array import array
from collections.abc import Iterable

from saxpy import _saxpy


def saxpy(a: float, x: Iterable[float], y: Iterable[float]) -> list[float]:
    """Raises RuntimeError with CUDA's message where there is no GPU, or no code for it."""
    return array("f", _saxpy.saxpy(a, array("f", x).tobytes(), array("f", y).tobytes())).tolist()


def compiled_archs() -> list[str]:
    return [f"{number // 100}.{number // 10 % 10}" for number in _saxpy.compiled_archs()]
