"""Slim headers must never change what is built. These tests compile against the real torch."""

import json
import shutil
from pathlib import Path

import pytest

from helpers.commands import run
from helpers.planning import write_files
from helpers.wheels import kernels_and_functions

pytestmark = pytest.mark.long

# After the build, it puts the compilers' own lists of the headers that they read into the wheel.
SETUP = """
import json, os, subprocess
from pathlib import Path
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

class Build(BuildExtension):
    def run(self):
        super().run()
        lists = subprocess.check_output(["ninja", "-C", self.build_temp, "-t", "deps"], text=True)
        lists = [*lists.split("\\n\\n"), *map(Path.read_text, Path(self.build_temp).glob("*.d"))]
        read = {Path(text.partition(":")[0].strip()).stem: text for text in lists}
        Path(self.build_lib, "read.json").write_text(json.dumps(read))

# With "arch" in a flag, torch itself leaves out the target.
flags = {"nvcc": ["-I" + os.getcwd()], "cxx": []}
sources = sorted(name for name in os.listdir() if name.endswith((".cu", ".cpp")))
extension = CUDAExtension("slim", sources, extra_compile_args=flags)
setup(name="slim", version="1", ext_modules=[extension], cmdclass={"build_ext": Build})
"""
USUAL = {
    # The same requirements as the awq recipe's, so that one environment serves both.
    "pyproject.toml": 'build-system.requires = ["setuptools", "wheel", "torch==2.1.2"]',
    "setup.py": SETUP,
    "usual.cu": """#include <torch/extension.h>
        template <class T> __global__ void twice(T* x) { x[threadIdx.x] *= 2; }
        torch::Tensor usual(torch::Tensor x) {
            auto y = torch::zeros_like(x, x.options().dtype(torch::kFloat32));
            AT_DISPATCH_FLOATING_TYPES(y.scalar_type(), "twice", [&] { twice<<<1, 32>>>(y.data_ptr<scalar_t>()); });
            return at::cumsum(y - x, 0);
        }
        torch::Tensor made(torch::TensorOptions options) { return torch::ones({2}, options); }
    """,
    "sums.cu": """#include <cub/cub.cuh>
        extern "C" __global__ void block_sum(float* x) { *x = cub::BlockReduce<float, 64>().Sum(x[threadIdx.x]); }
        void device_sum(void* room, size_t size, float* x) { cub::DeviceReduce::Sum(room, size, x, x, 9); }
    """,
}
MODULE = """#include <torch/extension.h>
    torch::Tensor made(torch::TensorOptions options);
    PYBIND11_MODULE(slim, m) {
        m.def("made", [](bool tracked, torch::Device device) {
            return made(torch::TensorOptions(device).requires_grad(tracked));
        });
    }
"""
# It needs the third tier for the context.
SCRIPT = """#include <torch/script.h>
    static torch::Tensor squared(torch::Tensor x) { return at::globalContext().deterministicAlgorithms() ? x : x * x; }
    static auto registry = torch::RegisterOperators().op("slim::squared", &squared);
"""
EMPTY_MODULE = """#include <Python.h>
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "slim"};
    PyMODINIT_FUNC PyInit_slim() { return PyModule_Create(&definition); }
"""
# This header compiles in seconds, and its slim copy leaves out Thrust.
HEADER = "#include <c10/util/complex.h>\n"
WITHOUT_THRUST = {"lean.cu": HEADER}
WITH_THRUST = {
    # It would compile with slim headers, but to other code.
    "macro.cu": f"""{HEADER}
        #ifdef THRUST_VERSION
        extern "C" __global__ void with_macro(float* x) {{ *x = 1; }}
        #else
        extern "C" __global__ void without_macro(float* x) {{ *x = 2; }}
        #endif
    """,
    # The same, in the pass that nvcc's preprocessor doesn't show.
    "host.cu": f"""{HEADER}
        #if !defined(__CUDA_ARCH__) && defined(THRUST_VERSION)
        extern "C" int only_with_macro() {{ return 1; }}
        #endif
    """,
    # It fails to compile with slim headers.
    "using.cu": f"""{HEADER}
        using namespace thrust;
        extern "C" int with_namespace() {{ return 1; }}
    """,
}
USE = """
import torch, slim
tracked = slim.made(True, torch.device("cpu"))
(tracked * 3).sum().backward()
assert torch.ops.slim.squared(torch.tensor(3)) == 9
print(slim.made(False, torch.device("cpu")).requires_grad, tracked.grad.tolist())
"""


def torch_python(cache):
    """Return a Python that runs outside a sandbox, and the packages that the build had."""
    site = next(cache.glob("environments/*/lib/*/site-packages/torch-2.1.2.dist-info")).parent
    return next(cache.glob(f"pythons/*/bin/{site.parent.name}")), site


def files_that_read(header, folder):
    lists = json.loads((folder / "read.json").read_text())
    return {name for name, text in lists.items() if f"/{header}" in text}


def test_slim_and_plain_builds_give_the_same_kernels_and_functions(archbuild, tmp_path):
    def build(name, files, *options):
        project = write_files(tmp_path / "projects" / name, files)
        (wheel,) = archbuild("build", project, "--arch", "7.5", *options)["wheels"]
        return kernels_and_functions(wheel, tmp_path / name)

    shutil.rmtree(archbuild.cache / "compiler/slim", ignore_errors=True)
    files = USUAL | WITHOUT_THRUST | WITH_THRUST | {"module.cpp": MODULE, "script.cpp": SCRIPT}
    kernels, functions = build("slim", files)
    slim = tmp_path / "slim"
    assert files_that_read("ATen/ops/cumsum.h", slim) == {"usual"}
    assert files_that_read("c10/util/complex.h", slim) >= {"lean", "module"}
    assert files_that_read("thrust/complex.h", slim) == {Path(name).stem for name in WITH_THRUST}
    assert not files_that_read("ATen/Functions.h", slim)
    assert not files_that_read("autograd/variable.h", slim) - {"module", "script"}
    assert not files_that_read("serialization/pickle.h", slim)
    assert not files_that_read("device/device_radix_sort.cuh", slim)
    python, site = torch_python(archbuild.cache)
    assert run(python, "-c", USE, env={"PYTHONPATH": f"{slim}:{site}"}) == "False [3.0, 3.0]"

    # Real headers take a minute a file, so only the files with kernels are compiled again.
    files = USUAL | {"module.cpp": EMPTY_MODULE}
    plain_kernels, plain_functions = build(
        "plain", files, "--no-slim-headers", "--no-compiler-cache"
    )
    assert files_that_read("ATen/Functions.h", tmp_path / "plain") == {"usual"}
    assert files_that_read("device/device_radix_sort.cuh", tmp_path / "plain") == {"sums"}
    for part in ("twiceIf", "twiceId", "block_sum", "DeviceReduceKernel"):
        assert any(part in name for name in plain_kernels)
    assert any("usual" in name for name in plain_functions)
    assert kernels == plain_kernels | {"with_macro": kernels["with_macro"]}
    of_the_other_files = {name for name in functions if "with_" in name}
    assert of_the_other_files >= {"only_with_macro", "with_namespace"}
    assert functions - of_the_other_files == plain_functions
