"""Asks pip for the user's settings."""

import ast
import os
import subprocess
import sys
from functools import cache
from pathlib import Path


@cache
def pip_settings() -> dict[str, str]:
    env = dict(os.environ)
    if env.get("PIP_CONFIG_FILE"):
        env["PIP_CONFIG_FILE"] = str(Path(env["PIP_CONFIG_FILE"]).absolute())
    # In the user's folder, `python -m` would run a project's own pip.py.
    command = [sys.executable, "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True, cwd="/", env=env).stdout
    entries = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, value in entries.items()
        if key.startswith(section)
    }
