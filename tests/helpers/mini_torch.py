"""An include folder with the layout of torch's, and a few lines in each header."""

API = "torch/csrc/api/include"
FACTORIES = "torch/csrc/autograd/generated/variable_factories.h"


def _header(*includes, code=""):
    return "#pragma once\n" + "".join(f"#include <{name}>\n" for name in includes) + code


def _factory(name):
    return f"inline at::Tensor {name}(int n) {{\n  return autograd::make_variable(at::{name}(n), false);\n}}\n"


_OPERATORS = ("cumsum", "empty", "from_blob", "relu", "zeros")
_OPERATOR_HEADERS = [f"ATen/ops/{name}.h" for name in _OPERATORS]
_FACTORY_NAMES = ("empty", "from_blob", "zeros")
_DEVICE_OF = "inline int device_of({} tensors) {{\n  return 0;\n}}\n"

HEADERS = {
    "torch/extension.h": _header("torch/all.h", "torch/python.h"),
    "torch/script.h": _header(f"{API}/torch/types.h", "jit/pickle.h", "jit/custom_operator.h"),
    "jit/pickle.h": _header(),
    "jit/custom_operator.h": _header(),
    f"{API}/torch/all.h": _header("torch/cuda.h", "torch/nn.h", "torch/types.h", "torch/version.h"),
    f"{API}/torch/python.h": _header("torch/nn.h", "torch/csrc/utils/pybind.h"),
    f"{API}/torch/types.h": _header("ATen/ATen.h", FACTORIES, "torch/library.h"),
    f"{API}/torch/nn.h": _header(code="namespace torch { namespace nn { struct Linear {}; } }\n"),
    f"{API}/torch/cuda.h": _header(),
    f"{API}/torch/version.h": _header(),
    "torch/library.h": _header(code="#define TORCH_LIBRARY\n"),
    "torch/csrc/utils/pybind.h": _header(),
    "torch/csrc/autograd/variable.h": _header(
        code="namespace torch { namespace autograd { inline at::Tensor make_variable(at::Tensor t, bool) { return t; } } }\n"
    ),
    FACTORIES: _header(
        "ATen/core/Tensor.h",
        "torch/csrc/autograd/variable.h",
        *(f"ATen/ops/{name}.h" for name in _FACTORY_NAMES),
        code=f"namespace torch {{\n{''.join(map(_factory, _FACTORY_NAMES))}}}\n",
    ),
    "ATen/ATen.h": _header(
        "ATen/core/Tensor.h", "ATen/DeviceGuard.h", "ATen/Context.h", "ATen/Functions.h"
    ),
    "ATen/Functions.h": _header(*_OPERATOR_HEADERS),
    "ATen/Context.h": _header(),
    "ATen/TensorOperators.h": _header(),
    "ATen/core/Tensor.h": _header(
        code="namespace at { struct Tensor { void set_requires_grad(bool) {} }; }\n"
    ),
    "ATen/core/IListRef.h": _header(code="struct ITensorListRef {};\n"),
    "ATen/core/LegacyTypeDispatch.h": _header(),
    "ATen/Dispatch.h": _header(),
    "ATen/DeviceGuard.h": _header(
        "ATen/core/IListRef.h",
        code=_DEVICE_OF.format("at::Tensor") + _DEVICE_OF.format("ITensorListRef"),
    ),
    **{
        f"ATen/ops/{name}.h": _header(
            code=f"namespace at {{ inline Tensor {name}(int) {{ return {{}}; }} }}\n"
        )
        for name in _OPERATORS
    },
}
