"""The ARCHBUILD_* variables that the host passes to the compiler wrappers in the sandbox."""

import os
from typing import NamedTuple

# The file in `steps` that lists the steps that were not run.
REUSED = "reused"


class LauncherSettings(NamedTuple):
    """Each field is the variable ARCHBUILD_<FIELD>. Paths are as the sandbox sees them."""

    # The folder that holds the sources and all that the build writes.
    work: str = ""
    # The toolchain's prefix, the launcher script, and the real ninja and g++.
    toolchain: str = ""
    launcher: str = ""
    ninja: str = ""
    cxx: str = ""
    # The script that fits nvcc's arch flags to the targets. Empty once they have been fitted.
    retarget: str = ""
    # The targets as JSON, and the folder for a record of each file's archs.
    targets: str = ""
    arch_records: str = ""
    # As JSON, the globs of the files that each toggle leaves out, relative to `work`.
    left_out: str = ""
    # For the setuptools plugin: the project's folder, the file for each extension's nvcc flags,
    # and "1" if the wheel must have GPU code of its own.
    project: str = ""
    extension_flags: str = ""
    needs_kernels: str = ""
    # Also for that plugin: the extensions to leave out. The plan's variables hold this one.
    without_extensions: str = ""
    # The recipe's cost rules as JSON, and the folder of costs that earlier builds measured.
    costs: str = ""
    measured_costs: str = ""
    # The file with each source's seconds in a recorded build, and the file for this one's progress.
    recorded_seconds: str = ""
    journal: str = ""
    # The memory that all compilers may share, and the folder where each claims its part.
    memory_gb: str = ""
    claims: str = ""
    # Each folder that has Python's version in its name, then a link to it. Colons part them.
    versionless: str = ""
    # The folders of Python and its packages, whose headers the compiler cache's key doesn't cover.
    header_folders: str = ""
    # The wrapper around nvcc's steps, and the folder for the intermediate files of nvcc runs.
    step: str = ""
    kept_steps: str = ""
    # One nvcc run's own folder in kept_steps. The launcher sets this one.
    steps: str = ""
    # For slim headers: torch's include folder, the slim copies, and the tier chosen for each file.
    torch_headers: str = ""
    slim_headers: str = ""
    slim_memo: str = ""
    # The ccache program. Empty if the compiler cache is off.
    ccache: str = ""

    def variables(self) -> "dict[str, str]":
        return {_variable(name): value for name, value in self._asdict().items() if value}


def settings() -> LauncherSettings:
    """Read the settings from this process's environment."""
    values = (os.environ.get(_variable(name), "") for name in LauncherSettings._fields)
    return LauncherSettings(*values)


def _variable(field: str) -> str:
    return f"ARCHBUILD_{field.upper()}"
