"""What the doctor knows of a machine, and what it concludes."""

from dataclasses import dataclass, field
from typing import Literal

from archbuild.cuda.arch import Arch
from archbuild.cuda.detect import Hardware

Cause = Literal[
    "missing-arch",
    "torch-missing-arch",
    "feature-needs-newer-gpu",
    "ptx-too-new",
    "driver-too-old",
    "abi-mismatch",
    "glibc-too-old",
    "unknown",
    "none",
]


@dataclass(frozen=True)
class Machine:
    """`torch` has its flavour where that is known."""

    hardware: Hardware
    packages: dict[str, str] = field(default_factory=dict)
    torch: str | None = None
    python: str | None = None
    glibc: str | None = None
    cpu: str = "x86_64"

    @property
    def archs(self) -> tuple[Arch, ...]:
        return self.hardware.archs


@dataclass(frozen=True)
class Finding:
    """`culprit` is a distribution, "driver" or "glibc". `package` is the distribution whose code
    is at stake, where the culprit is the system. `advice` is a fix that needs no command."""

    cause: Cause
    summary: str
    culprit: str | None = None
    package: str | None = None
    evidence: tuple[str, ...] = ()
    advice: str | None = None
    least_driver: str | None = None
    rebuild_helps: bool | None = None


@dataclass(frozen=True)
class Fix:
    summary: str
    command: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """`findings` is never empty, and its first is the verdict. The fixes are for that one."""

    machine: Machine
    findings: tuple[Finding, ...]
    fixes: tuple[Fix, ...]
    notes: tuple[str, ...] = ()
