"""Reads the torch extensions that setup.py names, and finds those whose headers weren't packed."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from archbuild.recipe.habits.build_files import BuildFiles
from archbuild.recipe.habits.script import Script
from archbuild.recipe.habits.setting import Setting
from archbuild.recipe.project_files import HEADER_SUFFIXES, ProjectFiles

# Headers of C, CUDA and Python that a project's own source might be named like.
_SYSTEM_HEADER = re.compile(
    r"cu(da|blas|fft|rand|solver|sparse|dnn)|nv|nccl"
    r"|(std\w+|math|mma|omp|time|string|memory|complex|float|limits|error|assert|search|Python)\.h"
)
_MODULE_NAME = re.compile(r"[\w.]+")
_MAX_CALLS = 50


class Extension(NamedTuple):
    """`name` is empty if it can't be read. `is_made` is None if the build only may get there."""

    name: str
    sources: list[str]
    call: ast.Call
    is_made: bool | None
    is_optional: bool


def named_extensions(script: Script, env: Mapping[str, str]) -> Iterator[Extension]:
    """Yield the extensions whose files are named outright."""
    for call in script.calls("CUDAExtension", "CppExtension")[:_MAX_CALLS]:
        arguments = dict(zip(("name", "sources"), call.args, strict=False))
        arguments |= {each.arg: each.value for each in call.keywords if each.arg}
        value = script.evaluator(env)
        name, listed = (
            value(arguments[k]) if k in arguments else None for k in ("name", "sources")
        )
        if isinstance(listed, list):
            yield Extension(
                name if isinstance(name, str) and _MODULE_NAME.fullmatch(name) else "",
                [path for path in map(path_inside, listed) if path],
                call,
                script.runs(call, env),
                "optional" in arguments,
            )


def path_inside(path: object) -> str | None:
    """Return a path from the project's top, if the value is one."""
    normal = posixpath.normpath(path) if isinstance(path, str) else "/"
    return None if normal.startswith(("/", "..")) else normal


def missing_headers(files: ProjectFiles, compiled: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each source with a header of its own that it lacks.

    A header may be the system's. It is the project's if it is a .cuh, or named like a source.
    """
    names = {posixpath.basename(name) for name in files.names}
    stems = {posixpath.splitext(posixpath.basename(name))[0] for name in files.includes}
    for source in compiled:
        for header, quoted, certain in files.includes.get(source, ()):
            name = posixpath.basename(header)
            is_near = quoted and (header == name or header.startswith("."))
            is_own = name.endswith(".cuh") or (
                posixpath.splitext(name)[0] in stems and not _SYSTEM_HEADER.match(name)
            )
            if certain and is_near and is_own and name not in names:
                yield source, header


def incomplete_extensions(build: BuildFiles, env: Mapping[str, str]) -> list[Extension]:
    """Return the extensions that can't compile, if a whole one with CUDA code remains.

    This is for an sdist without a manifest, which gets its extensions' sources and no header.
    """
    files = build.files
    has_headers = any(name.endswith(HEADER_SUFFIXES) for name in files.names)
    if has_headers or "PKG-INFO" not in files.names or not build.scripts:
        return []
    whole: list[Extension] = []
    incomplete: list[Extension] = []
    for each in named_extensions(build.scripts[0], env):
        if each.is_made is not False and all(map(files.holds, each.sources)):
            (incomplete if _lacked_by(each, build) else whole).append(each)
    has_kernels = any(name.endswith(".cu") for each in whole for name in each.sources)
    return incomplete if has_kernels and all(each.name for each in incomplete) else []


def leaving_out(build: BuildFiles, env: Mapping[str, str]) -> tuple[list[Setting], tuple[str, ...]]:
    """Return the setting that leaves out the incomplete extensions, and a warning of it."""
    if not (incomplete := incomplete_extensions(build, env)):
        return [], ()
    names = list(dict.fromkeys(each.name for each in incomplete))
    reason = f"the sdist has no headers, such as {_lacked_by(incomplete[0], build)}"
    warning = (
        f"The wheel will lack {', '.join(names)}, since the sdist lacks their headers. "
        "To have them, build from the repository: give git+URL@TAG."
    )
    return [Setting("env", "ARCHBUILD_WITHOUT_EXTENSIONS", " ".join(names), reason)], (warning,)


def _lacked_by(extension: Extension, build: BuildFiles) -> str | None:
    lacked = (posixpath.basename(h) for _, h in missing_headers(build.files, extension.sources))
    # A script that names a header may write it.
    scripts = build.files.scripts.values()
    return next((h for h in lacked if not any(h.encode() in text for text in scripts)), None)
