"""Reads what a PEP 517 project states about its build, without running it."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from archbuild.errors import BadInput
from archbuild.files import parse_toml
from archbuild.recipe.habits import limits
from archbuild.recipe.habits.archs import arch_needs, arch_settings
from archbuild.recipe.habits.build_files import BuildFiles, find_build_files
from archbuild.recipe.habits.extensions import leaving_out
from archbuild.recipe.habits.metadata import Metadata, assigned_version, read_metadata
from archbuild.recipe.habits.obstacles import find_obstacle
from archbuild.recipe.habits.setting import Setting
from archbuild.recipe.habits.subprojects import subprojects
from archbuild.recipe.habits.supplies import python_needs, supply_settings
from archbuild.recipe.habits.switches import other_switches, switch_settings
from archbuild.recipe.project_files import BUILD_FILES, ProjectFiles, read_files
from archbuild.recipe.schema import ArchVariable, Need, Section
from archbuild.recipe.source_facts import SourceFacts

_COMPRESSES = re.compile(rb"-compress-mode(?![= ](?:speed|none))")
_GB_PER_JOB = 2.0
_GB_PER_TORCH_JOB = 3.0


@contextmanager
def _as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput(f"{path} is not a whole sdist", "Give a .tar.gz or a folder.") from error
    except OSError as error:
        raise BadInput(
            f"can't read {path}: {error}", "Check the path and its permissions."
        ) from error
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} has invalid metadata: {error}", "Correct it.") from error


def declared_version(path: Path) -> Version | None:
    """Return the version that a folder or an sdist states statically, if any."""
    with _as_bad_input(path):
        return version_in(_build_files(path, read_files(path)))


def version_in(build: BuildFiles) -> Version | None:
    metadata = read_metadata(build)
    try:
        return Version(metadata.version or assigned_version(build, metadata.name) or "")
    except InvalidVersion:
        return None


def read_facts(path: Path) -> SourceFacts:
    """Return what a project's folder or sdist states about its build."""
    return read_project(path)[0]


def read_project(path: Path) -> tuple[SourceFacts, BuildFiles]:
    """Return a project's facts, and the files that they were read from."""
    with _as_bad_input(path):
        if path.is_dir() and not any((path / name).is_file() for name in BUILD_FILES[:2]):
            raise _not_a_project(path)
        files = read_files(path)
        if not files.scripts.keys() & BUILD_FILES[:2]:
            raise _not_a_project(path)
        build = _build_files(path, files)
        return _facts(path, build), build


def _not_a_project(path: Path) -> BadInput:
    return BadInput(
        f"{path} has no pyproject.toml or setup.py", "Give a project's top folder, or its sdist."
    )


def _build_files(path: Path, files: ProjectFiles) -> BuildFiles:
    pyproject = parse_toml(files.text("pyproject.toml"), path / "pyproject.toml")
    return find_build_files(files, pyproject)


def _facts(path: Path, build: BuildFiles) -> SourceFacts:
    metadata = read_metadata(build)
    with_torch = limits.uses_torch(build, metadata)
    switches = switch_settings(build)
    env = {each.name: str(each.value) for each in switches if each.kind == "env"}
    left_out, warnings = leaving_out(build, env)
    found = [
        *switches,
        *left_out,
        *arch_settings(build),
        *supply_settings(build, metadata),
    ]
    first: dict[str, Setting] = {}
    for setting in found:
        first.setdefault(setting.label, setting)
    settings = list(first.values())
    section = Section(
        needs=tuple(dict.fromkeys(_needs(build, metadata, with_torch))),
        torch_companions=limits.torch_companions(metadata) if with_torch else {},
        uses=tuple(canonicalize_name(each.name) for each in metadata.at_run_time),
        warnings=warnings,
        **_recipe_keys(settings),
    )
    stated = (metadata.name or path.resolve().name).lower()
    name = re.sub(r"[^a-z0-9]+", "-", stated).strip("-") or "project"
    return SourceFacts(
        name=name,
        version=metadata.version,
        settings=section,
        reasons={setting.label: setting.reason for setting in settings},
        memory_per_job_gb=_GB_PER_TORCH_JOB if with_torch else _GB_PER_JOB,
        compresses_fatbins=_compresses(build.files),
        obstacle=find_obstacle(build, name, section.env),
        switches=other_switches(build, settings),
        subprojects=subprojects(build),
    )


def _needs(build: BuildFiles, metadata: Metadata, with_torch: bool) -> Iterator[Need]:
    if metadata.python:
        yield Need(python=metadata.python, reason="the project's requires-python")
    if with_torch:
        yield from limits.torch_needs(metadata)
    yield from python_needs(build)
    yield from limits.checked_needs(build, with_torch)
    yield from arch_needs(build)


def _recipe_keys(settings: Sequence[Setting]) -> dict[str, Any]:
    def plain(kind: str) -> dict[str, object]:
        fitting = (each for each in settings if each.kind == kind)
        return {s.name: s.value for s in fitting if not isinstance(s.value, ArchVariable)}

    return {
        "env": plain("env"),
        "cmake": plain("cmake"),
        "arch_variables": {s.name: s.value for s in settings if isinstance(s.value, ArchVariable)},
        "build_requires": tuple(plain("requires")),
        "conda": tuple(plain("conda")),
    }


def _compresses(files: ProjectFiles) -> bool:
    return any(
        name.endswith(("setup.py", "CMakeLists.txt", ".cmake")) and _COMPRESSES.search(content)
        for name, content in files.scripts.items()
    )
