"""Finds recipes, and loads the package that a SPEC on the command line names."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from archbuild.errors import BadInput, suggest
from archbuild.files import read_text
from archbuild.locations import BUNDLED
from archbuild.recipe.knowledge import NO_SOURCE_YET, candidate_for, outlines, pinned_candidates
from archbuild.recipe.own_source import candidates_of_tree, tree_version
from archbuild.recipe.package import Candidate, Origin, Package
from archbuild.recipe.parse import read_recipe
from archbuild.recipe.patch import read_patch
from archbuild.recipe.schema import Recipe, Source
from archbuild.recipe.source_facts import SourceFacts
from archbuild.recipe.tree import LocalSource, local_source
from archbuild.recipe.versions import is_exact

BUILT_RECORDS = BUNDLED / "recipes" / "built"
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".zip", ".whl")
_INDEX_NAME = re.compile(r"""(?m)^\s*sdist\s*=\s*["']([\w.-]+)""")


def recipe_files(user_folder: Path | None = None) -> dict[str, Path]:
    """Return each recipe's file by name. The user's recipes replace bundled ones."""
    folders = [BUNDLED / "recipes", *([user_folder] if user_folder else [])]
    return {canonicalize_name(p.stem): p for f in folders for p in sorted(f.glob("*.toml"))}


def built_records(name: str) -> list[dict[str, Any]]:
    """Return the bundled records of this package's builds. tools/keep_records.py writes them."""
    records = map(_read_record, sorted(BUILT_RECORDS.glob(f"{name}-*.json")))
    return [record for record in records if record["package"] == name]


@cache
def _read_record(path: Path) -> Any:
    return json.loads(path.read_bytes())


def load_package(
    spec: str,
    recipes: Path | None = None,
    source: Path | None = None,
    relative_to: Path = Path(),
    on_index: bool = False,
) -> Package:
    """Load a recipe with its dependencies, or the project at a path. It needs no network.

    `recipes` is the user's recipe folder, and `source` a tree to build in place of the recipe's.
    With `on_index`, the caller will look up a name or a version that no recipe pins.
    """
    files = recipe_files(recipes)
    try:
        requirement = Requirement(spec)
    except InvalidRequirement:
        requirement = None
    # A recipe wins over a folder of the same name; ./vllm means the folder.
    if requirement is None or canonicalize_name(requirement.name) not in files:
        path = relative_to / Path(spec).expanduser()
        if spec and path.exists():
            if source:
                raise BadInput("--source replaces a recipe's source", "Give the path alone.")
            return _path_package(path, recipes)
        if not requirement or not on_index or spec.endswith(_ARCHIVE_SUFFIXES):
            raise _unknown_spec(spec, requirement, list(files))
    if requirement.extras or requirement.marker or requirement.url:
        remedy = f"Write {requirement.name}{requirement.specifier}, a path, or git+URL."
        raise BadInput(f"{spec!r} has more than a name and a version", remedy)
    name, wanted = canonicalize_name(requirement.name), str(requirement.specifier)
    if not (recipe_name := recipe_for(name, recipes)):
        if source:
            return replace(_path_package(source, recipes), spelled=name)
        return Package(name, name, (), wanted, built=_built(name) or None, index_name=name)
    package = replace(_load_recipe(recipe_name, files, ()), wanted=wanted)
    if source:
        return _with_tree(package, source)
    if not (on_index and package.index_name):
        _check_covered(package, "")
    return package


def recipe_for(name: str, recipes: Path | None) -> str | None:
    """Return the recipe for a project, which may have another name on the index."""
    files = recipe_files(recipes)
    if name in files:
        return name
    for each, path in files.items():
        # Parsing every recipe would slow each plan down.
        written = _INDEX_NAME.search(read_text(path))
        if written and canonicalize_name(written[1]) == name == read_recipe(path).index_name:
            return each
    return None


def is_python_project(path: Path) -> bool:
    return path.is_file() or any((path / name).is_file() for name in ("pyproject.toml", "setup.py"))


def project_package(path: Path) -> Package:
    """Return the package for a project's folder or sdist, by its own files alone."""
    from archbuild.recipe.project import read_facts

    facts = read_facts(path)
    source, tree = local_source(path), path.resolve()
    candidate = candidate_for(None, facts.version, source, "path", facts, local_path=tree)
    return Package(name=facts.name, spelled=str(path), candidates=(candidate,))


def _path_package(path: Path, recipes: Path | None) -> Package:
    package = project_package(path)
    if not (known := _recipe_of_project(package.name, recipes)):
        return package
    (own,) = package.candidates
    assert own.source
    candidates = candidates_of_tree(known, own.source, "path", own.facts, tree_version(path), path)
    return replace(known, spelled=str(path), candidates=candidates, index_name=None)


def package_for_source(
    name: str,
    recipes: Path | None,
    source: Source,
    origin: Origin,
    facts: SourceFacts | None,
    version: str | None,
) -> Package:
    """Return the package for one source of the project `name`, with its recipe if it has one."""
    if not (known := _recipe_of_project(name, recipes)):
        return Package(name, name, (candidate_for(None, version, source, origin, facts),))
    candidates = candidates_of_tree(known, source, origin, facts, version)
    return replace(known, candidates=candidates, index_name=None)


def _recipe_of_project(name: str, recipes: Path | None) -> Package | None:
    """Return the recipe of that name, unless it is for a server or cuts from another project."""
    if not (recipe_name := recipe_for(name, recipes)):
        return None
    package = _load_recipe(recipe_name, recipe_files(recipes), ())
    is_whole = all(each.source and not each.subdirectory for each in package.candidates)
    return package if is_whole or package.index_name else None


def _with_tree(package: Package, tree: Path) -> Package:
    from archbuild.recipe.project import read_facts

    assert package.recipe
    if any(release.server for release in package.recipe.release):
        raise BadInput(f"{package.name} has no source to replace", "Build its parts one by one.")
    version = tree_version(tree)
    is_cut = all(each.cmake_wheel or each.subdirectory for each in outlines(package.recipe))
    facts = read_facts(tree) if is_python_project(tree) and not is_cut else None
    candidates = candidates_of_tree(package, local_source(tree), "path", facts, version, tree)
    package = replace(package, candidates=candidates, index_name=None)
    _check_covered(package, "")
    return package


def unread_package(name: str, version: str, recipes: Path | None = None) -> Package:
    """Return one version as its recipe alone knows it, to see with no network if it can fit.

    Its plan can't be built unless the recipe pins it. Raise BadInput if there is no such source.
    """
    return with_unread_releases(load_package(f"{name}=={version}", recipes, on_index=True))


def with_unread_releases(package: Package) -> Package:
    """Give the package, and each that it depends on, a candidate where the recipe pins none."""
    dependencies = {text: with_unread_releases(p) for text, p in package.dependencies.items()}
    package = replace(package, dependencies=dependencies)
    if package.wanted_candidates or not package.wanted:
        return package
    named = [each.version for each in SpecifierSet(package.wanted) if is_exact(str(each))]
    unread = [candidate_for(package.recipe, each, NO_SOURCE_YET, "index") for each in named]
    unread += outlines(package.recipe) if package.recipe and not named else []
    return replace(package, candidates=tuple(unread))


def load_for_checking(name: str, recipes: Path | None) -> Package:
    """Load a recipe, even one that has no source and so can be built only with --source."""
    return _load_recipe(canonicalize_name(name), recipe_files(recipes), ())


def _load_recipe(name: str, files: Mapping[str, Path], dependents: Sequence[str]) -> Package:
    if name in dependents:
        cycle = " -> ".join([*dependents[dependents.index(name) :], name])
        raise BadInput(f"the recipes' dependencies form a cycle: {cycle}", "Remove one `depends`.")
    if name not in files:
        raise BadInput(
            f"{dependents[-1]} depends on {name}, which has no recipe", suggest(name, files)
        )
    path = files[name]
    recipe = read_recipe(path)
    if canonicalize_name(recipe.name) != canonicalize_name(path.stem):
        raise BadInput(f"{path} holds the recipe {recipe.name!r}", f"Rename it {recipe.name}.toml.")
    dependencies = {}
    for text in _all_items(recipe, "depends"):
        required = Requirement(text)
        dependency = _load_recipe(canonicalize_name(required.name), files, (*dependents, name))
        dependencies[text] = replace(dependency, wanted=str(required.specifier))
        if not dependency.index_name:
            _check_covered(dependencies[text], f", which {name} depends on")
    return replace(_recipe_package(recipe, path.parent), dependencies=dependencies)


def _check_covered(package: Package, needed_by: str) -> None:
    if not package.wanted_candidates:
        covered = ", ".join(str(candidate.version) for candidate in package.candidates)
        remedy = f"Covered versions: {covered or 'none without --source'}."
        raise BadInput(f"no recipe covers {package.name}{package.wanted}{needed_by}", remedy)


def _built(name: str) -> frozenset[str]:
    return frozenset(record["combination"] for record in built_records(name))


def _all_items(recipe: Recipe, key: str) -> list[str]:
    """Return the items of a list setting, from all of the recipe's releases and conditions."""
    return sorted({item for layer in recipe.layers for item in getattr(layer, key)})


def _unknown_spec(spec: str, requirement: Requirement | None, names: Sequence[str]) -> BadInput:
    if requirement and not spec.endswith(_ARCHIVE_SUFFIXES):
        remedy = f"{suggest(requirement.name, names)} A project's path needs no recipe."
        return BadInput(f"no recipe or path named {requirement.name!r}", remedy)
    if slip := re.fullmatch(r"([\w.-]+)=(\d[\w.*+]*)", spec):
        return BadInput(f"can't read {spec!r}", f"Did you mean `==`? Write {slip[1]}=={slip[2]}.")
    if "://" in spec:
        remedy = "For a repository, write git+URL. For an archive, download it and give its path."
        return BadInput(f"can't build from the address {spec}", remedy)
    if requirement or re.search(r"[/\\]|^[.~]", spec):
        return BadInput(f"no such project: {spec}", "Give a project's folder or its sdist.")
    return BadInput(
        f"can't read {spec!r}", "Write NAME, NAME==VERSION, git+URL, or a project's path."
    )


def _recipe_package(recipe: Recipe, folder: Path) -> Package:
    return Package(
        name=recipe.name,
        spelled=recipe.name,
        candidates=pinned_candidates(recipe),
        index_name=recipe.index_name,
        recipe=recipe,
        patches={
            name: read_patch(name, _find_file(folder, "patches", name))
            for name in _all_items(recipe, "patches")
        },
        kernel_tests={
            name: _find_file(folder, "checks", name) for name in _all_items(recipe, "kernel_tests")
        },
        scenario_scripts={
            scenario.script: _find_file(folder, "scenarios", scenario.script)
            for layer in recipe.layers
            for scenario in layer.scenarios.values()
        },
        built=_built(recipe.name),
    )


def _find_file(recipe_folder: Path, kind: str, name: str) -> Path:
    """Find a patch or a script: in the recipe's folder, beside it, or among the bundled."""
    folders = [recipe_folder / kind, recipe_folder.parent / kind, BUNDLED / kind]
    for folder in (*folders, BUNDLED / "recipes" / kind):
        if (folder / name).is_file():
            return folder / name
    what = {"patches": "patch", "checks": "kernel test", "scenarios": "scenario"}[kind]
    raise BadInput(f"the recipe's {what} {name} is missing", f"Put it at {folders[0] / name}.")


def recorded_packages() -> list[Package]:
    """Return the projects that have a kept record, and no recipe."""
    names = {json.loads(path.read_bytes())["package"] for path in BUILT_RECORDS.glob("*.json")}
    return [load_package(name, on_index=True) for name in sorted(names - recipe_files().keys())]


def recorded_trees(package: Package) -> list[Candidate]:
    """Return a candidate for each --source tree that a kept record was built from."""
    if not package.recipe:
        return []
    records = built_records(package.name)
    trees = sorted({(r["tree"]["version"], r["tree"]["digest"]) for r in records if "tree" in r})
    return [
        candidate_for(package.recipe, version, LocalSource(digest=digest), "path")
        for version, digest in trees
    ]
