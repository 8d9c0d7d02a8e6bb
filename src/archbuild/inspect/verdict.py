"""How much of a binary's GPU code runs on a GPU."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from archbuild.cuda.arch import Arch
from archbuild.cuda.toolkits import driver_for_ptx
from archbuild.inspect.binary import Binary
from archbuild.inspect.fatbin import Fatbin

Verdict = Literal["native", "jit", "partial", "missing"]


@dataclass(frozen=True)
class Coverage:
    """A binary's fatbins by how they reach one GPU. Those without kernels are among them."""

    native: tuple[Fatbin, ...]
    jit: tuple[Fatbin, ...]
    missing: tuple[Fatbin, ...]

    @property
    def verdict(self) -> Verdict:
        if any_kernels(self.missing):
            return "partial" if any_kernels(self.native + self.jit) else "missing"
        return "jit" if any_kernels(self.jit) else "native"


def any_kernels(fatbins: Iterable[Fatbin]) -> bool:
    """Small ones first: they are the quickest to unpack."""
    by_size = sorted(fatbins, key=lambda each: sum(code.stored.size for code in each.code))
    return any(each.has_kernels for each in by_size)


def coverage(binary: Binary, gpu: Arch, driver: str | None = None) -> Coverage:
    native, jit, missing = [], [], []
    for fatbin in binary.fatbins:
        if fatbin.runs_natively_on(gpu):
            native.append(fatbin)
        elif fatbin.runs_on(gpu, driver):
            jit.append(fatbin)
        else:
            missing.append(fatbin)
    return Coverage(tuple(native), tuple(jit), tuple(missing))


def driver_for_jit(binary: Binary, gpu: Arch) -> int | None:
    """The least driver branch for the kernels that reach this GPU only as PTX, if there are any."""
    needs = [
        min(driver_for_ptx(code.isa) for code in fatbin.code if code.runs_on(gpu))
        for fatbin in coverage(binary, gpu).jit
        if fatbin.has_kernels
    ]
    return max(needs, default=None)


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """Over several GPUs, or several binaries."""
    found = set(verdicts)
    if found <= {"native", "jit"}:
        return "jit" if "jit" in found else "native"
    return "missing" if found == {"missing"} else "partial"
