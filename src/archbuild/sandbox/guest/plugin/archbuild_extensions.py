"""A setuptools plugin that sees all of a project's extensions before the first is compiled.

It runs inside the project's setup.py, so it imports none of the other scripts. Its variables are
among those of compiler/settings.py.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

NO_KERNELS = "archbuild: error: none of the project's extensions has a CUDA source"
_GPU_CODE = (".ptx", ".cubin", ".fatbin")
# With any other command of its own, a project could compile its kernels in another way.
_HARMLESS_COMMANDS = {"build_ext", "clean", "develop", "sdist", "test"}


def look_at(distribution: Any) -> None:
    # A build may also run the setup.py of a part.
    is_the_project = Path.cwd() == Path(os.environ.get("ARCHBUILD_PROJECT", "/")).resolve()
    if not is_the_project or "bdist_wheel" not in (distribution.script_args or ()):
        return
    if left_out := os.environ.get("ARCHBUILD_WITHOUT_EXTENSIONS", "").split():
        distribution.ext_modules = [e for e in distribution.ext_modules if e.name not in left_out]
    extensions = distribution.ext_modules or []
    flags = [_nvcc_flags(each) for each in extensions if _has_cuda_source(each)]
    Path(os.environ["ARCHBUILD_EXTENSION_FLAGS"]).write_text(json.dumps(flags))
    if extensions and not flags and _leaves_out_its_kernels(distribution):
        sys.exit(NO_KERNELS)
    if not (launcher := os.environ.get("ARCHBUILD_LAUNCHER")):
        return
    # archbuild unpacks this wheel at once, and packs the final one itself.
    distribution.get_option_dict("bdist_wheel")["compression"] = ("archbuild", "stored")
    if sources := [str(name) for each in extensions for name in getattr(each, "sources", ())]:
        subprocess.call([Path(launcher).with_name("announce"), *sources])


def _has_cuda_source(extension: Any) -> bool:
    return any(str(name).endswith((".cu", ".cuh")) for name in getattr(extension, "sources", ()))


def _nvcc_flags(extension: Any) -> "list[str]":
    flags = getattr(extension, "extra_compile_args", None) or []
    return list(map(str, flags.get("nvcc") or [] if isinstance(flags, dict) else flags))


def _leaves_out_its_kernels(distribution: Any) -> bool:
    """Return whether the source has kernels, and nothing else could bring GPU code to the wheel."""
    commands = distribution.cmdclass
    builder = getattr(commands.get("build_ext"), "__module__", "")
    names = [name for _, _, files in os.walk(".") for name in files]
    return (
        bool(os.environ.get("ARCHBUILD_NEEDS_KERNELS"))
        and builder == "torch.utils.cpp_extension"
        and set(commands) <= _HARMLESS_COMMANDS
        and not any(getattr(each, "extra_objects", None) for each in distribution.ext_modules)
        and not Path(os.environ["ARCHBUILD_ARCH_RECORDS"]).exists()
        and any(name.endswith(".cu") for name in names)
        and not any(name.endswith(_GPU_CODE) for name in names)
    )
