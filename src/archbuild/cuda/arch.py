"""GPU architectures, and the one rule for which code runs on which GPU."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

_ARCH = re.compile(r"(?:sm_?)?(\d{1,2})\.?(\d)([af]?)(\+ptx)?", re.IGNORECASE | re.ASCII)
# Thor's number before CUDA 13 made it 11.0. It is not in the family of 10.0.
_EARLY_THOR = (10, 1)


@dataclass(frozen=True, order=True)
class Arch:
    """A compute capability. `suffix` is "", "a" or "f"; `ptx` asks for PTX beside the SASS."""

    major: int
    minor: int
    suffix: str = ""
    ptx: bool = False

    @classmethod
    def parse(cls, text: str) -> "Arch":
        match = _ARCH.fullmatch(text)
        if not match:
            raise ValueError(f"{text!r} is not an architecture such as 7.5")
        return cls(int(match[1]), int(match[2]), match[3].lower(), bool(match[4]))

    @property
    def gpu(self) -> "Arch":
        """The hardware alone: 9.0 for 9.0a+PTX."""
        return Arch(self.major, self.minor)

    @property
    def compact(self) -> str:
        """As nvcc and CMake write it: 90a."""
        return f"{self.major}{self.minor}{self.suffix}"

    def within(self, arch_range: str) -> bool:
        return str(self.gpu) in SpecifierSet(arch_range)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}{'+PTX' if self.ptx else ''}"


# One arch for each generation that tables and grids show.
GENERATIONS = tuple(map(Arch.parse, ("6.0", "7.0", "7.5", "8.0", "8.9", "9.0", "10.0", "12.0")))


def sass_runs_on(code: Arch, gpu: Arch) -> bool:
    if code.suffix == "a" or _EARLY_THOR in ((code.major, code.minor), (gpu.major, gpu.minor)):
        return code.gpu == gpu.gpu
    return code.major == gpu.major and code.minor <= gpu.minor


def ptx_runs_on(code: Arch, gpu: Arch) -> bool:
    """Whether a driver that is new enough can compile this PTX for the GPU."""
    return sass_runs_on(code, gpu) if code.suffix else code.gpu <= gpu.gpu


def merged(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Sorted and without repeats; 7.5+PTX includes 7.5."""
    unique = set(archs)
    return tuple(sorted(a for a in unique if a.ptx or replace(a, ptx=True) not in unique))


def listed(archs: Iterable[Arch | str]) -> str:
    return ", ".join(map(str, archs))
