"""The gate's use of the verdict on each kernel. tests/real holds that verdict against nvcc."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archbuild.cuda.arch import Arch
from archbuild.cuda.typed_archs import parse_archs
from archbuild.gate.coverage import check_coverage
from archbuild.gate.findings import Findings
from archbuild.gate.kernels import check_kernels
from archbuild.inspect.binary import Binary, read_binary
from archbuild.inspect.fatbin import Code, Fatbin
from archbuild.inspect.hollow import judge_cubin, judge_ptx
from archbuild.inspect.window import Window
from archbuild.plan.model import Expectations
from helpers.binaries import elf, fatbin, library

REAL, HOLLOW = "st.global.u32 [%rd1], %r1;", "trap;"
PROBE = "_ZN3cub6detail11EmptyKernelIvEEvv"


def ptx(arch, **kernels):
    text = "".join(f".entry {name}()\n{{\n{body}\nret;\n}}\n" for name, body in kernels.items())
    return Code("ptx", Arch.parse(arch), Window.of(text.encode()))


def check(archs, *files, **expected):
    binaries = [Binary(f"{n}.so", (Fatbin(tuple(code)),)) for n, code in enumerate(files)]
    findings = Findings()
    check_kernels(binaries, parse_archs(archs), Expectations(**expected), findings)
    return findings


def test_a_wheel_is_refused_for_the_arch_where_all_is_hollow():
    code = [ptx("7.5", k=HOLLOW), ptx("8.0", k=REAL)]
    assert check("8.0;9.0", code) == check("8.0", code) and not check("8.0", code).faults
    (fault,) = check("7.5;8.0", code).faults
    assert "Every kernel in 0.so is hollow" in fault and "on 7.5" in fault


def test_the_record_names_each_hollow_kernel_and_the_note_stays_short():
    names = [f"_ZN2ns{len(f'k{n}')}k{n}I{kind}EEvv" for n in range(50) for kind in "fd"]
    findings = check("7.5", [ptx("7.5", real=REAL, **dict.fromkeys([*names, PROBE], HOLLOW))])
    assert not findings.faults and findings.hollow == {"0.so": {"7.5": tuple(sorted(names))}}
    (note,) = findings.notes
    assert "100 of the 101 kernels" in note and note.endswith("k4, k5 and 44 more.")


def test_copies_of_a_library_share_one_note_and_are_all_recorded():
    copy, other = [ptx("7.5", a=REAL, b=HOLLOW)], [ptx("7.5", c=REAL, b=HOLLOW)]
    findings = check("7.5", copy, copy, other)
    assert len(findings.notes) == 2 and list(findings.hollow) == ["0.so", "1.so", "2.so"]


def test_a_binary_that_must_cover_needs_a_real_kernel_of_its_own():
    files = [ptx("7.5", a=REAL)], [ptx("7.5", b=HOLLOW)]
    assert not check("7.5", *files).faults and "1.so" in check("7.5", *files).notes[0]
    assert "1.so" in check("7.5", *files, covers=["1.*"]).faults[0]


@pytest.mark.parametrize(
    ("pattern", "fault"), [("a", ""), ("?", "b is a stub"), ("c", "No kernel")]
)
def test_a_kernel_that_the_recipe_names_must_be_there_and_real(pattern, fault):
    faults = check("7.5", [ptx("7.5", a=REAL, b=HOLLOW)], kernels=[pattern]).faults
    assert [fault in each for each in faults] == ([True] if fault else [])


@pytest.mark.parametrize(
    ("exemption", "applies"),
    [
        ({"kernels": ["marlin*", "machete*"]}, True),
        ({"kernels": ["marlin*"]}, False),
        ({"kernels": ["ma*"], "holds": ">=8.0"}, True),
        ({"kernels": ["ma*"], "holds": ">=9.0"}, False),
    ],
)
def test_an_exemption_by_kernels_needs_every_kernel_of_the_fatbin_to_match(exemption, applies):
    sound = read_binary(Window.of(library(fatbin("sm_75"))), "a.so")
    newer = Fatbin((ptx("8.0", marlin_a=REAL, machete_b=REAL, **{PROBE: ""}),))
    binary = Binary("a.so", (*sound.fatbins, newer), sound.elf)
    expected = Expectations(exemptions=[{"binary": "a.so", "reason": "r", **exemption}])
    assert bool(check_coverage([binary], parse_archs("7.5"), expected).faults) != applies


@given(st.sampled_from([b"sm_61", b"sm_75"]), *[st.binary(max_size=96)] * 4)
def test_damaged_code_is_judged_without_a_crash(arch, code, symbols, strings, calls):
    tables = {".symtab": symbols, ".strtab": strings, ".nv.callgraph": calls}
    cubin = elf({".text.k": code, ".note.nv.tkinfo": b"-arch " + arch, **tables}, 190)
    assert judge_cubin(Window.of(cubin)).names <= {"k"}
    assert judge_ptx(b".entry k(){" + code).names >= {"k"}
