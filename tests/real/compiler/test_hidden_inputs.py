"""Inputs that ccache alone doesn't see must still reach the object."""

import shutil

import pytest

from helpers.projects import ASKED_ARCH, NVCC, tiny_project

SOURCE = """#include <config.h>
#include <vendored.h>
#if __has_include("optional.h")
#define OPTIONAL 1
#else
#define OPTIONAL 0
#endif
#ifndef APPENDED
#define APPENDED 0
#endif
extern "C" int number() { return CONFIG + VENDORED + OPTIONAL + APPENDED + FROM_FILE; }
"""
EMBEDDING_HEADER = r"""asm(".section .rodata\nblob: .incbin \"blob\"\n.previous");
extern "C" __attribute__((visibility("hidden"))) const char blob[];
#define CONFIG (1000 + blob[0])
"""
# Each step changes one input of the same command line. Its name, its shell code, and the result.
STEPS = [
    ("cold", "", 1110),
    ("unchanged", "touch unrelated.h", 1110),
    ("shadowed", "echo '#define CONFIG 2000' > first/config.h", 2110),
    ("unshadowed", "rm first/config.h", 1110),
    ("system-header", "echo '#define VENDORED 200' > vendor/vendored.h", 1210),
    ("tested-header", "touch optional.h", 1211),
    ("options-file", "echo -DFROM_FILE=20 > flags.txt", 1221),
]


@pytest.mark.parametrize(
    ("compile_file", "more_steps"),
    [
        (
            "g++ -fPIC @flags.txt -c number.cpp",
            [
                ("embedded", "cp embed.h first/config.h; printf 1 > blob", 1270),
                ("embedded-again", "printf 2 > blob", 1271),
            ],
        ),
        (
            f"{NVCC} {ASKED_ARCH} --options-file flags.txt -c number.cu",
            [("variable", "export NVCC_PREPEND_FLAGS=-DAPPENDED=5", 1226)],
        ),
    ],
    ids=["g++", "nvcc"],
)
def test_the_compiler_cache_gives_what_a_cold_compile_gives(
    compile_file, more_steps, archbuild, tmp_path
):
    steps = STEPS + more_steps
    script = f"""
        mkdir first
        show() {{
            "$ARCHBUILD_CCACHE" --zero-stats > /dev/null
            "$ARCHBUILD_LAUNCHER" {compile_file} -Ifirst -Isecond -isystem vendor -MMD -o number.o
            g++ -shared number.o -o number.so $LINK
            number=$(python -c "import ctypes; print(ctypes.CDLL('./number.so').number())")
            echo "step $1 $number $("$ARCHBUILD_CCACHE" --print-stats | grep ^direct_cache_miss)"
        }}
        LINK="-lcudart_static -ldl -lrt -lpthread"
        {"".join(f"{change or ':'}; show {name}; " for name, change, _ in steps)}
        {NVCC} {ASKED_ARCH} -shared kernel.cu -o tiny/libkernel.so
    """
    files = {
        "number.cpp": SOURCE,
        "number.cu": SOURCE,
        "second/config.h": "#define CONFIG 1000",
        "vendor/vendored.h": "#define VENDORED 100",
        "embed.h": EMBEDDING_HEADER,
        "flags.txt": "-DFROM_FILE=10",
    }
    shutil.rmtree(archbuild.cache / "compiler/hidden-inputs", ignore_errors=True)
    project = tiny_project(tmp_path / "p", script, files, name="hidden-inputs")
    archbuild("build", project, "--arch", "7.5")
    (log,) = archbuild.wheelhouse.glob("*/*.log")
    shown = [line.split() for line in log.read_text().splitlines() if line.startswith("step ")]
    assert [(words[1], int(words[2])) for words in shown] == [(n, r) for n, _, r in steps]
    misses = {words[1]: words[-1] for words in shown}
    assert (misses["cold"], misses["unchanged"]) == ("1", "0")
