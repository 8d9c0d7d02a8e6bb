"""Sources that can't be built, those that only look so, and scripts that are hard to read."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archbuild.recipe.habits.cmake import cmake_commands
from archbuild.recipe.project import read_facts
from archbuild.recipe.project_files import ProjectFiles
from helpers.habits import EXTENSION, IMPORT, KERNEL, SCIKIT_BUILD, cmake_facts, facts_of
from helpers.planning import write_files

INFO = {"PKG-INFO": "Metadata-Version: 2.1\nName: ext\nVersion: 1\n"}
PACKAGE = {"ext/__init__.py": ""}


def obstacle_of(folder, files):
    return read_facts(write_files(folder, PACKAGE | files)).obstacle


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"setup.py": "setup()"}, "pure Python"),
        ({"pyproject.toml": 'build-system.build-backend = "hatchling.build"'}, "pure Python"),
        ({"setup.py": "setup()", "ext/k.cu": KERNEL}, "compiles when it runs"),
        ({"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])", "a.c": ""}, "none of its"),
    ],
)
def test_a_package_with_nothing_to_compile_is_told_so(tmp_path, files, why):
    obstacle = obstacle_of(tmp_path, INFO | files)
    assert obstacle.kind == "nothing-to-compile" and why in obstacle.message
    assert "pip install ext" in obstacle.remedy


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "setup(**arguments())", "k.cu": KERNEL},
        {"setup.py": "import make\nmake.run()", "make.py": "subprocess.run('nvcc')"},
        {"setup.py": "setup(ext_modules=[Extension('a', ['a.c'], ['cuda'])])", "a.c": ""},
        {"setup.py": "setup(ext_modules=[Extension('a', ['a.cc'])])", "a.cc": KERNEL},
        {"pyproject.toml": SCIKIT_BUILD},
        {"pyproject.toml": 'tool.poetry.build = "make.py"', "make.py": ""},
        {"pyproject.toml": "[tool.hatch.build.hooks.other]"},
        {"pyproject.toml": "[[tool.setuptools.ext-modules]]"},
    ],
)
def test_a_build_that_may_compile_something_is_tried(tmp_path, files):
    assert obstacle_of(tmp_path, files) is None


@pytest.mark.parametrize(
    ("script", "files", "why"),
    [
        (EXTENSION, {}, "setup.py:2 compiles k.cu"),
        ("CUDAExtension('a', glob('src/*.cu'))", {}, "there are none"),
        (EXTENSION, {"k.cu": '#include "k.h"'}, "k.cu includes k.h"),
        ("CUDAExtension('a', glob('*.cu'))", {"k.cu": '#include "../u.cuh"'}, "includes ../u.cuh"),
        (f"open('requirements.txt')\n{EXTENSION}", {"k.cu": ""}, "reads requirements.txt"),
    ],
)
def test_an_sdist_that_lacks_its_own_sources_is_told_so(tmp_path, script, files, why):
    obstacle = obstacle_of(tmp_path, {**INFO, "setup.py": IMPORT + script, **files})
    assert obstacle.kind == "sources-missing" and why in obstacle.message
    assert "git+URL" in obstacle.remedy


@pytest.mark.parametrize(
    ("script", "kernel"),
    [
        ("if hopper(): CUDAExtension('b', ['gone.cu'])", ""),
        ("if os.name == 'nt': CUDAExtension('b', ['gone.cu'])", ""),
        ("run('generate.py')\nCUDAExtension('b', ['gone.cu'])", ""),
        ("files = ['gone.cu']\nfiles.remove('gone.cu')\nCUDAExtension('b', files)", ""),
        ("if exists('README'): open('README')\nopen('version.py', 'w')", ""),
        ("def read():\n open('README')\ntry:\n read()\nexcept OSError:\n pass", ""),
        ("", '#include "cuda_runtime.h"\n#include "cub/cub.cuh"\n#include "unknown.h"'),
        ("", '#ifdef HIP\n#include "hip.cuh"\n#endif\n// #include "old.cuh"'),
    ],
)
def test_a_file_that_may_not_be_needed_is_not_missed(tmp_path, script, kernel):
    files = {"setup.py": f"{IMPORT}{EXTENSION}\n{script}", "k.cu": kernel}
    assert obstacle_of(tmp_path, files) is None


SECOND = {"setup.py": f"{IMPORT}{EXTENSION}\nCUDAExtension(name='b', sources=['b.cu'])"}


def test_an_extension_whose_headers_were_not_packed_is_left_out_with_a_warning(tmp_path):
    facts = facts_of(tmp_path, None, INFO | SECOND | {"b.cu": '#include "b.cuh"'})
    assert facts.settings.env == {"ARCHBUILD_WITHOUT_EXTENSIONS": "b"} and not facts.obstacle
    assert "will lack b, since" in facts.settings.warnings[0]


@pytest.mark.parametrize(
    "files",
    [{}, INFO | {"other.h": ""}, INFO | {"k.cu": '#include "k.cuh"'}],
    ids=["a checkout", "some headers were packed", "no extension is whole"],
)
def test_otherwise_a_missing_header_refuses_the_whole_source(tmp_path, files):
    facts = facts_of(tmp_path, None, SECOND | {"b.cu": '#include "b.cuh"'} | files)
    assert facts.obstacle.kind == "sources-missing" and not facts.settings.env


def test_an_extension_stays_if_a_script_may_write_its_header(tmp_path):
    script = {"setup.py": SECOND["setup.py"] + "\nPath('b.cuh').write_text('')"}
    facts = facts_of(tmp_path, None, INFO | script | {"b.cu": '#include "b.cuh"'})
    assert not facts.obstacle and not facts.settings.env


def test_a_submodule_that_was_not_checked_out_is_missed(tmp_path):
    obstacle = cmake_facts(tmp_path, "add_subdirectory(vendor/lib)").obstacle
    assert "vendor/lib" in obstacle.message and "git submodule update" in obstacle.remedy


@pytest.mark.parametrize(
    "cmake",
    [
        "if(X)\nadd_subdirectory(vendor/lib)\nendif()",
        "add_subdirectory(../core core)",
        "add_subdirectory(/usr/src/lib lib)",
        "set(LIB here)\nif(X)\nset(LIB there)\nendif()\nadd_subdirectory(${LIB})",
        "execute_process(COMMAND python make_it.py)\nadd_subdirectory(made)",
    ],
)
def test_a_folder_that_may_be_elsewhere_is_not_missed(tmp_path, cmake):
    assert not cmake_facts(tmp_path, cmake).obstacle


def test_reading_runs_nothing(tmp_path):
    mark = tmp_path / "ran"
    facts_of(tmp_path, f"if open({str(mark)!r}, 'w') == os.getenv('FORCE_CUDA'): pass")
    assert not mark.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_gives_the_same_facts_however_it_was_saved(tmp_path, encoding):
    expected = facts_of(tmp_path, f"{IMPORT}if os.getenv('FORCE_CUDA') == '1':\n  '\\d'")
    script = tmp_path / "setup.py"
    script.write_bytes(script.read_text().replace("\n", "\r\n").encode(encoding))
    assert read_facts(tmp_path) == expected and expected.settings.env


@pytest.mark.parametrize(
    "script",
    [
        "x = " + "(" * 500 + ")" * 500,
        "x = " + " + ".join(["a"] * 5000),
        "a = b\nb = a\nsetup(name=a)",
        "def f(x): return f(x) + f(x)\nsetup(name=f('a'))",
        "a0 = 'x'\n" + "".join(f"a{n + 1} = a{n} + a{n}\n" for n in range(99)) + "setup(name=a99)",
        "setup(name=1, version=[], python_requires='?', install_requires=[2, '?'])",
        "open()\nCUDAExtension()\nos.getenv(3)\nos.getenv('USE_CUDA' + 1)\nfrom .... import x",
        "\0",
    ],
    ids=range(8),
)
def test_a_script_that_cant_be_followed_states_nothing(tmp_path, script):
    facts = facts_of(tmp_path / "ext", script)
    assert (facts.name, facts.version, facts.reasons) == ("ext", None, {})


_CMAKE_WORDS = ["if", "else", "endif", "set", "include", "add_subdirectory", "a", ".", "${a}"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*_CMAKE_WORDS, *'()"# \n\\', "#[["]), max_size=40).map("".join))
def test_any_cmake_text_gives_commands_with_true_lines(text):
    files = ProjectFiles(scripts={"CMakeLists.txt": text.encode()})
    for command in cmake_commands(files, ""):
        assert command.name in text.split("\n")[command.line - 1]
