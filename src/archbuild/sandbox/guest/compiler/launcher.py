"""Compiler wrapper that adds the target, ccache, memory limits, slim headers and kept steps."""

import io
import os
import sys
from contextlib import redirect_stderr, suppress
from pathlib import Path

from .admission import admitted
from .caching import CachedCompiler
from .commands import for_any_python, sources_of
from .costs import expected_cost, record_cost
from .journal import announce
from .left_out import compile_nothing, toggles_leaving_out, with_stubs
from .retarget import plain_attempt, run_for_target
from .settings import settings
from .slim import Run, compile_slim
from .standard import with_demanded_standard
from .steps import GOING_ON, with_kept_steps
from .unity import compile_unity, is_unity

# -MMD would leave out the headers in -isystem folders, and those may be the project's own.
_DEPENDENCY_FLAGS = {
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MD",
    "-MMD": "-MD",
    "--dependency-output": "-MF",
}


def _with_dependency_file(command: "list[str]") -> "list[str]":
    """Make the compiler list the headers that all its passes read. ccache needs that list."""
    command = [_DEPENDENCY_FLAGS.get(word, word) for word in command]
    output = Path(command[command.index("-o") + 1])
    if "-MD" not in command:
        return [command[0], "-MD", "-MF", f"{output}.d", *command[1:]]
    if not any(word.startswith("-MF") for word in command):
        return [command[0], "-MF", str(output.with_suffix(".d")), *command[1:]]
    return command


def _compile(command: "list[str]", source: Path, run: Run) -> int:
    if is_unity(command):
        return compile_unity(command, run)
    if settings().slim_headers and source.suffix != ".c":
        return compile_slim(command, run)
    result = run(command)
    sys.stderr.write(result.stdout)
    return result.returncode


def main_for_nvcc(command: "list[str]") -> int:
    """Run an nvcc that the build called by itself. `command` names the wrapped program."""
    if settings().cxx:
        # torch's extension builder does so when it is told not to use ninja.
        return main([command[0].rpartition(".")[0], *command[1:]])
    return run_for_target(command, plain_attempt)


def main(command: "list[str]") -> int:
    if command[0] == os.environ.get("CXX") and settings().cxx:
        command[0] = settings().cxx
    sources = sources_of(command)
    if not sources or "-c" not in command or "-o" not in command[:-1] or "-" in command:
        return run_for_target(with_stubs(command), plain_attempt)
    command = for_any_python(command)
    source, compiler = Path(sources[-1]).absolute(), CachedCompiler()
    if toggles_leaving_out(source):
        return compile_nothing(_with_dependency_file(command), source)
    claims, budget = Path(settings().claims), float(settings().memory_gb)

    def attempt(words: "list[str]") -> "tuple[int, str]":
        with redirect_stderr(io.StringIO()) as errors:
            status = _compile(_with_dependency_file(words), source, with_kept_steps(compiler.run))
        compiler.was_hit |= GOING_ON in errors.getvalue()
        if status and (newer := with_demanded_standard(words, errors.getvalue())) != words:
            return attempt(newer)
        return status, errors.getvalue()

    with admitted(claims, expected_cost(source).gb, budget):
        announce("started", source)
        status = run_for_target(command, attempt)
    if not status:
        # Flush the object, so that after a power cut ninja can't take a lost file for finished.
        with suppress(OSError), Path(command[command.index("-o") + 1]).open("rb") as compiled:
            os.fsync(compiled.fileno())
    compiled_here = not (status or compiler.was_hit or "/CMakeScratch/" in str(source))
    if compiled_here:
        record_cost(source)
    announce("finished", source, compiled=compiled_here)
    return status
