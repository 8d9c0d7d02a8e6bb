import os
import re
import zipfile

import pytest

from archbuild.toolchain.requirements import site_packages
from helpers.commands import new_venv, record_of, run
from helpers.planning import write_files
from helpers.projects import KERNEL, tiny_project

pytestmark = pytest.mark.long

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extension = CUDAExtension("across", ["module.cpp", "kernel.cu"])
setup(name="across", version="1", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""
MODULE = """
#include <c10/core/Device.h>
#include <c10/util/StringUtil.h>
#include <pybind11/pybind11.h>

PYBIND11_MODULE(across, m) {
  m.def("device", [](std::string name) { return c10::str(c10::Device(name), " ", 1.5); });
  m.def("basename", [](std::string path) { return c10::detail::StripBasename(path); });
}
"""
USE = """
import torch, across
assert across.device("cuda:3") == "cuda:3 1.5"
assert [across.basename(path) for path in ("a/b", "a/", "a/", "")] == ["b", "", "", ""]
try:
    across.device("")
except RuntimeError as error:
    print(str(error).splitlines()[0])
"""


def test_strings_streams_and_exceptions_cross_between_an_extension_and_torch(archbuild, tmp_path):
    """torch 2.1 has the old string ABI, the hard case for an extension's own libstdc++."""
    pyproject = 'build-system.requires = ["setuptools", "wheel", "torch==2.1.2"]'
    files = {"setup.py": SETUP, "module.cpp": MODULE, "kernel.cu": KERNEL % "first"}
    project = write_files(tmp_path / "project", files | {"pyproject.toml": pyproject})
    built = archbuild("build", project, "--arch", "7.0", "--runner", "host")
    (wheel,) = built["wheels"]
    assert built["install"].endswith(f"across=={wheel['version']} torch==2.1.2")
    assert "+cu121.torch2.1.sm70." in wheel["version"]
    assert record_of(wheel)["verification"]["libraries"]["libc10.so"] == "torch"

    zipfile.ZipFile(wheel["path"]).extractall(tmp_path / "site")
    environment = next(
        folder
        for folder in archbuild.cache.glob("environments/*/")
        if (folder / "bin/python").exists() and (site_packages(folder) / "torch/lib").exists()
        if site_packages(folder).parent.name == f"python{wheel['python']}"
    )
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert run(environment / "bin/python", "-c", USE, env=env) == "Device string must not be empty"


def stand_in_index(folder):
    """An index like PyTorch's own, whose torch is only a version file."""
    name, info = "torch-2.5.1+cu121-py3-none-any.whl", "torch-2.5.1+cu121.dist-info"
    write_files(folder, {"torch/index.html": f'<a href="{name}">{name}</a>'})
    with zipfile.ZipFile(folder / "torch" / name, "w") as wheel:
        wheel.writestr("torch/version.py", "__version__ = '2.5.1+cu121'\ncuda = '12.1'\n")
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 2.5.1+cu121\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    return folder.as_uri()


def test_another_flavour_comes_from_the_torch_index(archbuild, tmp_path):
    """This flavour has the CUDA of torch 2.1.2, whose libraries the other tests download."""
    project = tiny_project(tmp_path / "project", files={"setup.py": "import torch"})
    options = (project, "--arch", "6.1", "--torch", "2.5.1+cu121", "--torch-index")

    index = stand_in_index(tmp_path / "index")
    command = archbuild("build", *options, index, "--refresh")["install"]
    assert command.startswith(f"pip install --extra-index-url {index} --find-links ")
    assert command.endswith(" torch==2.5.1+cu121")


def test_the_awq_recipe_goes_from_source_to_an_installed_wheel(archbuild, tmp_path):
    python = new_venv(tmp_path / "venv", with_pip=False)
    env = os.environ | {"UV_CACHE_DIR": str(archbuild.cache / "uv")}
    options = ("--arch", "7.5", "--torch", "2.1.2", "--python", python)
    archbuild("install", "awq", *options, env=env)
    script = "import torch, awq_inference_engine as awq; print(awq.gemm_forward_cuda.__doc__)"
    arguments = re.findall(r"(\w+): ", run(python, "-c", script))
    assert arguments == ["in_feats", "kernel", "scaling_factors", "zeros", "split_k_iters"]


WITH_HABITS = """
import os, torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

assert torch.cuda.is_available() and torch.cuda.device_count() == 1
assert torch.cuda.get_device_capability() == (7, 0)
assert torch.cuda.get_device_properties(0).name == "Tesla V100-SXM2-16GB"
flags = {"cxx": [], "nvcc": ["-std=c++14", "-gencode", "arch=compute_90,code=sm_90"]}
extension = CUDAExtension("habits", ["kernel.cu"], extra_compile_args=flags)
if "".join(["ONLY_", "CPU"]) in os.environ:
    extension = CppExtension("habits", ["missing.cpp"])
builder = BuildExtension.with_options(use_ninja=False)
setup(name="habits", version="1", ext_modules=[extension], cmdclass={"build_ext": builder})
"""


def test_an_extension_sees_its_gpu_and_is_stopped_at_once_without_its_kernels(archbuild, tmp_path):
    pyproject = 'build-system.requires = ["setuptools", "wheel", "torch==2.1.2"]'
    kernel = "#include <c10/util/C++17.h>\n" + KERNEL % "first"
    files = {"setup.py": WITH_HABITS, "kernel.cu": kernel, "pyproject.toml": pyproject}
    request = (write_files(tmp_path / "project", files), "--arch", "7.0", "--runner", "host")
    (wheel,) = archbuild("build", *request)["wheels"]
    assert record_of(wheel)["verification"]["binaries"][0]["sass"] == ["7.0"]
    error = archbuild.fails(*request, "--env", "ONLY_CPU=1")
    assert "None of the project's extensions has a CUDA source" in error["message"]


WITHOUT_NINJA = """
import os, threading, zipfile
from setuptools import setup
from distutils.ccompiler import CCompiler
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

both_started, spawn = threading.Barrier(2, timeout=30), CCompiler.spawn

def spawn_together(compiler, command):
    if "-c" in command:
        assert open(os.environ["ARCHBUILD_JOURNAL"]).read().count('"planned"') == 2
        both_started.wait()
    spawn(compiler, command)

CCompiler.spawn = spawn_together
extension = CUDAExtension("serial", ["host.cpp", "kernel.cu"])
unpacked = CUDAExtension("unpacked", ["unpacked.cu"])
builder = BuildExtension.with_options(use_ninja=False)
modules = [extension, unpacked]
made = setup(name="serial", version="1", ext_modules=modules, cmdclass={"build_ext": builder})
for _, _, wheel in made.dist_files:
    assert all(each.compress_type == zipfile.ZIP_STORED for each in zipfile.ZipFile(wheel).filelist)
"""


def test_without_ninja_the_files_compile_side_by_side_behind_the_launcher(archbuild, tmp_path):
    pyproject = 'build-system.requires = ["setuptools", "wheel", "torch==2.1.2"]'
    files = {"setup.py": WITHOUT_NINJA, "kernel.cu": KERNEL % "first", "pyproject.toml": pyproject}
    # It is also an sdist that lacks the header of its second extension.
    files |= {"PKG-INFO": "Name: serial\nVersion: 1\n", "unpacked.cu": '#include "unpacked.cuh"'}
    project = write_files(tmp_path / "project", files | {"host.cpp": "#error mistyped\n"})
    request = (project, "--arch", "7.0", "--jobs", "2", "--no-compiler-cache")
    assert "mistyped" in archbuild.fails(*request)["message"]
    write_files(project, {"host.cpp": "int answer() { return 42; }\n"})
    (wheel,) = archbuild("build", *request)["wheels"]
    assert set(record_of(wheel)["file_seconds"]) == {"src/host.cpp", "src/kernel.cu"}
    assert "The wheel will lack unpacked" in archbuild.stderr
