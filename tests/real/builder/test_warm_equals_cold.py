"""After any series of edits, a build that reuses what it can gives the bytes of one that doesn't."""

import json
import random
import shutil
import zipfile
from itertools import chain
from pathlib import Path

import pytest

from helpers.checkouts import commit, git, tagged_repository
from helpers.planning import write_files
from helpers.projects import NVCC, tiny_project

BUILD = f"""
python_headers=$(python -c "import sysconfig; print(sysconfig.get_path('include'))")
for file in src/*; do
    case $file in
        *.cu) compiler="{NVCC} -arch=native -lineinfo -g";;
        *.cpp) compiler="g++ -fPIC";;
        *) continue;;
    esac
    "$ARCHBUILD_LAUNCHER" $compiler $(cat flags) -Ifirst -Isecond -I$python_headers -c $file -o $(basename $file).o
done
g++ -shared *.o -lcudart_static -o tiny/libkernel.so
git describe --tags --long --dirty > tiny/version
[ -z "$ARCHBUILD_CCACHE" ] || "$ARCHBUILD_CCACHE" --print-stats | grep ^direct_cache_hit
"""
HEADERS = """
#include "value.h"
#if __has_include("option.h")
#define OPTION 1000
#else
#define OPTION 0
#endif
"""
FILES = {
    "src/kernel.cu": HEADERS + 'extern "C" __global__ void add(int* x) { *x += VALUE + OPTION; }\n',
    "src/host.cpp": HEADERS + 'extern "C" int host() { return VALUE + OPTION; }\n',
    # nvcc names the symbols of a file with no public one after its own process id.
    "src/private.cu": "namespace { __global__ void hidden(int* x) { *x = FLAG; } }\n"
    "__attribute__((used)) static void launch() { hidden<<<1, 1>>>(nullptr); }\n",
    "src/spare.cpp": '#include <patchlevel.h>\nextern "C" int spare() { return PY_VERSION_HEX; }\n',
    "flags": "-DFLAG=1",
    "first/README": "Searched before second/.\n",
    "second/value.h": "#define VALUE 5000\n",
}


def edit(project, rng):
    header = rng.choice(sorted(project.glob("*/value.h")))
    header.write_text(f"#define VALUE {rng.randrange(100, 1000)}\n")


def add(project, rng):
    name = f"added_{rng.randrange(1000)}"
    write_files(project, {f"src/{name}.cpp": f'extern "C" int {name}() {{ return 1; }}\n'})


def delete(project, rng):
    optional = set(project.glob("*/*.h")) | set(project.glob("src/*.cpp"))
    optional -= {project / name for name in ("second/value.h", "src/host.cpp", "src/spare.cpp")}
    if optional:
        rng.choice(sorted(optional)).unlink()


def rename(project, rng):
    (kernel,) = project.glob("src/kernel*.cu")
    kernel.rename(kernel.with_name(f"kernel_{rng.randrange(1000)}.cu"))


def shadow_a_header(project, rng):
    folder = rng.choice(["src", "first"])
    write_files(project, {f"{folder}/value.h": f"#define VALUE {rng.randrange(1, 100)}\n"})


def add_a_header_that_is_only_asked_about(project, rng):
    write_files(project, {f"{rng.choice(['src', 'first', 'second'])}/option.h": ""})


def change_a_flag(project, rng):
    write_files(project, {"flags": f"-DFLAG={rng.randrange(2, 100)}"})


def force_a_header(project, rng):
    flags = f"{(project / 'flags').read_text()} -include forced.h"
    write_files(project, {"flags": flags, "forced.h": f"#define IDLE {rng.randrange(100)}\n"})


def take_another_python(project, rng):
    return {"--python": "3.8"}


def add_an_arch(project, rng):
    return {"--arch": rng.choice(["7.0;7.5", "7.5;8.6"])}


def revert(project, rng):
    git(project, "reset", "-q", "--hard")
    git(project, "clean", "-qfd")


def commit_and_tag(project, rng):
    commit(project)
    git(project, "tag", f"v2.{rng.randrange(1000)}")


def keep_house(project, rng):
    git(project, "branch", f"other-{rng.randrange(1000)}")
    git(project, "gc", "-q")


EDITS = (
    *(edit, add, delete, rename, shadow_a_header, add_a_header_that_is_only_asked_about),
    *(change_a_flag, force_a_header, take_another_python, add_an_arch),
    *(revert, commit_and_tag, keep_house),
)


def remove_snapshots_of(project, cache):
    for about in cache.glob("snapshots/*/snapshot.json"):
        if about.is_file() and json.loads(about.read_text())["origin"] == project.as_uri():
            shutil.rmtree(about.parent)


@pytest.mark.parametrize("seed", [3])
def test_a_warm_build_equals_a_cold_one_after_each_edit(archbuild, tmp_path, seed):
    """Every kind of edit is made once. More seeds give other orders."""
    rng, name = random.Random(seed), f"warm-{seed}"
    shutil.rmtree(archbuild.cache / "compiler" / name, ignore_errors=True)
    project = tagged_repository(tiny_project(tmp_path / "project", BUILD, FILES, name=name))
    options = {"--arch": "7.5", "--cuda": "12.9"}
    archbuild("build", project, *chain(*options.items()))

    for change in rng.sample(EDITS, len(EDITS)):
        options |= change(project, rng) or {}
        (warm,) = archbuild("build", project, *chain(*options.items()))["wheels"]
        assert warm["cached"] or change is not keep_house
        with zipfile.ZipFile(warm["path"]) as wheel:
            version = wheel.read("tiny/version").decode().strip()
        assert version == git(project, "describe", "--tags", "--long", "--dirty")

        # A repeated build uses no stored wheel and no compiler cache, and now no snapshot either.
        remove_snapshots_of(project, archbuild.cache)
        (record,) = Path(warm["path"]).parent.glob(f"*.{warm['key']}.json")
        cold = archbuild("build", "--from-record", record, "--source", project)
        assert cold["identical"], f"stale after {change.__name__}"

    logs = "".join(log.read_text() for log in archbuild.wheelhouse.glob("*/*.log"))
    hits = [
        int(line.split()[1]) for line in logs.splitlines() if line.startswith("direct_cache_hit")
    ]
    assert max(hits) > 0, "the warm builds never used the compiler cache"
