"""Diagnoses a pasted report. Where the evidence allows two answers, it gives neither."""

import re
from dataclasses import replace

from archbuild.cuda.arch import Arch, listed
from archbuild.cuda.packages import known_package
from archbuild.cuda.toolkits import driver_branch, driver_for_sass, driver_reaches
from archbuild.doctor.blame import blame_missing_kernel, predict_fault, too_old_for
from archbuild.doctor.diagnosis import Diagnosis, Finding, Machine
from archbuild.doctor.fixes import fixes_for
from archbuild.doctor.report.failure import Failure, main_failures, module_in
from archbuild.doctor.report.parse import Report
from archbuild.doctor.suspects import cite, distribution_of, failing_code, innermost_package
from archbuild.doctor.torch_support import cuda_of


def machine_in(report: Report) -> Machine:
    is_arm = re.search(r"\baarch64\b", report.text) or any(
        re.search(r"(?i)orin|xavier|thor|jetson|GH200|GB[123]0|spark", gpu.name)
        for gpu in report.hardware.gpus
    )
    return Machine(
        hardware=report.hardware,
        packages={name: fact.value for name, fact in report.packages.items()},
        torch=report.torch,
        python=report.fact("python"),
        glibc=report.fact("glibc"),
        cpu="aarch64" if is_arm else "x86_64",
    )


def diagnose_report(report: Report, machine: Machine) -> Diagnosis:
    """`machine` is `machine_in(report)`, with what the user knows better."""
    readings = [_read(failure, report, machine) for failure in main_failures(report.failures)]
    readings.sort(key=lambda reading: reading.cause == "unknown")
    finding = readings[0] if readings else predict_fault(report, machine)
    about_machine = [each.line for each in report.sightings]
    about_machine += [report.system["driver"].line] if "driver" in report.system else []
    evidence = tuple(dict.fromkeys([*finding.evidence, *map(cite, about_machine)]))
    return Diagnosis(machine, (replace(finding, evidence=evidence),), fixes_for(finding, machine))


def _read(failure: Failure, report: Report, machine: Machine) -> Finding:
    finding = _READERS[failure.signature.kind](failure, report, machine)
    return replace(finding, evidence=(cite(failure.line), *finding.evidence))


def _feature(failure: Failure, report: Report, machine: Machine) -> Finding:
    signature = failure.signature
    suspect = innermost_package(failure, report)
    speakers = (name for words, name in signature.said_by.items() if words in failure.line.text)
    culprit = suspect.distribution if suspect else next(speakers, None)
    needs = signature.least_arch or "a newer GPU"
    older = [g for g in machine.archs if not signature.least_arch or g < Arch.parse(needs)]
    return Finding(
        "feature-needs-newer-gpu",
        f"The run uses {signature.feature}, which needs {needs}"
        + (f"; this GPU is {listed(older)}." if older else "."),
        culprit,
        evidence=suspect.evidence if suspect else (),
        advice=signature.flag,
        rebuild_helps=False,
    )


def _ptx(failure: Failure, report: Report, machine: Machine) -> Finding:
    suspect = failing_code(failure, report) or innermost_package(failure, report)
    name = suspect.distribution if suspect else None
    package = known_package(name or "")
    if name and (finding := too_old_for(name, machine)):
        return finding
    return Finding(
        "ptx-too-new",
        f"{name or 'A library'} reaches this GPU only as PTX that is newer than the driver.",
        name or "driver",
        evidence=suspect.evidence if suspect else (),
        rebuild_helps=None if package and package.jit else True,
    )


def _driver(failure: Failure, report: Report, machine: Machine) -> Finding:
    asked = re.search(r"cuda ?>= ?([0-9]{1,2}\.[0-9])", failure.line.text)
    cuda = cuda_of(machine.torch, machine.cpu) if machine.torch else None
    least = str(driver_branch(asked[1])) if asked else None
    driver = machine.hardware.driver
    if not asked and cuda and cuda[:2] in ("11", "12", "13"):
        least = driver_for_sass(cuda)
    is_torchs = not asked and least and (not driver or not driver_reaches(driver, least))
    return Finding(
        "driver-too-old",
        f"The driver{f' ({driver})' if driver else ''} is older than the CUDA in "
        f"{'this image' if asked else 'this software'}; the GPU isn't at fault.",
        "driver",
        package="torch" if is_torchs else None,
        advice="Use an older image, built on a CUDA that this driver has." if asked else None,
        least_driver=least if asked or is_torchs else None,
        rebuild_helps=False,
    )


def _library_in(failure: Failure, report: Report) -> str | None:
    """The distribution of the binary that didn't load."""
    text = failure.line.text
    path = re.search(r"required by (\S+?)\)|(\S+?): undefined symbol", text)
    named = re.search(r"(?i)\btorch(vision|audio)\b", text)
    module = _module_of_library(path[1] or path[2]) if path else named and named[0].lower()
    if module:
        return distribution_of(module, report)
    suspect = innermost_package(failure, report)
    return suspect.distribution if suspect else None


def _module_of_library(path: str) -> str | None:
    """Outside site-packages, pkg/_C.so belongs to pkg, and ext.cpython-311.so is its own module."""
    folder, _, file = path.rpartition("/")
    stem = file.partition(".")[0]
    own = folder.rpartition("/")[2] if stem.startswith("_") else stem if "cpython" in file else ""
    return module_in(path) or (own if own.isidentifier() and own.isascii() else None)


def _glibc(failure: Failure, report: Report, machine: Machine) -> Finding:
    symbol = re.findall(r"(?i)(?:GLIBC|GLIBCXX|CXXABI)_[\d.]+", failure.line.text)[0]
    library = "glibc" if symbol.upper().startswith("GLIBC_") else "libstdc++"
    name = _library_in(failure, report)
    return Finding(
        "glibc-too-old",
        f"{name or 'A binary'} needs {symbol}, which this system's {library} lacks.",
        "glibc",
        package=name,
        advice="Use an older wheel of it, or run it in a container with a newer system.",
        rebuild_helps=name != "torch",
    )


def _abi(failure: Failure, report: Report, machine: Machine) -> Finding:
    name = _library_in(failure, report)
    if name == "torch":
        summary = "torch's own files come from different installs."
        advice = "Uninstall torch until pip finds none, then install it again."
        return Finding("abi-mismatch", summary, name, advice=advice, rebuild_helps=False)
    torch = f"torch {machine.torch}" if machine.torch else "the installed one"
    return Finding(
        "abi-mismatch",
        f"{name or 'An extension'} was built for another torch or CUDA than {torch}.",
        name,
        rebuild_helps=True,
    )


_READERS = {
    "no-kernel": blame_missing_kernel,
    "feature": _feature,
    "ptx": _ptx,
    "driver": _driver,
    "glibc": _glibc,
    "abi": _abi,
}
