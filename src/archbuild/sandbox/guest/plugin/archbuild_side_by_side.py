"""A setuptools plugin that compiles a torch extension's files side by side, through the launcher.

torch does that with ninja. With `use_ninja=False` it leaves the work to setuptools, which compiles
one file at a time. An older setuptools also gives C++ files to CC, which can't be the launcher:
torch hands CC to nvcc as its host compiler.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from distutils.ccompiler import CCompiler
from distutils.errors import CompileError
from typing import Any

_compile_one_by_one = CCompiler.compile


def install(_distribution: Any) -> None:
    CCompiler.compile = _compile  # type: ignore[method-assign,assignment]


def _compile(compiler: Any, *arguments: Any, **options: Any) -> Any:
    # A project's own method may read an object as soon as its command has returned.
    if compiler._compile.__module__ != "torch.utils.cpp_extension":
        return _compile_one_by_one(compiler, *arguments, **options)
    runner = "call" if hasattr(compiler, "call") else "spawn"
    run, started = getattr(compiler, runner), []

    with ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", "1"))) as pool:

        def start(command: "list[str]", **how: Any) -> None:
            started.append(pool.submit(run, _through_the_launcher(command), **how))

        # torch swaps the compiler for each file, so only the finished commands can run together.
        setattr(compiler, runner, start)
        try:
            objects = _compile_one_by_one(compiler, *arguments, **options)
            for each in started:
                if error := each.exception():
                    raise CompileError(error) from error
            return objects
        finally:
            setattr(compiler, runner, run)
            for each in started:
                each.cancel()


def _through_the_launcher(command: "list[str]") -> "list[str]":
    is_plain = command[0] == os.environ.get("CC")
    return [os.environ["ARCHBUILD_LAUNCHER"], *command] if is_plain else command
