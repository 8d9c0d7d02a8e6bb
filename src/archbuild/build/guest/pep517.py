"""Calls one hook of the project's build backend. The request is the only argument, as JSON."""

import importlib
import json
import os
import sys
from functools import reduce
from pathlib import Path


def main() -> None:
    request = json.loads(sys.argv[1])
    os.chdir(request["project"])
    sys.path[:0] = [str(Path(folder).resolve()) for folder in request["backend_path"]]
    module, _, attributes = request["backend"].partition(":")
    backend = reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))
    hook = getattr(backend, request["hook"], None)
    if hook is None and request["hook"].startswith("get_requires"):
        answer = []
    else:
        answer = getattr(backend, request["hook"])(*request["arguments"])
    Path(request["answer"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
