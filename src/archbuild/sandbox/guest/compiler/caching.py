"""Runs a compiler through ccache, and accepts a hit only if a cold compile would give the same.

On a miss, ccache runs the compiler through the `stamp` script, which prints where the headers'
namesakes are. ccache stores that line with the object and replays it on a hit. If the line is no
longer true, the file is compiled again.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from .commands import sources_of, without_outputs
from .files import digest
from .includes import embeds_a_file, files_read, names_looked_up, places_of
from .settings import settings

_DAMAGED = re.compile(r"Error reading manifest|Failed to get result from")
_HIT = re.compile(r"Result: \w+_cache_hit")
_STAMP = re.compile(r"archbuild-includes: \w+\n")
# nvcc takes further flags from these variables, and ccache doesn't know that.
_NVCC_VARIABLE = re.compile(r"NVCC_(\w+_FLAGS|CCBIN)|(CUDAFE|PTXAS|OCG|NVVM)_FLAGS|\w*INCLUDES")
# Debug and coverage data name the current folder, and a file of options may ask for them.
_MAY_NAME_THE_FOLDER = re.compile(
    r"(?<![\w-])(-g(?!encode)|-G\b|@)|-debug|-line-?info|-opt(f|ions-file)|coverage|-fprofile"
)


class CachedCompiler:
    def __init__(self) -> None:
        self.was_hit = False

    def run(self, command: "list[str]", **env: str) -> "subprocess.CompletedProcess[str]":
        if not settings().ccache:
            return _capture(command, **env)
        result, is_hit = _through_ccache(command, **env)
        if is_hit and _STAMP.findall(result.stdout) != [_stamp(command)]:
            result, is_hit = _through_ccache(command, CCACHE_RECACHE="1", **env)
        self.was_hit |= is_hit
        result.stdout = _STAMP.sub("", result.stdout)
        if result.returncode and "ccache: error" in result.stdout:
            _warn(f"failed, so this goes on without it: {result.stdout.strip()}")
            return _capture(command, **env)
        return result


def compile_and_stamp(command: "list[str]") -> int:
    """Run the real compiler for ccache, and print the stamp for it to store."""
    status = subprocess.call(command)
    if not status:
        sys.stderr.write(_stamp(command))
    return status if status >= 0 else 128 - status


def _stamp(command: "list[str]") -> str:
    """Return the stamp for the command's dependency file, or nothing if it has none."""
    with suppress(OSError, ValueError, IndexError):
        files = files_read(Path(command[command.index("-MF") + 1]))
        # No list names what the assembler embeds, so such a file gets a stamp that never matches.
        state = uuid.uuid4().hex if embeds_a_file(files) else places_of(names_looked_up(files))
        return f"archbuild-includes: {state}\n"
    return ""


def _through_ccache(
    command: "list[str]", **env: str
) -> "tuple[subprocess.CompletedProcess[str], bool]":
    env["CCACHE_NAMESPACE"] = _inputs_that_ccache_misses(command, {**os.environ, **env})
    # ccache takes -gencode for a debug flag, and so would never share between build folders.
    if not _depends_on_the_folder(command, {**os.environ, **env}):
        env["CCACHE_NOHASHDIR"] = "1"
    env["CCACHE_PREFIX"] = str(Path(settings().launcher).with_name("stamp"))
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        result = _capture([settings().ccache, *command], CCACHE_LOGFILE=log.name, **env)
        events = log.read()
    if _DAMAGED.search(events):
        _warn("has damaged entries; those files are compiled again")
    return result, bool(_HIT.search(events))


def _nvcc_variables(env: "dict[str, str]") -> "list[tuple[str, str]]":
    return sorted(item for item in env.items() if _NVCC_VARIABLE.fullmatch(item[0]))


def _all_flags(command: "list[str]", env: "dict[str, str]") -> str:
    return " ".join([*without_outputs(command), *(value for _, value in _nvcc_variables(env))])


def _depends_on_the_folder(command: "list[str]", env: "dict[str, str]") -> bool:
    # nvcc names a file's private symbols after its full path.
    is_relative = any(source[0] != "/" for source in sources_of(command))
    return is_relative or bool(_MAY_NAME_THE_FOLDER.search(_all_flags(command, env)))


def _inputs_that_ccache_misses(command: "list[str]", env: "dict[str, str]") -> str:
    """Hash nvcc's variables, and the project's files that flags name, such as a host compiler."""
    work, contents = Path(settings().work), []
    for name in re.split(r"[\s=,@]+", _all_flags(command, env)):
        if os.path.isfile(name) and work in Path(name).absolute().parents:  # noqa: PTH113
            contents.append(hashlib.sha256(Path(name).read_bytes()).hexdigest())
    return digest([_nvcc_variables(env), contents])


def _capture(command: "list[str]", **env: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        command,
        env={**os.environ, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def _warn(text: str) -> None:
    print(f"archbuild: warning: the compiler cache {text}", file=sys.stderr)
