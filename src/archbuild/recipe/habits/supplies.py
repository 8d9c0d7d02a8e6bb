"""Finds the tools, Python packages and libraries that a build uses but doesn't declare."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from archbuild.recipe.habits.build_files import BuildFiles, is_aside, is_sample
from archbuild.recipe.habits.known import table
from archbuild.recipe.habits.metadata import Metadata
from archbuild.recipe.habits.script import Script, local_module
from archbuild.recipe.habits.setting import Setting
from archbuild.recipe.schema import Need

_CUDA_LIBRARIES = "cublas|cufft|cufile|curand|cusolver|cusparse|npp|nvJitLink|nvjpeg|nvrtc"
_CUDA_HEADER = re.compile(f"{_CUDA_LIBRARIES}|cuda_profiler_api")
_LINKS_CUDA_LIBRARY = re.compile(rf"""(CUDA::|-l|["'])({_CUDA_LIBRARIES})""".encode())
_RUNS_GIT = re.compile(r"git( (-C|describe|rev-parse|rev-list|log|show|submodule|config)\b.*)?")
# CMake 4 refuses a project that asks for the behaviour of an older one than this.
_OLDEST_POLICY = Version("3.5")
_MAX_IMPORTS = 500


def supply_settings(build: BuildFiles, metadata: Metadata) -> Iterator[Setting]:
    declared = {canonicalize_name(each.name): each for each in metadata.for_build}
    for text, reason in _python_packages(build, metadata):
        if _adds_to(Requirement(text), declared):
            yield Setting("requires", text, None, reason)
    yield from _cmake(build, is_declared="cmake" in declared)
    yield from _git(build)
    yield from (each for each in _libraries(build) if each.name not in declared)
    if file := _user_of_cuda_libraries(build):
        yield Setting("conda", "cuda-libraries-dev", None, f"{file} uses one of CUDA's libraries")


def python_needs(build: BuildFiles) -> Iterator[Need]:
    for script, module, node in _imports(build.scripts[:1]):
        if module in table()["pythons"] and script.must_succeed(node, {}):
            reason = f"{script.at(node)} imports {module}"
            yield Need(python=table()["pythons"][module], reason=reason)


def _imports(scripts: Sequence[Script]) -> Iterator[tuple[Script, str, ast.AST]]:
    for script in scripts:
        tops = [(module, node) for module, node in script.imports() if "." not in module]
        yield from ((script, module, node) for module, node in tops[:_MAX_IMPORTS])


def _python_packages(build: BuildFiles, metadata: Metadata) -> Iterator[tuple[str, str]]:
    at_run_time = {canonicalize_name(each.name): each for each in metadata.at_run_time}
    at_run_time.pop(canonicalize_name("torch"), None)
    for script, module, node in _imports(build.scripts):
        reason = f"{script.at(node)} imports {module}"
        if local_module(build.files, module):
            continue
        if module in table()["modules"]:
            if script.runs(node, {}) is not False:
                yield table()["modules"][module], reason
        elif (own := at_run_time.get(canonicalize_name(module))) and script.must_succeed(node, {}):
            yield str(own), reason


def _adds_to(wanted: Requirement, declared: dict[Any, Requirement]) -> bool:
    """Return whether a requirement is undeclared, or a limit that the declared one can keep to."""
    if not (theirs := declared.get(canonicalize_name(wanted.name))):
        return True
    floors = [
        each.version.removesuffix(".*")
        for each in theirs.specifier
        if each.operator in (">=", ">", "==", "~=")
    ]
    return bool(wanted.specifier) and all(floor in wanted.specifier for floor in floors)


def _cmake(build: BuildFiles, is_declared: bool) -> Iterator[Setting]:
    # scikit-build-core asks for the version that it needs.
    if build.commands and not is_declared and "scikit_build_core" not in build.backend:
        yield Setting("requires", "cmake", None, f"it builds with {build.commands[0].file}")
    for command in build.cmake("cmake_minimum_required"):
        newest = re.search(
            r"(?:^|\.\.\.)(\d{1,4}\.\d{1,4})(\.\d+)*$", "".join(command.after("VERSION"))
        )
        if newest and Version(newest[1]) < _OLDEST_POLICY:
            reason = f"{command.at} is for CMake {newest[1]}, which CMake 4 refuses without it"
            yield Setting("env", "CMAKE_POLICY_VERSION_MINIMUM", str(_OLDEST_POLICY), reason)


def _git(build: BuildFiles) -> Iterator[Setting]:
    for script in build.scripts:
        for text, node in script.strings():
            if _RUNS_GIT.fullmatch(text):
                yield Setting("conda", "git", None, f"{script.at(node)} runs git")
    for command in build.cmake("find_package"):
        if command.arguments[0] == "Git" and "REQUIRED" in command.arguments:
            yield Setting("conda", "git", None, f"{command.at} requires git")


def _libraries(build: BuildFiles) -> Iterator[Setting]:
    """Yield those that are sure to be needed. To bring another could turn a feature on."""
    files = build.files
    users = {
        include.header: name
        for name, includes in sorted(files.includes.items(), reverse=True)
        if not is_aside(name)
        for include in includes
        if include.certain
    }
    required = [
        command
        for command in build.cmake("find_package")
        if "REQUIRED" in command.arguments
        if all(len(guard) == 1 and guard[0].endswith("CUDA") for guard in command.guards)
    ]
    unused = {name.rpartition("_")[2].lower() for name, o in build.options.items() if not o.is_on}
    for package, signs in table()["libraries"].items():
        for start in () if package in unused else signs.get("headers", ()):
            header = next((each for each in users if each.startswith(start)), None)
            if header and not any(f"/{start}" in f"/{name}" for name in files.names):
                yield Setting("conda", package, None, f"{users[header]} includes {header}")
        for command in required:
            if command.arguments[0].lower() in signs.get("cmake", ()):
                yield Setting("conda", package, None, f"{command.at} requires it")


def _user_of_cuda_libraries(build: BuildFiles) -> str | None:
    includes, scripts = build.files.includes, build.files.scripts
    # A large project has megabytes of scripts, so the search ends at the first user.
    users = (
        name
        for name in sorted({*includes, *scripts})
        if not is_sample(name)
        if any(_CUDA_HEADER.match(include.header) for include in includes.get(name, ()))
        or _LINKS_CUDA_LIBRARY.search(scripts.get(name, b""))
    )
    return next(users, None)
