"""Gives each nvcc run a folder for its intermediate files, where one_step.py finds them.

Its name depends only on what is compiled. nvcc's own names hold its process id, and reach the
object's symbols.
"""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from .commands import without_outputs
from .files import digest
from .settings import REUSED, LauncherSettings, settings
from .slim import Run

GOING_ON = "archbuild: going on from an earlier run of"
_OWN_CHOICE = ("-keep", "-save-temps", "-objtemp", "-objdir-as-tempdir")


def with_kept_steps(run: Run) -> Run:
    def run_keeping(command: "list[str]") -> "subprocess.CompletedProcess[str]":
        flags = os.environ.get("NVCC_APPEND_FLAGS", "")
        options = [f"-{word.lstrip('-')}" for word in (*command, *flags.split())]
        if Path(command[0]).name != "nvcc" or any(o.startswith(_OWN_CHOICE) for o in options):
            return run(command)
        folder = Path(settings().kept_steps, digest(without_outputs(command)))
        folder.parent.mkdir(parents=True, exist_ok=True)
        flags += f" --keep --keep-dir={folder}"
        # Two targets may compile the same file with the same flags.
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            steps = LauncherSettings(steps=str(folder)).variables()
            result = run(command, NVCC_APPEND_FLAGS=flags, **steps)
            if (reused := folder / REUSED).exists():
                result.stdout += "".join(f"{GOING_ON} {n}\n" for n in reused.read_text().split())
            shutil.rmtree(folder, ignore_errors=True)
        return result

    return run_keeping
