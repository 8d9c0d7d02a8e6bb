"""Compiles a file of a torch extension with the slimmest headers that leave its code unchanged."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Callable  # noqa: UP035

from .commands import without_outputs
from .files import digest, write
from .includes import names_looked_up, places_of
from .reading import preprocess
from .settings import settings
from .slim_cccl import Headers
from .slim_headers import tiers

Run = Callable[..., "subprocess.CompletedProcess[str]"]


def compile_slim(command: "list[str]", run: Run) -> int:
    memo = Path(settings().slim_memo, digest(without_outputs(command)))
    try:
        known = json.loads(memo.read_text())
        is_unchanged = known["files"] == _contents(known["files"])
        if is_unchanged and known["places"] == places_of(known["names"]):
            result = run(_with_headers(command, known["headers"]))
            if not result.returncode:
                return _report(result)
    except (OSError, ValueError, LookupError, TypeError):
        pass

    full = preprocess(command)
    for headers in [*_tiers(full.own_text, full.files), {}]:
        slimmed = _with_headers(command, headers)
        if headers and not preprocess(slimmed).means_the_same_as(full):
            continue
        result = run(slimmed)
        if result.returncode in (-9, 137) or "Killed" in result.stdout:
            break
        if not result.returncode:
            names = names_looked_up(full.files)
            inputs = {
                "files": _contents([file for file in full.files if Path(file).is_file()]),
                "names": names,
                "places": places_of(names),
            }
            write(memo, json.dumps({**inputs, "headers": headers}))
            break
    return _report(result)


def _tiers(own_text: str, files: "list[str]") -> "list[Headers]":
    try:
        return list(tiers(Path(settings().torch_headers), own_text, files))
    except OSError:
        return []


def _report(result: "subprocess.CompletedProcess[str]") -> int:
    sys.stderr.write(result.stdout)
    return result.returncode


def _contents(files: "list[str]") -> "dict[str, str]":
    return {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}


def _with_headers(command: "list[str]", headers: Headers) -> "list[str]":
    if not headers:
        return command
    folder = Path(settings().slim_headers, digest(headers))
    for name, text in headers.items():
        if not (folder / name).exists():
            write(folder / name, text)
    # With this, torch's other headers include single operators in place of all.
    per_operator = ["-DAT_PER_OPERATOR_HEADERS"] if "ATen/ATen.h" in headers else []
    return [command[0], f"-I{folder}", *per_operator, *command[1:]]
