"""The vllm recipe on a made-up release, whose sub-projects are repositories of this test."""

import os
import sys

import pytest

from archbuild import api
from archbuild.builder.options import BuildOptions
from archbuild.cache.store import Cache
from archbuild.log.build_log import BuildLog, Watcher
from archbuild.network.indexes import Indexes
from archbuild.plan.paths import PROJECT_FOLDER, SOURCES_FOLDER, WORK
from archbuild.sources.fetch import fetch_sources
from archbuild.sources.patching import apply_patch
from archbuild.sources.unpack import unpack
from helpers.checkouts import commit, git
from helpers.commands import conda_prefix, run
from helpers.planning import write_files
from helpers.releases import release_index

HOST = "https://git.invalid/"
FETCH = """
FetchContent_Declare({name} GIT_REPOSITORY {host}{name} GIT_TAG {ref})
FetchContent_MakeAvailable({name})
"""
CMAKE = """cmake_minimum_required(VERSION 3.26)
project(vllm_extensions LANGUAGES CXX)
include(FetchContent)
{cutlass}
message(STATUS "headers in ${{CUTLASS_INCLUDE_DIR}}")
include(cmake/external_projects/flashmla.cmake)
include(cmake/external_projects/vllm_flash_attn.cmake)
"""
SETUP = """
from torch.utils.cpp_extension import CUDA_HOME
cmake_args = [
            '-DCMAKE_BUILD_TYPE={}'.format(cfg),
]
subprocess.check_call(["cmake", *cmake_args])
CMakeExtension(name="vllm._flashmla_C")
CMakeExtension(name="vllm.vllm_flash_attn._vllm_fa2_C")
"""
TARGETS = {"cutlass": "headers", "flashmla": "_flashmla_C", "vllm-flash-attn": "_vllm_fa2_C"}


def repository(folder):
    """Return the first of two commits, which is also tagged."""
    folder.mkdir(parents=True)
    git(folder, "init", "-q")
    for state in ("as named", "moved on"):
        cmake = f'message(STATUS "{folder.name} {state}")\n'
        write_files(folder, {"CMakeLists.txt": f"{cmake}add_custom_target({TARGETS[folder.name]})"})
        commit(folder)
    git(folder, "tag", "v4.0.0", "HEAD~")
    return git(folder, "rev-parse", "HEAD~")


@pytest.fixture
def configure(tmp_path, monkeypatch, archbuild):
    """Plan, fetch, patch and configure, then ask for setup.py's targets. Return CMake's output."""
    refs = {name: repository(tmp_path / "git" / name) for name in TARGETS} | {"cutlass": "v4.0.0"}
    fetch = {name: FETCH.format(name=name, host=HOST, ref=ref) for name, ref in refs.items()}
    files = {
        "CMakeLists.txt": CMAKE.format(cutlass=fetch["cutlass"]),
        "cmake/external_projects/flashmla.cmake": fetch["flashmla"],
        "cmake/external_projects/vllm_flash_attn.cmake": fetch["vllm-flash-attn"],
        "setup.py": SETUP,
    }
    settings = f'[url "{(tmp_path / "git").as_uri()}/"]\ninsteadOf = {HOST}\n'
    write_files(tmp_path, {"gitconfig": settings, "site/cutlass_library/__init__.py": ""})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    cmake = conda_prefix(archbuild.cache, "cmake", "ninja") / "bin/cmake"
    cache, log = Cache(tmp_path / "cache"), BuildLog("vllm", tmp_path / "log", Watcher())
    work = tmp_path / "work"

    def call(arch, **toggles):
        options = BuildOptions(cache_dir=cache.root)
        (plan,) = api.plan("vllm==0.9.2", arch=arch, toggles=toggles, options=options).builds
        sources = fetch_sources(plan, cache, log)
        unpack(sources.project, project := work / PROJECT_FOLDER)
        for name, source in sources.extra.items():
            unpack(source, work / SOURCES_FOLDER / name)
        # This small project has vllm's build files, but none of its kernels.
        for patch in (each for each in plan.patches if "--- a/csrc/" not in each.diff):
            apply_patch(patch, project, "patch", log)
        definitions = plan.env["CMAKE_ARGS"].replace(f"={WORK}/", f"={work}/").split()
        # No C++ is compiled, so CMake needn't try the compiler.
        definitions += ["-DCMAKE_CXX_COMPILER=/bin/true", "-DCMAKE_CXX_COMPILER_FORCED=ON"]
        definitions += [f"-DVLLM_PYTHON_EXECUTABLE={sys.executable}"]
        env = {"PYTHONPATH": str(tmp_path / "site"), "PATH": f"{cmake.parent}:{os.defpath}"}
        output = run(cmake, "-GNinja", "-S", project, "-B", work / "build", *definitions, env=env)
        run(cmake, "--build", work / "build", "--target", "_flashmla_C", "_vllm_fa2_C", env=env)
        run(cmake, "--install", work / "build", "--prefix", work, "--component", "_vllm_fa2_C")
        return output

    with release_index() as index:
        index.release("vllm", "0.9.2", torch="==2.7.0", more=files)
        indexes = Indexes(default=index.url)
        monkeypatch.setattr("archbuild.resolve.index_client.user_indexes", lambda: indexes)
        yield call


def test_each_subproject_is_built_at_the_commit_or_tag_that_the_sdist_names(configure, tmp_path):
    output = configure("9.0")
    assert all(f"{name} as named" in output for name in TARGETS), output
    assert not (tmp_path / "work/vllm/vllm_flash_attn").exists()


def test_a_subproject_that_is_off_is_never_fetched(configure, tmp_path):
    (tmp_path / "git/flashmla").rename(tmp_path / "out-of-reach")
    output = configure("8.6", FLASHMLA="OFF")
    assert "vllm-flash-attn as named" in output and "Leaving out the sub-project FLASHMLA" in output


def test_below_ampere_no_repository_is_needed(configure, tmp_path):
    (tmp_path / "git").rename(tmp_path / "out-of-reach")
    assert f"headers in {tmp_path}/site/cutlass_library/source/include" in configure("7.5")
    check = "from vllm.vllm_flash_attn import *; print(is_fa_version_supported(2))"
    assert run(sys.executable, "-c", check, cwd=tmp_path / "work") == "False"
