"""A file is compiled once for all the builds in which its real inputs are the same."""

import re
import shutil
from pathlib import Path

import pytest

from helpers.checkouts import tagged_repository
from helpers.projects import KERNEL, NVCC, tiny_project

SCRIPT = f"""
folders() {{ python -c "import sysconfig as s; print('-I' + s.get_path('include'), '-I' + s.get_path('purelib'))"; }}
out=build/$(python -c "import sys; print(sys.implementation.cache_tag)")
mkdir -p $out
"$ARCHBUILD_CCACHE" --zero-stats
for file in kernel module; do
    "$ARCHBUILD_LAUNCHER" {NVCC} -arch=native $(folders) $(cat flags) -c $file.cu -o $out/$file.o 2>&1 | sed "s/^/$file: /"
done
nvcc -arch=native -shared $out/*.o -o tiny/libkernel.so
python -c "import ctypes, sys; assert ctypes.CDLL('tiny/libkernel.so').version() == sys.hexversion"
"$ARCHBUILD_CCACHE" --print-stats | grep ^direct_cache_hit
"""
FILES = {
    "kernel.cu": "#include <pybind11/include/pybind11/detail/pybind11_namespace_macros.h>\n"
    + KERNEL % "first",
    "module.cu": '#include <patchlevel.h>\nextern "C" int version() { return PY_VERSION_HEX; }\n',
    "flags": "",
}


@pytest.fixture
def build(archbuild, tmp_path):
    """Gives the number of files that came whole from the cache, and the steps that kernel.cu reused."""
    shutil.rmtree(archbuild.cache / "compiler/shared", ignore_errors=True)

    def build(*options, flags=""):
        files = FILES | {"flags": flags}
        project = tiny_project(tmp_path / "p", SCRIPT, files, "shared", ["pybind11==3.0.1"])
        (wheel,) = archbuild("build", project, *options)["wheels"]
        (log,) = Path(wheel["path"]).parent.glob(f"*.{wheel['key']}.log")
        said = log.read_text()
        steps = re.findall(r"kernel: archbuild: going on from an earlier run of (\S+)", said)
        return int(re.findall(r"direct_cache_hit\s+(\d+)", said)[0]), steps

    return build


def test_another_python_compiles_only_the_files_that_read_its_headers(build):
    assert build("--arch", "7.5", "--python", "3.11") == (0, [])
    assert build("--arch", "7.5", "--python", "3.8") == (1, [])


def test_another_build_folder_shares_an_object_unless_the_object_names_it(archbuild, tmp_path):
    # As CMake does under setuptools, whose build folder is named after the Python.
    script = f"""
    source=$PWD/kernel.cu
    compile() {{ "$ARCHBUILD_LAUNCHER" {NVCC} -gencode arch=compute_75,code=sm_75 "$@"; }}
    for flag in -O2 -lineinfo -Xcompiler=-g; do
        mkdir first$flag second$flag
        (cd first$flag; compile $flag -c $source -o warm.o)
        "$ARCHBUILD_CCACHE" --zero-stats
        (cd second$flag; compile $flag -c $source -o warm.o)
        echo "$flag $("$ARCHBUILD_CCACHE" --print-stats | grep ^direct_cache_hit)"
    done
    (cd second-O2; CCACHE_DISABLE=1 compile -O2 -c $source -o cold.o)
    cmp second-O2/warm.o second-O2/cold.o
    nvcc -arch=native -shared second-O2/warm.o -o tiny/libkernel.so
    """
    shutil.rmtree(archbuild.cache / "compiler/folders", ignore_errors=True)
    project = tiny_project(tmp_path / "p", script, {"kernel.cu": KERNEL % "first"}, "folders")
    (wheel,) = archbuild("build", project, "--arch", "7.5")["wheels"]
    (log,) = Path(wheel["path"]).parent.glob(f"*.{wheel['key']}.log")
    hits = dict(re.findall(r"(?m)^(-\S+) direct_cache_hit\s+(\d+)", log.read_text()))
    assert hits == {"-O2": "1", "-lineinfo": "0", "-Xcompiler=-g": "0"}


@pytest.mark.parametrize("cuda", ["12.1", "13.0"])
def test_another_arch_or_an_idle_flag_reuses_the_steps_that_it_does_not_change(build, cuda):
    assert build("--cuda", cuda, "--arch", "7.5")[1] == []
    assert build("--cuda", cuda, "--arch", "7.5;8.6")[1] == ["cicc", "ptxas"]
    every_step = ["cudafe++", "cicc", "ptxas"]
    assert build("--cuda", cuda, "--arch", "7.5", flags="-DUNUSED")[1] == every_step
    assert build("--cuda", cuda, "--arch", "7.5", flags="-Xptxas=-O0")[1] == every_step[:2]


def test_git_in_the_toolchain_changes_no_key(build, tmp_path):
    assert build("--arch", "7.5") == (0, [])
    tagged_repository(tmp_path / "p")
    assert build("--arch", "7.5") == (2, [])


@pytest.mark.parametrize("debugging", ["", "-g -G"])
def test_a_forced_header_is_idle_only_if_it_changes_no_code(archbuild, tmp_path, debugging):
    script = f"""
    compile() {{ "$ARCHBUILD_LAUNCHER" {NVCC} -arch=native {debugging} -c private.cu "$@"; }}
    compile -o plain.o
    for header in idle macro code; do
        compile -include $header.h -o warm.o 2>&1 | sed "s/^/$header: /"
        ARCHBUILD_CCACHE= compile -include $header.h -o cold.o
        cmp warm.o cold.o
    done
    nvcc -arch=native -shared warm.o -o tiny/libkernel.so
    """
    files = {
        # With no public symbol, its private ones are named after its preprocessed text.
        "private.cu": "#ifndef N\n#define N 1\n#endif\n"
        "namespace { __global__ void hidden(int* x) { *x = N; } }\n"
        "__attribute__((used)) static void launch() { hidden<<<1, 1>>>(nullptr); }\n",
        "idle.h": "#pragma once\n// A remark.\n#define UNUSED 2\n",
        "macro.h": "#define N 2\n",
        "code.h": "__global__ void forced(int* x) { *x = 3; }\n",
    }
    shutil.rmtree(archbuild.cache / "compiler/forced", ignore_errors=True)
    project = tiny_project(tmp_path / "p", script, files, "forced")
    (wheel,) = archbuild("build", project, "--arch", "7.5")["wheels"]
    (log,) = Path(wheel["path"]).parent.glob(f"*.{wheel['key']}.log")
    reused = re.findall(r"(\w+): archbuild: going on from an earlier run of (\S+)", log.read_text())
    assert reused == [("idle", step) for step in ("cudafe++", "cicc", "ptxas")]
