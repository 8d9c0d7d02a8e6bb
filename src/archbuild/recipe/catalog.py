"""Turns a SPEC from the command line into a package."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from archbuild.errors import BadInput, suggest
from archbuild.files import read_text
from archbuild.locations import BUNDLED
from archbuild.recipe.package import Candidate, Package, Patch
from archbuild.recipe.parse import read_recipe
from archbuild.recipe.project import local_source, project_package
from archbuild.recipe.schema import Recipe

BUILT_RECORDS = BUNDLED / "recipes" / "built"


def recipe_files(user_folder: Path | None = None) -> dict[str, Path]:
    """The user's recipes replace bundled ones of the same name."""
    folders = [BUNDLED / "recipes", *([user_folder] if user_folder else [])]
    return {canonicalize_name(p.stem): p for f in folders for p in sorted(f.glob("*.toml"))}


def built_records(name: str) -> list[dict[str, Any]]:
    """What passed the gate, as tools/keep_records.py noted it."""
    records = (json.loads(read_text(path)) for path in sorted(BUILT_RECORDS.glob(f"{name}-*.json")))
    return [record for record in records if record["package"] == name]


def load_package(spec: str, recipes: Path | None = None, source: Path | None = None) -> Package:
    files = recipe_files(recipes)
    try:
        requirement = Requirement(spec)
    except InvalidRequirement:
        requirement = None
    # A recipe wins over a folder of the same name; ./vllm means the folder.
    if requirement is None or canonicalize_name(requirement.name) not in files:
        path = Path(spec).expanduser()
        if not spec or not path.exists():
            raise _unknown(spec, requirement, list(files))
        if source:
            raise BadInput("--source replaces a recipe's source", "Give the path alone.")
        return project_package(path)
    if requirement.extras or requirement.marker or requirement.url:
        raise BadInput(f"{spec!r} has more than a name and a version", f"Write {requirement.name}.")

    path = files[canonicalize_name(requirement.name)]
    recipe = read_recipe(path)
    if canonicalize_name(recipe.name) != canonicalize_name(path.stem):
        raise BadInput(f"{path} holds the recipe {recipe.name!r}", f"Rename it {recipe.name}.toml.")
    package = _recipe_package(recipe, path.parent, str(requirement.specifier))
    covered = [str(candidate.version) for candidate in package.candidates]
    if not any(requirement.specifier.filter(covered, prereleases=True)):
        raise BadInput(f"no recipe covers {spec}", f"Covered versions: {', '.join(covered)}.")
    return _with_source(package, source) if source else package


def _unknown(spec: str, requirement: Requirement | None, names: Sequence[str]) -> BadInput:
    if requirement:
        remedy = f"{suggest(requirement.name, names)} A project's path needs no recipe."
        return BadInput(f"no recipe or path named {requirement.name!r}", remedy)
    if re.search(r"[/\\]|^[.~]", spec):
        return BadInput(f"no such project: {spec}", "Give a project's folder or its sdist.")
    return BadInput(f"can't read {spec!r}", "Write NAME, NAME==VERSION, or a project's path.")


def _recipe_package(recipe: Recipe, folder: Path, wanted: str) -> Package:
    releases = sorted(recipe.release, key=lambda release: Version(release.version), reverse=True)
    patch_names = {
        name
        for section in (recipe, *releases)
        for settings in (section, *section.when)
        for name in settings.patches
    }
    return Package(
        name=recipe.name,
        spelled=recipe.name,
        wanted=wanted,
        candidates=tuple(
            Candidate(
                release.version,
                release.source,
                (recipe, release),
                release.memory_per_job_gb,
                release.drops_suffixes,
                release.subdirectory,
            )
            for release in releases
        ),
        patches={name: _read_patch(name, folder) for name in sorted(patch_names)},
        built=frozenset(record["combination"] for record in built_records(recipe.name)),
    )


def _read_patch(name: str, recipe_folder: Path) -> Patch:
    folders = [recipe_folder / "patches", recipe_folder.parent / "patches", BUNDLED / "patches"]
    for folder in folders:
        if (folder / name).is_file():
            return Patch(name=name, text=read_text(folder / name))
    raise BadInput(f"the recipe's patch {name} is missing", f"Put it at {folders[0] / name}.")


def _with_source(package: Package, path: Path) -> Package:
    source = local_source(path)
    candidates = [replace(c, source=source, local_path=path.resolve()) for c in package.candidates]
    return replace(package, candidates=tuple(candidates))
