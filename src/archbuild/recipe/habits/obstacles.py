"""Tells when a source can't give a wheel with GPU code. Where in doubt, a build is tried."""

import ast
import re
from collections.abc import Iterator, Mapping

from archbuild.recipe.habits.build_files import BuildFiles, is_aside
from archbuild.recipe.habits.extensions import (
    incomplete_extensions,
    missing_headers,
    named_extensions,
    path_inside,
)
from archbuild.recipe.habits.script import Script
from archbuild.recipe.project_files import HEADER_SUFFIXES, NATIVE_SUFFIXES, ProjectFiles
from archbuild.recipe.source_facts import Obstacle

# These compile nothing unless a script or a setting tells them to.
_PLAIN_BACKENDS = ("setuptools", "flit_core", "poetry", "hatchling", "pdm", "uv_build")
_MAY_COMPILE = re.compile(
    r"ext.modules|Extension|cmdclass|build_ext|cffi_modules|subprocess|os\.system|skbuild|hooks"
    r"|\*\*|distclass"
)
_MENTIONS_GPU = re.compile(rb"cuda|nvcc|\.cu\b|gpu", re.I)
_WRITES_SOURCES = re.compile(
    r"(?i)generat(?!e-code)|autogen|codegen|cythonize|jinja|swig|chdir|copytree|copyfile|symlink"
    r"|shutil\.copy|\.write\w*\(|extractall|\bclone\b"
)
_MAX_CALLS = 50


def find_obstacle(build: BuildFiles, name: str, env: Mapping[str, str]) -> Obstacle | None:
    """`env` has the switches that the build will be given."""
    if missing := next(_missing(build, env), None):
        if "PKG-INFO" in build.files.names:
            message = f"the sdist of {name} lacks its own sources: {missing}"
            remedy = "Build it from its repository: give git+URL@TAG, or the path of a clone."
        else:
            message = f"{name} lacks some of its sources: {missing}"
            remedy = "If they are in a submodule, run `git submodule update --init --recursive`."
        return Obstacle(kind="sources-missing", message=message, remedy=remedy)
    if why := _why_nothing_compiles(build):
        return Obstacle(
            kind="nothing-to-compile",
            message=f"{name} has nothing to compile for a GPU: {why}",
            remedy=f"Install it as it is, with `pip install {name}`.",
        )
    return None


def _why_nothing_compiles(build: BuildFiles) -> str | None:
    files = build.files
    has_package = any(name.endswith(".py") and name != "setup.py" for name in files.names)
    if build.has_hook or not has_package or not build.backend.startswith(_PLAIN_BACKENDS):
        return None
    tools = [build.table("tool", tool) for tool in ("setuptools", "hatch")]
    # In a script, ** may hide any argument of setup(). In these files it is only a glob.
    settings = str(tools).replace("*", "") + files.text("setup.cfg").replace("*", "")
    settings += "".join(script.text for script in build.scripts)
    # Another plug-in may add a step of its own.
    plugins = re.search("cmake|scikit|cuda|cpp|rust|cython", str(build.table("build-system")), re.I)
    if not (plugins or _MAY_COMPILE.search(settings)):
        if files.has_kernels:
            return "its build only packs its kernels, which it compiles when it runs"
        return "it is pure Python"
    has_native = any(name.endswith(NATIVE_SUFFIXES) for name in files.names)
    texts = [script.text.encode() for script in build.scripts] + [str(build.pyproject).encode()]
    texts += [text for name, text in files.scripts.items() if not name.endswith((".py", "INFO"))]
    if has_native and not files.has_kernels and not any(map(_MENTIONS_GPU.search, texts)):
        return "none of its code is CUDA"
    return None


def _missing(build: BuildFiles, env: Mapping[str, str]) -> Iterator[str]:
    files = build.files
    if any(_WRITES_SOURCES.search(script.text) for script in build.scripts):
        return
    may_fetch = bool(build.cmake("execute_process", "fetchcontent_declare", "file"))
    submodules = re.findall(r"(?m)^[ \t]*path *= *(.+)", files.text(".gitmodules"))
    for command in build.cmake("add_subdirectory"):
        (folder,) = command.arguments
        if not (command.guards or files.holds(folder)) and (folder in submodules or not may_fetch):
            yield f"{command.at} needs the folder {folder}"
    for script in build.scripts[:1]:
        yield from _unreadable(script, files, env)
        sources = list(_sources(script, env))
        left_out = [each.call for each in incomplete_extensions(build, env)]
        for source, node in sources:
            if not files.holds(source):
                yield f"{script.at(node)} compiles {source}, which is not there"
        if not script.calls("CUDAExtension"):
            return
        patterns = [node for text, node in script.strings() if text.endswith(".cu")]
        if patterns and not files.has_kernels:
            yield f"{script.at(patterns[0])} compiles .cu files, and there are none"
        compiled = [source for source, call in sources if call not in left_out]
        # An sdist without a manifest has no header at all, whichever sources its script finds.
        if not sources and not any(name.endswith(HEADER_SUFFIXES) for name in files.names):
            compiled += [n for n in sorted(files.includes) if n.endswith(".cu") and not is_aside(n)]
        for source, header in missing_headers(files, compiled):
            yield f"{source} includes {header}, which is not there"


def _unreadable(script: Script, files: ProjectFiles, env: Mapping[str, str]) -> Iterator[str]:
    value = script.evaluator(env)
    for call in script.calls("open")[:_MAX_CALLS]:
        path, *modes = [*map(value, call.args[:2])] or [None]
        modes += [value(each.value) for each in call.keywords if each.arg == "mode"]
        is_read = isinstance(call.func, ast.Name) and all(m in ("r", "rt", "rb") for m in modes)
        path = path_inside(path)
        if is_read and path and not files.holds(path) and script.must_succeed(call, env):
            yield f"{script.at(call)} reads {path}, which is not there"


def _sources(script: Script, env: Mapping[str, str]) -> Iterator[tuple[str, ast.AST]]:
    """Yield the files that an extension names outright, if the build is sure to make it."""
    for extension in named_extensions(script, env):
        if not extension.is_optional and extension.is_made:
            yield from ((path, extension.call) for path in extension.sources)
