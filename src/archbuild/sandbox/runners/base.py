"""The base of all runners. A runner runs one job in a clean environment."""

import contextlib
import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyproject_hooks

from archbuild.cache.store import remove_tree
from archbuild.plan.paths import ROOT, SCRIPTS_FOLDER, WORK, WRITABLE

GUEST_SCRIPTS = Path(__file__).parents[1] / "guest"
# Where a build sees the stand-in for its GPU.
STAND_IN = f"{ROOT}/gpu"
_SECONDS_TO_END = 5
_PROGRAMS = ("announce", "bin/ninja", "g++", "launch", "nvcc", "retarget", "stamp", "step", "stow")


class Unavailable(Exception):
    """This runner doesn't work on this machine; the text says why."""


@dataclass(frozen=True)
class Job:
    """One guest script to run.

    `mounts` maps the sandbox's fixed paths to the host's folders, which are read-only unless they
    are in WRITABLE. All other fields use the fixed paths.
    """

    python: str
    script: str
    arguments: Sequence[str]
    env: Mapping[str, str]
    mounts: Mapping[str, Path]

    @property
    def argv(self) -> list[str]:
        scripts = f"{WORK}/{SCRIPTS_FOLDER}"
        command = [self.python, f"{scripts}/{self.script}", *self.arguments]
        return [self.python, f"{scripts}/start.py", WORK, "", *command]


@dataclass(frozen=True)
class WheelJob(Job):
    """A job that builds a wheel into WORK/dist. cibuildwheel needs these extra fields."""

    python_version: str
    machine: str
    subdirectory: str
    settings: Mapping[str, str]


class Runner(ABC):
    name: str
    isolated = True
    # False if `launch` passes on the user's variables, which must then not be saved to disk.
    has_own_environment = True

    @abstractmethod
    def launch(self, job: Job) -> tuple[list[str], Mapping[str, str] | None]:
        """Return the host's command line and environment that start the job."""

    def seen_at(self, fixed_path: str, real_path: Path) -> str:
        """Return the path at which a job sees a mounted folder."""
        return fixed_path

    def stop(self, job: Job) -> None:  # noqa: B027
        """End whatever survives when the launched process is killed, such as a container."""

    def run(self, job: Job, on_line: Callable[[str], None]) -> int:
        # A container of a killed run must end first, or it could change what is written next.
        self.stop(job)
        scripts = job.mounts[WORK] / SCRIPTS_FOLDER
        # An earlier run could have left a link here, to have archbuild write through it.
        remove_tree(scripts)
        no_bytecode = shutil.ignore_patterns("__pycache__")
        shutil.copytree(GUEST_SCRIPTS, scripts, ignore=no_bytecode)
        shutil.copytree(
            pyproject_hooks.__path__[0], scripts / "pyproject_hooks", ignore=no_bytecode
        )
        for wrapper in _PROGRAMS:
            (scripts / wrapper).chmod(0o755)
        for folder in ("home", "tmp"):
            (job.mounts[WORK] / folder).mkdir(exist_ok=True)
        command, env = self.launch(job)
        # The job ends itself when this pipe closes, so even kill -9 leaves no compiler running.
        with subprocess.Popen(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            assert process.stdin and process.stdout
            try:
                for line in process.stdout:
                    on_line(line.decode(errors="replace"))
                return process.wait()
            finally:
                process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_END)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                self.stop(job)


def bind_mount(real_path: Path, fixed_path: str) -> str:
    """Return a value for --mount, which is CSV and so, unlike --volume, takes any folder name."""
    source = f"source={real_path}".replace('"', '""')
    mode = "" if fixed_path in WRITABLE else ",ro"
    return f'type=bind,"{source}",destination={fixed_path}{mode}'


def probe(command: Sequence[str | Path]) -> str:
    """Run a command and return its output. Raise Unavailable if it fails."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120
        )
    except FileNotFoundError as error:
        raise Unavailable("it is not installed") from error
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
    if result.returncode:
        complaint = (result.stderr or result.stdout).strip().splitlines()
        raise Unavailable(complaint[-1] if complaint else f"status {result.returncode}")
    return result.stdout
