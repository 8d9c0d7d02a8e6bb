import zipfile

import pytest

from archbuild.sources.unpack import unzip
from archbuild.wheel.libraries import linkage_faults, providers
from archbuild.wheel.tree import WheelTree
from helpers.commands import new_venv, record_of, run, run_printed
from helpers.projects import ASKED_ARCH, GOOD_BUILD, KERNEL, NVCC, PAST_THE_WRAPPER, tiny_project

USES_HELPER = KERNEL % "first" + 'extern "C" int helper(); int use() { return helper(); }\n'


@pytest.mark.parametrize(
    ("script", "files", "cause"),
    [
        pytest.param(
            f"{NVCC} -arch=sm_80 -c second.cu; {GOOD_BUILD} second.o",
            {"second.cu": KERNEL % "second"},
            "1 of the 2 fatbins in tiny/libkernel.so hold only SASS 8.0",
            id="one file for another arch",
        ),
        pytest.param(
            f"{NVCC} -shared kernel.cu -o tiny/libkernel.so",
            {},
            "SASS 5.2 and PTX 5.2",
            id="nvcc's default arch",
        ),
        pytest.param(
            f"{GOOD_BUILD}; {NVCC} -arch=sm_90a -lib kernel.cu -o tiny/libextra.a",
            {},
            "tiny/libextra.a holds SASS 9.0",
            id="a static library",
        ),
        pytest.param(
            f"{GOOD_BUILD}; nvcc -arch=sm_100f -cubin kernel.cu -o tiny/extra.cubin",
            {},
            "tiny/extra.cubin holds SASS 10.0f",
            id="a loose cubin",
        ),
        pytest.param(GOOD_BUILD, {"kernel.cu": "int host_only;"}, "no GPU code", id="no kernels"),
        pytest.param(
            GOOD_BUILD, {"kernel.cu": USES_HELPER}, "undefined symbol: helper", id="won't load"
        ),
        pytest.param(
            f"gcc -shared -fPIC helper.c -o libhelper.so; {GOOD_BUILD} -L. -lhelper",
            {"kernel.cu": USES_HELPER, "helper.c": "int helper(void) { return 1; }"},
            "needs libhelper.so",
            id="a library left behind",
        ),
    ],
)
def test_a_faulty_wheel_is_stopped_with_its_cause(archbuild, tmp_path, script, files, cause):
    project = tiny_project(tmp_path / "project", f"{PAST_THE_WRAPPER}; {script}", files)
    error = archbuild.fails(project, "--arch", "7.5")
    assert error["kind"] == "verification-failed" and cause in error["message"]


def test_a_binary_may_need_another_to_be_loaded_first(archbuild, tmp_path):
    at_start = "#include <cstdlib>\n__attribute__((constructor)) static void start() { %s; }\n"
    files = {
        "kernel.cu": KERNEL % "first" + at_start % 'if (!getenv("REGISTERED")) abort()',
        "registry.cu": KERNEL % "second" + at_start % 'setenv("REGISTERED", "1", 1)',
    }
    alone = tiny_project(tmp_path / "alone", GOOD_BUILD, files)
    assert "crashed with signal 6" in archbuild.fails(alone, "--arch", "7.5")["message"]

    script = f"{GOOD_BUILD}; {NVCC} {ASKED_ARCH} -shared registry.cu -o tiny/libregistry.so"
    built = archbuild("build", tiny_project(tmp_path / "both", script, files), "--arch", "7.5")
    loads = record_of(built["wheels"][0])["verification"]["loads"]
    assert loads == {"tiny/libkernel.so": "loaded", "tiny/libregistry.so": "loaded"}


def test_a_prebuilt_binary_is_stopped_though_it_has_the_arch(archbuild, tmp_path):
    script = f"{NVCC} {ASKED_ARCH} -c kernel.cu; ld -shared kernel.o -o tiny/libkernel.so"
    error = archbuild.fails(tiny_project(tmp_path / "project", script), "--arch", "7.5")
    assert "tiny/libkernel.so wasn't compiled here" in error["message"]


def test_a_library_that_needs_a_newer_glibc_breaks_the_tag(archbuild, tmp_path):
    project = tiny_project(tmp_path / "project", f"{GOOD_BUILD}; cp vendored.so tiny/")
    source = "#include <sys/random.h>\nint f(void* p) { return getrandom(p, 1, 0); }"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", project / "vendored.so", input=source)
    message = archbuild.fails(project, "--arch", "7.5")["message"]
    assert "tagged for glibc 2.17" in message and "GLIBC_2.25" in message


def test_an_rpath_outside_the_wheel_is_a_fault(tmp_path):
    link = ("gcc", "-shared", "-xc", "-", "-Wl,-rpath,$ORIGIN/lib:/build/lib:")
    run(*link, "-o", tmp_path / "a.so", input="int f;")
    tree = WheelTree(tmp_path)
    faults = list(linkage_faults(tree, providers(tree, [], "2.17")))
    assert len(faults) == 2 and "'/build/lib'" in faults[0] and "''" in faults[1]


def test_a_wheel_finds_all_its_libraries_away_from_the_build(archbuild, tmp_path):
    script = f"""
        mkdir tiny/deep; gcc -fopenmp -shared -fPIC helper.c -o tiny/deep/libhelper.so
        {GOOD_BUILD} -cudart shared -Ltiny/deep -lhelper -Xlinker -rpath=$PWD/tiny/deep
        strip tiny/libkernel.so
    """
    kernel = f"""#include <filesystem>
        {USES_HELPER}
        extern "C" int answer() {{
            int cuda; cudaRuntimeGetVersion(&cuda);
            try {{ std::filesystem::file_size("/none"); }} catch (std::exception&) {{ return cuda + use(); }}
            return 0;
        }}"""
    helper = "#include <omp.h>\nint helper(void) { return omp_get_num_threads(); }"
    project = tiny_project(tmp_path / "project", script, {"kernel.cu": kernel, "helper.c": helper})
    built = archbuild("build", project, "--arch", "7.5")

    libraries = record_of(built["wheels"][0])["verification"]["libraries"]
    assert libraries["libcudart.so.12"] == "nvidia-cuda-runtime-cu12"
    assert libraries["libhelper.so"] == "the wheel" and "libstdc++.so.6" not in libraries
    unzip(built["wheels"][0]["path"], tmp_path / "tree")
    rpath = WheelTree(tmp_path / "tree").host_binaries["tiny/libkernel.so"].linkage.rpath
    assert set(rpath) == {"$ORIGIN/deep", "$ORIGIN/../nvidia/cuda_runtime/lib"}
    assert any("libgomp" in name for name in zipfile.ZipFile(built["wheels"][0]["path"]).namelist())

    python = new_venv(tmp_path / "venv", with_pip=False)
    run_printed(built["install"], python, "uv")
    (library,) = tmp_path.glob("venv/lib/*/site-packages/tiny/libkernel.so")
    assert run(python, "-c", f"import ctypes; print(ctypes.CDLL('{library}').answer())") == "12091"


@pytest.mark.parametrize("cuda", ["12.1", "13.0"])
def test_compressed_fatbins_are_read(archbuild, tmp_path, cuda):
    """CUDA 12 packs them with LZ4, and CUDA 13 with zstd."""
    code = "-gencode arch=compute_75,code=[sm_75,compute_75] -gencode arch=compute_90a,code=sm_90a"
    script = f"{NVCC} {code} -Xfatbin=-compress-all -shared kernel.cu -o tiny/libkernel.so"
    project = tiny_project(tmp_path / "project", script)
    built = archbuild("build", project, "--arch", "7.5+PTX;9.0a", "--cuda", cuda)
    (binary,) = record_of(built["wheels"][0])["verification"]["binaries"]
    assert (binary["sass"], binary["ptx"]) == (["7.5", "9.0a"], ["7.5"])
