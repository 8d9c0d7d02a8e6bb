"""Which CUDA toolkit emits which arch, and which driver runs the result."""

from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from archbuild.cuda.arch import Arch
from archbuild.cuda.facts import table


@dataclass(frozen=True)
class ArchSupport:
    since: str
    until: str | None = None
    last_driver: int | None = None


@dataclass(frozen=True)
class Toolkit:
    version: str
    gcc: int
    in_image: bool = False
    nvtx: str = "cuda-nvtx-dev"

    @property
    def major(self) -> int:
        return Version(self.version).major

    def emits(self, arch: Arch) -> bool:
        support = support_for(arch)
        last = support.until or self.version
        return Version(support.since) <= Version(self.version) <= Version(last)


@cache
def toolkits() -> dict[str, Toolkit]:
    rows = table("toolkits")["toolkits"]
    return {version: Toolkit(version, **row) for version, row in rows.items()}


@cache
def known_archs() -> dict[Arch, ArchSupport]:
    rows = table("toolkits")["archs"]
    return {Arch.parse(arch): ArchSupport(**row) for arch, row in rows.items()}


def support_for(arch: Arch) -> ArchSupport:
    return known_archs()[Arch(arch.major, arch.minor, arch.suffix)]


def driver_for_sass(cuda: str) -> str:
    """The least driver that runs machine code from this CUDA version."""
    return str(table("toolkits")["least_driver"][str(Version(cuda).major)])


@cache
def driver_branch(cuda: str) -> int:
    """The first driver branch that knows this CUDA version, as far as the table goes."""
    branches: dict[str, int] = table("toolkits")["driver_branch"]
    return max((b for v, b in branches.items() if Version(v) <= Version(cuda)), default=0)


def driver_for_ptx(isa: tuple[int, int]) -> int:
    major, minor = isa
    return driver_branch(table("toolkits")["ptx"].get(f"{major}.{minor}", f"{major + 4}.{minor}"))


def driver_for_gpu(arch: Arch) -> int:
    return driver_branch(support_for(arch.gpu).since)


@cache
def driver_reaches(driver: str, least: str | int) -> bool:
    """A driver given as a bare branch, such as 525, stands for the newest of that branch."""
    given = Version(driver).release
    return given >= Version(str(least)).release[: len(given)]


def sysroots() -> list[str]:
    return list(table("toolkits")["conda"]["sysroots"])
