"""Loads a wheel's binaries, each in a separate process, and reports how each fared."""

import contextlib
import ctypes
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

_LINKED_ONLY = 3
_OUTCOMES = {0: "loaded", _LINKED_ONLY << 8: "linked"}


def _load(path: str, module: "str | None", siblings: "list[str]") -> int:
    try:
        ctypes.CDLL(path, os.RTLD_NOW)
    except OSError:
        # A plugin takes symbols from a library that its package loads first.
        for sibling in siblings:
            with contextlib.suppress(OSError):
                ctypes.CDLL(sibling, os.RTLD_GLOBAL)
        ctypes.CDLL(path, os.RTLD_NOW)
    spec = importlib.util.spec_from_file_location(module, path) if module else None
    if spec and spec.loader:
        try:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
        except ImportError as error:
            # The module imports a runtime dependency that the build didn't install.
            if isinstance(error, ModuleNotFoundError) or isinstance(
                error.__cause__ or error.__context__, ModuleNotFoundError
            ):
                return _LINKED_ONLY
            raise
    return 0


def _load_lazily(path: str, needed: "list[str]") -> int:
    """Load with lazy binding, which ctypes doesn't offer, and look up the `needed` symbols."""
    process = ctypes.CDLL(None)
    process.dlopen.restype, process.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    if not (handle := process.dlopen(os.fsencode(path), os.RTLD_LAZY)):
        raise OSError(os.fsdecode(process.dlerror()))
    library = ctypes.CDLL(path, handle=handle)
    for symbol in needed:
        # A symbol that neither has raises AttributeError.
        with contextlib.suppress(AttributeError):
            process[symbol]
            continue
        library[symbol]
    return 0


def _in_a_child(load: "Callable[[], int]") -> str:
    """Return "loaded", "linked" or what went wrong."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os._exit(load())
        except BaseException as error:
            os.write(writer, f"{type(error).__name__}: {error}".encode()[:2000])
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as pipe:
        complaint = pipe.read()
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        complaint = f"it crashed with signal {os.WTERMSIG(status)}"
    return _OUTCOMES.get(status) or complaint or "it ended the process"


def main() -> None:
    request = json.loads(sys.argv[1])
    sys.path[0] = request["site"]
    for module in request["first"]:
        importlib.import_module(module)
    modules, lazy = request["binaries"], request["lazy"]
    paths = {name: str(Path(request["site"], name)) for name in modules}
    libraries = [path for name, path in paths.items() if not modules[name]]

    def load(name: str, after: "Iterable[str]" = ()) -> int:
        for earlier in after:
            load(earlier)
        if name in lazy:
            return _load_lazily(paths[name], lazy[name])
        return _load(paths[name], modules[name], libraries)

    results = {name: _in_a_child(partial(load, name)) for name in modules}
    # A binary may start from what another has registered, such as a class for torch.
    good = [name for name in modules if results[name] in _OUTCOMES.values()]
    for name in modules:
        if good and name not in good:
            results[name] = _in_a_child(partial(load, name, good))
    Path(request["answer"]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
