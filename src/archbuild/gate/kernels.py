"""Checks that a wheel's kernels are real. For old archs, many are compiled hollow."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch, fnmatchcase

from archbuild.cuda.arch import Arch
from archbuild.gate.findings import Findings
from archbuild.inspect.binary import Binary
from archbuild.inspect.hollow import Kernels, judge_code
from archbuild.plan.model import Expectations

_NAMES_SHOWN = 6
_REMEDY = "Use a version of the project that supports this GPU, or give it a patch that does."
_HOLLOW = "hollow (empty, or only a trap or a message)"


def check_kernels(
    binaries: Sequence[Binary], archs: Sequence[Arch], expected: Expectations, findings: Findings
) -> None:
    findings.remedy = _REMEDY
    for gpu in dict.fromkeys(arch.gpu for arch in archs):
        by_binary = {binary.path: _kernels_on(binary, gpu) for binary in binaries}
        has_real = any(kernels.real for kernels in by_binary.values())
        # A wheel can't hold links, so a library may be in it under several names.
        noted: list[Kernels] = []
        for path, kernels in by_binary.items():
            must_cover = any(fnmatch(path, pattern) for pattern in expected.covers)
            names = sorted(name for name in kernels.hollow if not is_meant_to_be_empty(name))
            if kernels.hollow and not kernels.real and (must_cover or not has_real):
                findings.faults.append(
                    f"Every kernel in {path} is {_HOLLOW} on {gpu}, as its body is compiled out "
                    f"for that arch: {_some_of(sorted(kernels.hollow))}."
                )
            elif names:
                findings.hollow.setdefault(path, {})[str(gpu)] = tuple(names)
                if kernels in noted:
                    continue
                noted.append(kernels)
                findings.notes.append(
                    f"On {gpu}, {len(names)} of the {len(names) + len(kernels.real)} kernels in "
                    f"{path} {'are' if names[1:] else 'is'} {_HOLLOW}: {_some_of(names)}."
                )
        findings.faults += _named_faults(list(by_binary.values()), gpu, expected.kernels)


def is_meant_to_be_empty(kernel: str) -> bool:
    """The toolkit's CUB adds such a kernel to each file, to ask the driver about that file."""
    return "11EmptyKernel" in kernel


def _kernels_on(binary: Binary, gpu: Arch) -> Kernels:
    """Judge the code that the driver would take: the nearest cubin, or else the nearest PTX."""
    judged = []
    for fatbin in binary.fatbins:
        if usable := [code for code in fatbin.code if code.runs_on(gpu)]:
            judged.append(judge_code(max(usable, key=lambda c: (c.kind == "sass", c.arch))))
    return Kernels(
        real=frozenset().union(*(each.real for each in judged)),
        hollow=frozenset().union(*(each.hollow for each in judged)),
    )


def _named_faults(found: Sequence[Kernels], gpu: Arch, patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        hollow = [name for each in found for name in each.hollow if fnmatchcase(name, pattern)]
        if hollow:
            yield (
                f"The kernel {min(hollow)} is a stub on {gpu}: "
                "its body is compiled out for that arch."
            )
        elif not any(fnmatchcase(name, pattern) for each in found for name in each.real):
            yield f"No kernel for {gpu} matches {pattern}."


def _some_of(kernels: Sequence[str]) -> str:
    names = list(dict.fromkeys(map(_short_name, kernels)))
    more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _short_name(mangled: str) -> str:
    """Return a kernel's name without its namespaces and types, which its variants share."""
    start = re.match(r"_Z(N?)L?", mangled)
    name, position = mangled, start.end() if start else len(mangled)
    while start and (length := re.compile(r"\d{1,4}").match(mangled, position)):
        position = length.end() + int(length[0])
        name = mangled[length.end() : position]
        if not start[1]:
            break
    return name
