"""Fuzzes a parser with atheris: python tools/fuzz.py binary|report [libFuzzer's options]"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["archbuild"]):
    from archbuild.cuda.arch import Arch
    from archbuild.doctor.from_report import diagnose_report, machine_in
    from archbuild.doctor.report.parse import parse_report
    from archbuild.doctor.report.text import read_limited
    from archbuild.inspect.binary import read_binary
    from archbuild.inspect.verdict import coverage, driver_for_jit
    from archbuild.inspect.window import Corrupt, Window

TESTS = Path(__file__).parents[1] / "tests"


def binary(data: bytes) -> None:
    with contextlib.suppress(Corrupt):
        if found := read_binary(Window.of(data), "any.ptx"):
            assert coverage(found, Arch(9, 0), "570").verdict
            driver_for_jit(found, Arch(9, 0))
            if found.elf:
                assert found.elf.linkage
                found.elf.symbols(defined=False)
                found.elf.least_glibc()


def report(data: bytes) -> None:
    parsed = parse_report(read_limited(io.BytesIO(data)))
    for fix in diagnose_report(parsed, machine_in(parsed)).fixes:
        assert not set("$`;|&\n") & set(fix.command or "")


def binary_seeds() -> list[bytes]:
    sys.path.insert(0, str(TESTS))
    from helpers.binaries import fatbin, library

    code = fatbin("sm_75", "sm_90a", "compute_80")
    member = library(code, fatbin("sm_80", kernels=False))
    archive = b"!<arch>\n" + b"a.o/".ljust(48) + str(len(member)).encode().ljust(12) + member
    return [code, member, archive, b".version 8.0\n.target sm_80\n.entry k"]


if __name__ == "__main__":
    is_binary = sys.argv[1] == "binary"
    seeds = binary_seeds() if is_binary else [p.read_bytes() for p in TESTS.glob("reports/*.txt")]
    corpus = Path(tempfile.mkdtemp())
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    options = [f"-artifact_prefix={corpus}/", "-timeout=10", *sys.argv[2:]]
    atheris.Setup([sys.argv[0], str(corpus), *options], binary if is_binary else report)
    atheris.Fuzz()
