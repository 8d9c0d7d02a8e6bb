"""Installs the toolchain (gcc, CUDA, sysroot, Python), set up to give portable wheels."""

from dataclasses import dataclass
from pathlib import Path

from archbuild.cache.store import Cache
from archbuild.cuda.toolkits import toolkits
from archbuild.files import digest
from archbuild.log.build_log import BuildLog
from archbuild.plan.model import BuildPlan
from archbuild.plan.paths import PYTHON_HEADERS, TOOLCHAIN
from archbuild.recipe.tree import LocalSource
from archbuild.toolchain.compiler_packages import compiler_packages
from archbuild.toolchain.conda import Conda
from archbuild.wheelhouse.record import CondaPackage

# Raise this when the set-up below changes, so that cached toolchains are made again.
_SETUP_REVISION = 5
# Build scripts expect these programs, and the sandbox can't see the host's.
_SHELL_TOOLS = (
    "bash",
    "coreutils",
    "diffutils",
    "findutils",
    "gawk",
    "grep",
    "gzip",
    "make",
    "patch",
    "sed",
    "tar",
    "which",
)
_COMPILERS_FILE = "compilers-digest"
_CONDA_PLATFORM = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
CUDA_TARGET = {"x86_64": "targets/x86_64-linux", "aarch64": "targets/sbsa-linux"}

STAMP_SECTION = ".note.archbuild"
# The toolchain links this ELF note into every binary. It survives strip, so the gate can tell
# binaries that were compiled here from prebuilt ones.
_STAMP = f"""
__attribute__((section("{STAMP_SECTION}"), used, aligned(4)))
static const struct {{ unsigned name_size, size, type; char name[12]; }}
stamp = {{10, 0, 1, "archbuild"}};
"""
# In the old string ABI (torch up to 2.6) all empty strings share one object, known by its
# address. A private copy of it would make torch free ours, so this one symbol stays shared.
_SHARED_EMPTY_STRING = """
#define _GLIBCXX_USE_CXX11_ABI 0
#include <string>
template std::string::size_type std::string::_Rep::_S_empty_rep_storage[];
"""
_CACHED_STEP = """#!/bin/sh
exec ${ARCHBUILD_STEPS:+"$ARCHBUILD_STEP"} "$(readlink -f "$0").real" "$@"
"""
# Build scripts call nvcc by its full path too, so the wrapper takes its place.
_RETARGETED_NVCC = """#!/bin/sh
exec ${ARCHBUILD_RETARGET:+"$ARCHBUILD_RETARGET"} "$(readlink -f "$0").real" "$@"
"""
# gcc reads these however it is called. `native` would tie a wheel to the build machine's CPU.
# -Bsymbolic-functions keeps a library's calls of libstdc++'s inline functions away from the
# system's copy, whose ~stringbuf would free the private copy's locale.
_SPECS = """
*self_spec:
+ %<march=native %<mtune=native %<mcpu=native

*link:
+ %{shared:--exclude-libs libstdc++.a -Bsymbolic-functions}

*endfile:
+ archbuild-stamp.o%s

"""


@dataclass(frozen=True)
class Toolchain:
    """An installed toolchain.

    `seen_at` is the prefix as a build sees it. `bare_python` is the same Python without conda's
    C++ libraries, in which the gate loads wheels as a user's system would.
    """

    packages: tuple[CondaPackage, ...]
    prefix: Path
    seen_at: str
    bare_python: Path

    @property
    def compilers(self) -> str:
        """A digest that is the same for toolchains that differ only in Python and git."""
        return (self.prefix / _COMPILERS_FILE).read_text()


def toolchain_specs(plan: BuildPlan) -> list[str]:
    platform = _CONDA_PLATFORM[plan.machine]
    specs = [
        f"python={plan.python}",
        f"gxx_{platform}={plan.gcc}",
        f"sysroot_{platform}={plan.glibc}",
        *_SHELL_TOOLS,
    ]
    if isinstance(plan.source, LocalSource) and plan.source.has_git:
        specs.append("git")
    if plan.cuda_image:
        return specs + [spec for spec in plan.conda if not spec.startswith("cuda-")]
    specs += [f"cuda-version={plan.cuda}", "cuda-nvcc", "cuda-cudart-dev", "cuda-driver-dev"]
    if plan.torch:
        specs += ["cuda-libraries-dev", toolkits()[plan.cuda].nvtx]
    return sorted({*specs, *plan.conda})


def install_toolchain(
    plan: BuildPlan,
    locked: tuple[CondaPackage, ...] | None,
    isolated: bool,
    cache: Cache,
    log: BuildLog,
) -> Toolchain:
    """Install the `locked` packages, or else the newest that fit the plan."""
    conda = Conda(cache, log, plan.glibc)
    packages = locked or conda.solve(toolchain_specs(plan), plan.machine)
    hashes, mount_point = [package.sha256 for package in packages], TOOLCHAIN if isolated else None

    def fill(prefix: Path) -> None:
        conda.install(packages, prefix, mount_point)
        _add_plain_names(prefix / "bin")
        _name_nvtx_for_the_linker(prefix)
        _wrap_cuda_programs(prefix)
        _link_libstdcxx_statically(prefix, log)
        (prefix / PYTHON_HEADERS).symlink_to(f"python{plan.python}")
        (prefix / _COMPILERS_FILE).write_text(digest([_SETUP_REVISION, compiler_packages(prefix)]))

    identity = [_SETUP_REVISION, mount_point or str(cache.root), hashes]
    prefix = cache.folder("toolchains", identity, fill)
    version = next(package.version for package in packages if package.name == "python")
    bare_python = _install_bare_python(version, plan.machine, conda)
    return Toolchain(packages, prefix, mount_point or str(prefix), bare_python)


def _install_bare_python(version: str, machine: str, conda: Conda) -> Path:
    # One build of SQLite uses ICU, and ICU doesn't load with the libstdc++ of most systems.
    packages = conda.solve([f"python=={version}"], machine, without=["icu"])

    def fill(prefix: Path) -> None:
        conda.install(packages, prefix)
        for name in ("libstdc++", "libgcc_s", "libgomp", "libatomic", "libquadmath"):
            for library in (prefix / "lib").glob(f"{name}.so*"):
                library.unlink()

    identity = [str(conda.cache.root), [package.sha256 for package in packages]]
    return conda.cache.folder("pythons", identity, fill)


def _add_plain_names(programs: Path) -> None:
    """Link gcc, ld and the rest to conda's names for them, which start with the target triple."""
    links = {p.name.partition("-linux-gnu-")[2]: p.name for p in programs.glob("*-linux-gnu-*")}
    for name, program in (links | {"sh": "bash"}).items():
        if not (programs / name).exists():
            (programs / name).symlink_to(program)


def _name_nvtx_for_the_linker(prefix: Path) -> None:
    """Link libnvToolsExt.so for torch's CMake, as some CUDA versions have no cuda-nvtx-dev."""
    for library in prefix.glob("lib/libnvToolsExt.so.1"):
        if not library.with_suffix("").exists():
            library.with_suffix("").symlink_to(library.name)


def _wrap_cuda_programs(prefix: Path) -> None:
    """Replace nvcc with a wrapper, and its steps, for which nvcc doesn't look on PATH."""
    programs = ("bin/nvcc", "bin/cudafe++", "bin/ptxas", "nvvm/bin/cicc", "targets/*/nvvm/bin/cicc")
    for program in {path.resolve() for pattern in programs for path in prefix.glob(pattern)}:
        program.rename(program.with_name(f"{program.name}.real"))
        program.write_text(_RETARGETED_NVCC if program.name == "nvcc" else _CACHED_STEP)
        program.chmod(0o755)


def _link_libstdcxx_statically(prefix: Path, log: BuildLog) -> None:
    """Make -lstdc++ link statically, since conda's gcc needs a newer one than most systems have.

    Unlike LDFLAGS, this also works for builds that set their own linker flags.
    """
    specs = next(prefix.glob("lib/gcc/*/*/specs"))
    folder = specs.parent
    for name, language, source in (
        ("archbuild-stamp.o", ["-xc"], _STAMP),
        ("archbuild-empty-string.o", ["-xc++", "-std=c++14"], _SHARED_EMPTY_STRING),
    ):
        command = [str(prefix / "bin/gcc"), *language, "-fPIC", "-c", "-", "-o", str(folder / name)]
        log.run(command, "Report this, with the log.", stdin=source, env={})
    for pattern in ("lib/libstdc++.so", "lib/gcc/*/*/libstdc++.so", "*/lib*/libstdc++.so"):
        for link in prefix.glob(pattern):
            link.unlink(missing_ok=True)
    (folder / "libstdc++.so").write_text("INPUT(archbuild-empty-string.o libstdc++.a)\n")
    # The file may be a hard link into the package cache, so it is replaced, not changed.
    text = specs.read_text()
    specs.unlink()
    specs.write_text(text.rstrip("\n") + "\n" + _SPECS)
