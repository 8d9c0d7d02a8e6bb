"""inspect and doctor on the wheels that users really have. These download several GB."""

import re
import shlex
import shutil
import subprocess
from collections import Counter

import pytest
from uv import find_uv_bin

from archbuild.inspect.binary import read_binary
from archbuild.inspect.window import Window
from archbuild.locations import default_cache
from helpers.commands import Archbuild, cuobjdump, new_venv, run


@pytest.fixture
def install(tmp_path):
    python = new_venv(tmp_path / "venv", with_pip=False)
    yield lambda *wanted: run(find_uv_bin(), "pip", "install", "-p", python, "--no-deps", *wanted)
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture
def archbuild(tmp_path):
    return Archbuild(tmp_path / "wheelhouse", default_cache())


@pytest.mark.parametrize(
    "wheel",
    ["vllm==0.3.0", "vllm==0.4.1", "vllm==0.35.0", "torch==2.2.1", "autoawq-kernels==0.0.9"],
)
def test_inspect_agrees_with_cuobjdump(archbuild, install, tmp_path, wheel):
    install(wheel)
    found = {each["path"]: each for each in archbuild("inspect", tmp_path / "venv")["binaries"]}
    assert found
    # 12.9 misses the "a" of CUDA 13's cubins, and 13 rejects some of CUDA 12's files.
    program = cuobjdump(archbuild.cache, "13.0" if wheel == "vllm==0.35.0" else "12.9")
    for library in tmp_path.glob("venv/lib/**/*.so"):
        command = [program, "-all", "--list-elf", "--list-ptx", library]
        listing = subprocess.run(command, capture_output=True, text=True).stdout
        # cuobjdump prints sm_100f as sm_100.
        theirs = Counter(re.findall(r"\.sm_(\d+a?)f?\.(cubin|ptx)\b", listing))
        binary = read_binary(Window.of(library), library.name)
        ours = Counter(
            (code.arch.compact.rstrip("f"), "cubin" if code.kind == "sass" else "ptx")
            for fatbin in binary.fatbins
            for code in fatbin.code
        )
        assert ours == theirs, library
        assert (str(library) in found) == any(each.has_kernels for each in binary.fatbins)


def test_doctor_blames_the_official_vllm_on_a_p100(archbuild, install, tmp_path):
    # Without dependencies: vllm-nccl-cu12 downloads from GitHub while it installs.
    install("vllm==0.4.1", "torch==2.2.1", "xformers==0.0.25", "triton==2.2.0")
    found = archbuild("doctor", "--python", tmp_path / "venv", "--arch", "6.0", status=1)
    assert (found["cause"], found["culprit"], found["also"]) == ("missing-arch", "vllm", [])
    (build,) = archbuild("plan", *shlex.split(found["fixes"][-1]["command"])[2:])["builds"]
    assert (build["version"], build["archs"], build["torch"]) == ("0.4.1", ["6.0"], "2.2.1")


def test_the_official_newest_vllm_is_sound_on_a_t4(archbuild, install, tmp_path):
    install("vllm==0.35.0", "torch==2.14.0")
    found = archbuild("doctor", "--python", tmp_path / "venv", "--arch", "7.5", "--driver", "580")
    assert found["cause"] == "none" and any("fa3" in note for note in found["notes"])
