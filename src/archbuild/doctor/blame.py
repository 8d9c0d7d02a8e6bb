"""Who lacks the kernel. CUDA reports that late, so the last frame is weighed against the facts."""

import re
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from archbuild.cuda.arch import Arch, listed, ptx_runs_on, sass_runs_on
from archbuild.cuda.packages import kernel_packages, known_package, official_wheels
from archbuild.doctor.diagnosis import Finding, Machine
from archbuild.doctor.report.context import is_prose
from archbuild.doctor.report.failure import Failure
from archbuild.doctor.report.parse import Report
from archbuild.doctor.report.text import Line
from archbuild.doctor.suspects import (
    Suspect,
    cite,
    failing_code,
    installed_name,
    is_in_torch,
    packages_on_the_way,
    telling_frames,
    third_party,
)
from archbuild.doctor.torch_support import torch_covers

_TORCH_WORKS = re.compile(
    r"(?i)\b(?:plain|pure|basic|simple|own)\b[^.\n]{0,30}\b(?:py)?torch\b"
    r"[^.\n]{0,40}\b(?:works?|runs?|fine)\b"
    r"|\b(?:ordinary|other|dense|normal) (?:networks|models|layers|code) (?:trains?|runs?|works?)\b"
    r"|\b(?:tensors?|matmuls?|convolutions)\b[^.]{0,40}\b(?:works?|runs?|fine) on the (?:gpu|card)"
    r"|\b(?:py)?torch(?:'s own \w+| itself| alone| ops| matmul)"
    r"[^.\n]{0,30}\b(?:works?|runs?|fine)\b"
)
_WHAT_TO_PASTE = (
    "Paste the whole traceback, the output of nvidia-smi and that of "
    "`python -m torch.utils.collect_env`; or run `archbuild doctor` on that machine."
)
# From here up, and below 7.5, torch's wheels have lacked the GPU more often than not.
_NEWER_THAN_MOST_TORCHES, _OLDEST_IN_EVERY_TORCH = Arch(10, 0), Arch(7, 5)


def blame_missing_kernel(failure: Failure, report: Report, machine: Machine) -> Finding:
    torch_is_fine, torch_fault = _judge_torch(report, machine)
    direct = failing_code(failure, report)
    if torch_fault:
        return torch_fault
    if _is_a_model_library(failure, direct):
        return Finding(
            "missing-arch",
            "The model library was compiled for another GPU; the wheels aren't at fault.",
            "mlc-llm",
            advice="Compile the model library again on this machine, or for this GPU's arch.",
            rebuild_helps=False,
        )
    on_the_way = packages_on_the_way(failure, report)
    by_facts = [
        s for s in on_the_way or _installed(report) if _lacking(s.distribution, report, machine)
    ]
    is_risky = any(
        not _OLDEST_IN_EVERY_TORCH <= g < _NEWER_THAN_MOST_TORCHES for g in machine.archs
    )
    if direct and (torch_is_fine or not is_risky or _shows_the_call(failure) or by_facts):
        return _missing_arch(direct, report, machine)
    if by_facts and (on_the_way or len(by_facts) == 1):
        return _missing_arch(by_facts[0], report, machine)
    if torch_is_fine and (suspect := on_the_way[0] if on_the_way else _sole_mention(report)):
        return _missing_arch(suspect, report, machine)
    is_new = any(gpu >= _NEWER_THAN_MOST_TORCHES for gpu in machine.archs)
    if not torch_is_fine and is_risky and is_in_torch(failure) and (is_new or not on_the_way):
        summary = f"One of torch's own operations has no code for {listed(machine.archs)}."
        return _torch_fault(summary, *(cite(frame.line) for frame in telling_frames(failure)[:1]))
    # torch words its errors as "CUDA error: ..."; other words come from other code.
    is_foreign = torch_is_fine or not re.search(r"CUDA error: ", failure.line.text)
    last_resort = third_party(failure, report) if is_foreign else None
    if suspect := direct or last_resort:
        return _missing_arch(suspect, report, machine)
    return _unknown(
        "Some binary lacks code for the GPU, but the report doesn't show which.", report
    )


def predict_fault(report: Report, machine: Machine) -> Finding:
    """For a report without an error of a known kind."""
    torch_is_fine, torch_fault = _judge_torch(report, machine)
    warned = any(each.signature.kind == "torch-warning" for each in report.failures)
    errors = [each for each in report.failures if each.signature.kind in ("unrelated", "unclear")]
    # The first error is the cause, and later ones follow from it.
    unrelated = errors[0] if errors and errors[0].signature.kind == "unrelated" else None
    if torch_fault and (warned or not unrelated):
        return torch_fault
    if unrelated:
        summary = "This error isn't about GPU architectures, drivers or ABIs."
        return Finding("none", summary, evidence=(cite(unrelated.line),), rebuild_helps=False)
    lacking = [each for each in _installed(report) if _lacking(each.distribution, report, machine)]
    if lacking:
        return _missing_arch(lacking[0], report, machine)
    if warned and torch_is_fine:
        summary = f"torch's warning is a false alarm: its code runs on {listed(machine.archs)}."
        return Finding("none", summary, rebuild_helps=False)
    if errors:
        finding = _unknown("This error is of no kind that archbuild knows.", report)
        return replace(finding, evidence=(cite(errors[0].line),))
    return _unknown("The report shows no error.", report)


def too_old_for(name: str, machine: Machine) -> Finding | None:
    package = known_package(name)
    version = machine.packages.get(name)
    older = [gpu for gpu in machine.archs if package and not package.can_serve(gpu, version)]
    if not package or not older:
        return None
    return Finding(
        "feature-needs-newer-gpu",
        f"{name} needs {package.least_arch} or newer, so no build of it runs on {listed(older)}.",
        name,
        advice=package.way_out,
        rebuild_helps=False,
    )


def _unknown(summary: str, report: Report) -> Finding:
    absent = {"the GPU": not report.hardware.archs, "torch's version": not report.torch}
    if names := [name for name, is_absent in absent.items() if is_absent]:
        summary += f" It leaves open {' and '.join(names)}."
    return Finding("unknown", summary, advice=_WHAT_TO_PASTE)


def _torch_fault(summary: str, *evidence: str) -> Finding:
    return Finding("torch-missing-arch", summary, "torch", evidence=evidence, rebuild_helps=False)


def _judge_torch(report: Report, machine: Machine) -> tuple[bool, Finding | None]:
    """Whether torch is known to serve the GPUs, and the finding if it is known not to."""
    gpus = machine.archs
    warning = next((f for f in report.failures if f.signature.kind == "torch-warning"), None)
    if gpus and report.torch_archs:
        code = report.torch_code
        lacks = [g for g in gpus if not any(k == "sm" and sass_runs_on(c, g) for k, c in code)]
        # Its PTX may or may not serve: the CUDA libraries of an old torch have none.
        is_by_ptx = all(any(k == "compute" and ptx_runs_on(c, g) for k, c in code) for g in lacks)
        if not lacks or (is_by_ptx and not warning):
            return not lacks, None
        summary = f"torch holds no machine code for {listed(lacks)}."
        return False, _torch_fault(summary, cite(report.torch_archs.line))
    # On a GB10, torch warns of 12.1 though its 12.0 code runs there.
    is_false_alarm = warning and gpus == (Arch(12, 1),) and "12.0" in report.text
    if warning and not is_false_alarm:
        return False, _torch_fault("torch says that it doesn't serve this GPU.", cite(warning.line))
    if is_false_alarm or _TORCH_WORKS.search(report.text):
        return True, None
    torch = machine.torch or _pinned_torch(machine)
    verdicts = {gpu: torch_covers(torch, gpu, machine.cpu) for gpu in gpus} if torch else {}
    if lacks := [gpu for gpu, verdict in verdicts.items() if verdict is False]:
        evidence = [cite(report.packages["torch"].line)] if machine.torch else []
        return False, _torch_fault(f"torch {torch} holds no code for {listed(lacks)}.", *evidence)
    return bool(verdicts) and all(verdicts.values()), None


def _pinned_torch(machine: Machine) -> str | None:
    wheels = (official_wheels(name).get(version) for name, version in machine.packages.items())
    return next((wheel.torch for wheel in wheels if wheel and wheel.torch), None)


def _is_a_model_library(failure: Failure, direct: Suspect | None) -> bool:
    """MLC loads a model's kernels as a module; those of the wheels are linked in."""
    return bool(direct and "mlc" in direct.distribution and "cuModuleLoad" in failure.line.text)


def _shows_the_call(failure: Failure) -> bool:
    frames = telling_frames(failure)
    return not frames or bool(frames[0].code) or frames[0] is not failure.frames[-1]


def _installed(report: Report) -> list[Suspect]:
    return [
        Suspect(n, (cite(fact.line),)) for n, fact in report.packages.items() if known_package(n)
    ]


def _sole_mention(report: Report) -> Suspect | None:
    """The one package with kernels that the text is about. A place in a list isn't enough."""
    listings = {fact.line for fact in report.packages.values() if not is_prose(fact.line.text)}
    talk: dict[str, list[Line]] = {}
    for package in kernel_packages():
        is_everywhere = (package.follows_torch and package.mostly_python) or package.jit == ">=0"
        names = (name.replace("-", "[-_]") for name in (*package.distributions, *package.modules))
        pattern = re.compile(rf"\b(?:{'|'.join(names)})\b", re.IGNORECASE)
        if not is_everywhere and (lines := [n for n in report.lines if pattern.search(n.text)]):
            said = [line for line in lines if line not in listings or "Version" in line.text]
            talk[installed_name(package, report)] = said
    talked_of = [(name, lines) for name, lines in talk.items() if lines]
    if len(talked_of) != 1:
        return None
    name, lines = talked_of[0]
    return Suspect(name, (cite(lines[0]),)) if len(talk) == 1 or len(lines) > 1 else None


def _lacking(name: str, report: Report, machine: Machine) -> list[str]:
    """The binaries that this run would load, and that the official wheel has for no such GPU."""
    wheel = official_wheels(name).get(machine.packages.get(name, ""))
    if not wheel or machine.cpu != "x86_64":
        return []
    text = report.text
    return sorted({binary for gpu in machine.archs for binary in wheel.lacking(gpu, text)})


def _missing_arch(suspect: Suspect, report: Report, machine: Machine) -> Finding:
    name = suspect.distribution
    if finding := too_old_for(name, machine):
        return replace(finding, evidence=suspect.evidence)
    package, version = known_package(name), machine.packages.get(name)
    gpu = " or ".join(map(str, machine.archs)) or "this GPU"
    summary = f"{name} has no code for {gpu} in a kernel that it ran."
    if binaries := _lacking(name, report, machine):
        summary = f"The official {name} {version} has no code for {gpu} in {', '.join(binaries)}."
    compiles_itself = (
        package
        and package.jit
        and (not version or SpecifierSet(package.jit).contains(Version(version), prereleases=True))
    )
    return Finding(
        "missing-arch",
        summary,
        name,
        evidence=suspect.evidence,
        advice=f"{name} compiles kernels as it runs: delete its cache, and set "
        "TORCH_CUDA_ARCH_LIST to all of this machine's archs."
        if compiles_itself
        else None,
        rebuild_helps=None if compiles_itself else True,
    )
