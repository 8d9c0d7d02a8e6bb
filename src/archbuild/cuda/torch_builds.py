"""The official builds of torch: each version's CUDA flavours, and what they hold."""

from dataclasses import dataclass, replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from archbuild.cuda.arch import Arch, sass_runs_on
from archbuild.cuda.facts import table


def flavour_of(cuda: str) -> str:
    return "cu" + cuda.replace(".", "")


def official_index(cuda: str) -> str:
    return f"{table('torch-flavours')['index']}/{flavour_of(cuda)}"


@dataclass(frozen=True)
class TorchBuild:
    """`default` marks the flavour that a plain `pip install torch==VERSION` takes."""

    version: str
    cuda: str
    glibc: str
    pythons: tuple[str, ...]
    sass: tuple[Arch, ...]
    default: bool

    def covers(self, gpu: Arch) -> bool:
        return any(sass_runs_on(code, gpu) for code in self.sass)

    def __str__(self) -> str:
        return f"{self.version}+{flavour_of(self.cuda)}"


@cache
def torch_builds(machine: str) -> tuple[TorchBuild, ...]:
    builds: list[TorchBuild] = []
    for row in table("torch-default")["wheel"]:
        if row["machine"] != machine:
            continue
        sass = tuple(map(Arch.parse, row["sass"]))
        default = TorchBuild(
            row["version"], row["cuda"], row["glibc"], tuple(row["pythons"]), sass, default=True
        )
        builds.append(default)
        builds.extend(
            replace(
                default,
                cuda=other["cuda"],
                glibc=other["glibc"],
                sass=tuple(map(Arch.parse, other[machine])),
                default=False,
            )
            for other in table("torch-flavours")["flavour"]
            if machine in other
            and other["cuda"] != default.cuda
            and default.version in SpecifierSet(other["torch"])
        )
    return tuple(builds)


def rival_flavours(torch: TorchBuild, machine: str) -> tuple[str, ...]:
    """Flavours of the same version that an extension built for this one can't use."""
    major = Version(torch.cuda).major
    same_version = (build for build in torch_builds(machine) if build.version == torch.version)
    return ("cpu", *(flavour_of(b.cuda) for b in same_version if Version(b.cuda).major != major))


def build_requirements(torch: TorchBuild) -> list[str]:
    """What any extension needs to build against this torch, though none says so."""
    rows = table("torch-flavours")["build_requires"]
    fitting = (row for row in rows if torch.version in SpecifierSet(row["torch"]))
    return [requirement for row in fitting for requirement in row["requirements"]]


@cache
def gcc_limit(torch: TorchBuild) -> tuple[int, str] | None:
    for row in table("torch-flavours")["gcc_limit"]:
        if torch.version in SpecifierSet(row["torch"]):
            return row["gcc"], row["reason"]
    return None
