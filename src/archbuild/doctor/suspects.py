"""Which distribution's code a traceback was in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from archbuild.cuda.facts import table
from archbuild.cuda.packages import KernelPackage, kernel_packages, known_package
from archbuild.doctor.report.context import is_prose
from archbuild.doctor.report.failure import Failure, Frame, module_in
from archbuild.doctor.report.parse import Report
from archbuild.doctor.report.text import Line

# torch's frames that only pass a call on to someone else's code.
_TORCH_PLUMBING = re.compile(
    r"torch[/\\]+(_ops|_library|library|_compile|autograd[/\\]+function|nn[/\\]+modules[/\\]+module|"
    r"utils[/\\]+_(contextlib|device)|_dynamo[/\\]+eval_frame|cuda[/\\]+amp[/\\]+autocast_mode)\b"
)
_CALLS_EXTENSION = re.compile(
    r"torch\.ops\.(?!aten)\w|\b\w*(_C|_cuda|_ext|_kernels?|ext_module|lib)\.\w+\("
)
_EXTENSION_MODULE = re.compile(r"(?<![\w.])([a-z][a-z0-9_]{2,40}?)_(?:cuda|ext)(?:_[a-z]+)?\.\w+\(")
_CALLS_TORCH = re.compile(r"\b(torch|F|_VF)\.(?!ops\b|cuda\.sync)[\w.]+\(|\.(to|cuda|half|float)\(")
_NATIVE_SOURCE = re.compile(r"(?<![\w./\\-])[\w./\\-]{3,400}\.(?:cu|cuh|cc|cpp|hpp|h)\b")
_COMMON_FOLDERS = {
    *("home", "user", "users", "root", "work", "workspace", "project", "build", "source", "csrc"),
    *("include", "cuda", "kernel", "kernels", "impl", "core", "data", "local", "model", "models"),
    *("python", "torch", "code", "extension", "extensions", "third_party", "conda", "server"),
}
_NOT_A_SUSPECT = {"torch", "pytorch", "cuda", "cudnn", "nccl", "runtime", "driver", "python", "ray"}
_PROJECT_NAME = re.compile(r"[a-z][a-z0-9-]{2,40}")
_KERNEL_FILE = re.compile(r"custom_ops|[/\\]_?ops[/\\.]|_interface\.py|kernel|punica|cuda")


@dataclass(frozen=True)
class Suspect:
    distribution: str
    evidence: tuple[str, ...]


def cite(line: Line) -> str:
    text = line.text if len(line.text) <= 200 else f"{line.text[:60]} ... {line.text[-135:]}"
    return f"line {line.number}: {text}"


def _possible_packages(report: Report) -> Iterator[KernelPackage]:
    return (p for p in kernel_packages() if not p.within or re.search(p.within, report.text))


def package_of(module: str | None, report: Report) -> KernelPackage | None:
    is_known = any(module in each.modules for each in kernel_packages())
    return (
        next((p for p in _possible_packages(report) if module in p.modules), None)
        if is_known
        else None
    )


def distribution_of(module: str, report: Report) -> str:
    package = package_of(module, report)
    return installed_name(package, report) if package else canonicalize_name(module.strip("_"))


def installed_name(package: KernelPackage, report: Report) -> str:
    installed = (name for name in report.packages if known_package(name) is package)
    return next(installed, package.distributions[0])


def telling_frames(failure: Failure) -> list[Frame]:
    """Innermost first."""
    return [frame for frame in reversed(failure.frames) if not _TORCH_PLUMBING.search(frame.path)]


def innermost_package(failure: Failure, report: Report) -> Suspect | None:
    frame = next((frame for frame in telling_frames(failure) if frame.module), None)
    if not frame or not frame.module:
        return None
    return Suspect(distribution_of(frame.module, report), (cite(frame.line),))


def is_in_torch(failure: Failure) -> bool:
    """The last call was one of torch's own operations."""
    frames = telling_frames(failure)
    if not frames or frames[0].path in ("<stdin>", "<string>"):
        # In an interactive session the call stands just above.
        return any(_CALLS_TORCH.search(line.text) for line in failure.nearby)
    if _CALLS_EXTENSION.search(frames[0].code):
        return False
    return frames[0].module == "torch" or bool(_CALLS_TORCH.search(frames[0].code))


def failing_code(failure: Failure, report: Report) -> Suspect | None:
    """The package with kernels of its own that the error came straight out of."""
    rules = (_named_by_native_code, _called_last, _named_by_the_message)
    return next(filter(None, (rule(failure, report) for rule in rules)), None)


def _named_by_native_code(failure: Failure, report: Report) -> Suspect | None:
    """A C++ error names its source file or its function, on its own line or one close by."""
    for line in (
        each for each in failure.nearby if each is failure.line or not is_prose(each.text)
    ):
        for module in map(module_in, _NATIVE_SOURCE.findall(line.text)):
            if (
                module
                and module != "torch"
                and (line is failure.line or package_of(module, report))
            ):
                return Suspect(distribution_of(module, report), (cite(line),))
        for package in _possible_packages(report):
            if package.marks and re.search(package.marks, line.text):
                return Suspect(installed_name(package, report), (cite(line),))
    for path in _NATIVE_SOURCE.findall(failure.line.text):
        if name := _project_in(path, report):
            return Suspect(name, (cite(failure.line),))
    return None


def _named_by_the_message(failure: Failure, report: Report) -> Suspect | None:
    """pkg.PkgError: ..., or "PKG failure: ..." where the report gives a version of PKG."""
    match = failure.signature.pattern.search(failure.line.text)
    before = failure.line.text[: match.start()] if match and not failure.frames else ""
    modules = re.findall(r"\b([a-z][a-z0-9_]{2,30})\.[\w.]{0,60}(?:Error|Exception)\b", before)
    modules += re.findall(r"\b([a-z][a-z0-9_]{2,30}) (?:failure|error|assertion)", before.lower())
    for module in reversed(modules):
        has_version = re.search(rf"(?i)\b{module}(?:==|[- :]{{1,9}})v?\d+\.\d", report.text)
        is_a_package = package_of(module, report) or (has_version and module not in _NOT_A_SUSPECT)
        if is_a_package:
            return Suspect(distribution_of(module, report), (cite(failure.line),))
    return None


def _project_in(path: str, report: Report) -> str | None:
    """A folder of a build's path that the report also gives as a package or writes about."""
    folders = [folder.lower() for folder in re.split(r"[/\\]+", path)[:-1]]
    if {"aten", "c10", "pytorch"} & set(folders):
        return None
    written = " ".join(line.text for line in report.lines if is_prose(line.text)).lower()
    written = re.sub(r"\S*[/\\]\S*", " ", written)
    for folder in (each for each in folders if len(each) > 3 and each not in _COMMON_FOLDERS):
        name = canonicalize_name(folder)
        if installed := next((n for n in report.packages if f"{n}-".startswith(f"{name}-")), None):
            return installed
        if _PROJECT_NAME.fullmatch(name) and re.search(rf"\b{re.escape(folder)}\b", written):
            return name
    return None


def third_party(failure: Failure, report: Report) -> Suspect | None:
    """The last frame's package, unless it is known to be Python alone."""
    frames = telling_frames(failure)
    is_python = not frames or frames[0].module in (None, *table("packages")["python_only"])
    return None if is_python or is_in_torch(failure) else innermost_package(failure, report)


def _called_last(failure: Failure, report: Report) -> Suspect | None:
    frames = telling_frames(failure)
    if not frames or is_in_torch(failure):
        return None
    last = frames[0]
    evidence = (cite(last.line), f"then: {last.code[-200:]}")[: 2 if last.code else 1]
    for module in re.findall(r"\b(\w{3,40})\.\w", last.code):
        if package_of(module, report):
            return Suspect(distribution_of(module, report), evidence)
    # In a script or a checkout, the extension's own name is all there is.
    if not last.module and (called := _EXTENSION_MODULE.search(last.code)):
        return Suspect(canonicalize_name(called[1]), evidence)
    package = package_of(last.module, report)
    is_in_function = any(re.search(r"autograd.{1,2}function", f.path) for f in failure.frames[-2:])
    calls_kernel = (
        _CALLS_EXTENSION.search(last.code)
        or "_ops.py" in failure.frames[-1].path
        # An autograd Function of a package's own is how extensions wrap their kernels.
        or (is_in_function and last.module not in table("packages")["python_only"])
        or (package and (not package.mostly_python or _KERNEL_FILE.search(last.path)))
    )
    return (
        Suspect(distribution_of(last.module, report), evidence)
        if last.module and calls_kernel
        else None
    )


def packages_on_the_way(failure: Failure, report: Report) -> list[Suspect]:
    """Those with kernels of their own anywhere in the traceback, innermost first."""
    suspects: dict[str, Suspect] = {}
    frames = telling_frames(failure)
    for frame in frames:
        package = package_of(frame.module, report)
        is_innermost = frame is frames[0] and not is_in_torch(failure)
        if frame.module and package and (is_innermost or not package.mostly_python):
            name = distribution_of(frame.module, report)
            suspects.setdefault(name, Suspect(name, (cite(frame.line),)))
    return list(suspects.values())
