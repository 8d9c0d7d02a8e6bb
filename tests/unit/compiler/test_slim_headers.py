import re

import pytest

from archbuild.sandbox.guest.compiler.reading import Reading
from archbuild.sandbox.guest.compiler.slim_headers import tiers
from helpers.mini_torch import FACTORIES, HEADERS
from helpers.planning import write_files


@pytest.fixture
def tiers_for(tmp_path):
    """Return the tiers for a file that includes all of a miniature torch."""
    write_files(tmp_path, HEADERS)
    return lambda code: list(tiers(tmp_path, code, [str(tmp_path / name) for name in HEADERS]))


def includes(header):
    return set(re.findall(r"#include <(.+)>", header))


@pytest.mark.parametrize(
    ("code", "operators"),
    [
        ("at::cumsum(x, 0); relu (x);", {"cumsum", "relu"}),
        ("relu_(x); cumsum_out(y, x); zeros_symint(n);", {"cumsum", "relu", "zeros"}),
        ("auto f = &at::relu;", {"relu"}),
        ("x.cumsum(0); p->relu(); std::empty(v);", set()),
        ('puts("relu(x) and \\" cumsum(x)");', set()),
        ("char quote = '\"'; relu(x); char other = '\"';", {"relu"}),
    ],
)
def test_only_the_operators_that_a_file_names_are_included(tiers_for, code, operators):
    assert set(re.findall(r"ATen/ops/(\w+)", tiers_for(code)[0]["ATen/ATen.h"])) == operators


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("", set()),
        ("torch::RegisterOperators();", {"jit/custom_operator.h"}),
        ("torch::jit::load(f);", {"jit/custom_operator.h", "jit/pickle.h"}),
    ],
)
def test_script_h_keeps_the_parts_that_a_file_names_and_takes_the_slim_types(
    tiers_for, code, parts
):
    assert includes(tiers_for(code)[0]["torch/script.h"]) == {"torch/types.h", *parts}


def test_before_all_operators_comes_a_tier_with_the_rest_of_aten(tiers_for):
    lean, rest = (includes(tier["ATen/ATen.h"]) for tier in tiers_for("relu(x);")[1:3])
    assert rest == lean | {"ATen/Context.h"} and "ATen/ops/relu.h" in rest


def test_a_part_of_aten_is_included_if_the_file_names_it(tiers_for):
    named, plain = (includes(tiers_for(code)[0]["ATen/ATen.h"]) for code in ("GRAIN_SIZE;", ""))
    assert named - plain == {"ATen/TensorIterator.h"}


def test_a_factory_in_use_keeps_its_text_and_the_others_go(tiers_for):
    factories = tiers_for("torch::zeros(2).requires_grad_();")[0][FACTORIES]
    assert "make_variable(at::zeros(n), false)" in factories and "empty" not in factories


@pytest.mark.parametrize(
    ("code", "keeps_autograd"),
    [
        ("torch::empty(2);", False),
        ("torch::empty(2, requires_grad());", True),
        # Its tensor shares memory that something else holds.
        ("torch::empty(2); torch::from_blob(p);", True),
    ],
)
def test_autograd_goes_only_where_factories_give_new_tensors(tiers_for, code, keeps_autograd):
    factories = tiers_for(code)[0][FACTORIES]
    assert ("torch/csrc/autograd/variable.h" in includes(factories)) == keeps_autograd
    assert ("autograd::make_variable" in factories) == keeps_autograd


@pytest.mark.parametrize(
    ("code", "header", "needed"),
    [
        ("torch::cuda::synchronize();", "torch/all.h", "torch/cuda.h"),
        ("using namespace torch;", "torch/all.h", "torch/cuda.h"),
        ("pybind11::module_ m;", "torch/python.h", "torch/csrc/utils/pybind.h"),
        ("PyObject* object;", "torch/python.h", "torch/csrc/utils/pybind.h"),
        ("void init(torch::Library& m);", "torch/types.h", "torch/library.h"),
        ("torch::empty(2);", "torch/types.h", FACTORIES),
    ],
)
def test_a_header_stays_only_for_code_that_uses_it(tiers_for, code, header, needed):
    assert needed in includes(tiers_for(code)[0][header])
    assert needed not in includes(tiers_for("int x;")[0][header])


@pytest.mark.parametrize("code", ["at::TensorList all;", "std::vector< torch::Tensor > all;"])
def test_the_overload_for_lists_stays_for_code_with_lists(tiers_for, code):
    assert not any("ATen/DeviceGuard.h" in tier for tier in tiers_for(code))
    guard = tiers_for("int x;")[0]["ATen/DeviceGuard.h"]
    assert "ListRef" not in guard and "device_of(at::Tensor" in guard


def test_each_tier_replaces_fewer_headers_than_the_one_before(tiers_for):
    first, second, third, last = map(set, tiers_for("torch::empty(2);"))
    assert first > second > third > last and "ATen/ATen.h" not in last


def test_a_file_without_torchs_umbrella_headers_is_left_alone(tmp_path):
    assert not list(tiers(tmp_path, "at::relu(x);", [str(tmp_path / "ATen/ops/relu.h")]))


@pytest.mark.parametrize(
    ("source", "left_out", "is_same"),
    [
        ("", "struct Unused {};\n#define UNUSED 1\n", True),
        ("", "__attribute__((global)) void empty_kernel() {}\n", False),
        ("", '# 1 "/cub/util_device.cuh"\n__attribute__((global)) void Empty() {}\n', False),
        ("", '# 1 "/cub/device/sort.cuh"\n__attribute__((global)) void Sort() {}\n', True),
        ("#if A && \\\n  defined(TESTED)\n#endif\n", "#define TESTED\n", False),
        ("#if 0\n  # elif TESTED\n#endif\n", "#define TESTED 1\n", False),
        ("pybind11::module_ m;", "template <> struct type_caster<at::Device> {};\n", False),
        ("int x;", "template <> struct type_caster<at::Device> {};\n", True),
    ],
)
def test_headers_may_not_lose_what_would_go_unnoticed(tmp_path, source, left_out, is_same):
    files = [str(write_files(tmp_path, {"a.cu": source}) / "a.cu")]
    slim, full = (Reading(source, files, files, f'# 0 "a.cu"\n{text}') for text in ("", left_out))
    assert slim.means_the_same_as(full) == is_same


def test_headers_may_not_change_the_files_own_code():
    assert not Reading("int a = 1;", [], [], "").means_the_same_as(
        Reading("int a = 2;", [], [], "")
    )


@pytest.mark.parametrize(
    ("code", "keeps_thrust"),
    [
        ('printf("%d", x);', True),
        ('__assert_fail("x", "a.cu", 1, f);', True),
        ("__attribute__((device)) int table[4];", True),
        ("__attribute__((device)) int twice(int x) { return 2 * x; }", False),
        ("__attribute__((device)) Pair& operator+=(Pair other);", False),
        ("__attribute__((device)) float operator[](int at);", False),
    ],
)
def test_thrust_stays_where_its_globals_would_move_a_kernels_own(tmp_path, code, keeps_thrust):
    headers = ("c10/util/complex.h", "thrust/complex.h", "cuda/std/__cccl/dialect.h")
    write_files(tmp_path, dict.fromkeys(headers, ""))
    files = [str(tmp_path / name) for name in headers]
    assert (not list(tiers(tmp_path, code, files))) == keeps_thrust


@pytest.mark.parametrize("spelling", ["<cub/{}.cuh>", '"{}.cuh"'])
@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("cub::BlockReduce<float, 32> reduce;", ["block/block_reduce"]),
        ("using namespace cub; DeviceRadixSort::SortKeys();", ["device/device_radix_sort"]),
        ('puts("WarpScan");', []),
    ],
)
def test_cub_keeps_the_algorithms_that_a_file_names(tmp_path, spelling, code, kept):
    parts = ["util_type", "block/block_reduce", "warp/warp_scan", "device/device_radix_sort"]
    umbrella = "".join(f"#include {spelling.format(part)}\n" for part in parts)
    write_files(tmp_path, {"cub/cub.cuh": umbrella})
    (headers,) = tiers(tmp_path, code, [str(tmp_path / "cub/cub.cuh")])
    assert includes(headers["cub/cub.cuh"]) == {f"cub/{part}.cuh" for part in ["util_type", *kept]}
