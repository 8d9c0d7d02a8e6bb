"""Reads a recipe file, with errors that point at the line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from archbuild.errors import BadInput, suggest
from archbuild.files import parse_toml, read_text
from archbuild.recipe.schema import FORMAT, Recipe

Location = Sequence[str | int]


def read_recipe(path: Path) -> Recipe:
    text = read_text(path)
    content = parse_toml(text, path)
    if isinstance(content.get("format"), int) and content["format"] > FORMAT:
        raise BadInput(
            f"{path} has recipe format {content['format']}; this archbuild reads up to {FORMAT}",
            "Upgrade archbuild.",
        )
    try:
        return Recipe.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the spelling is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        location = first["loc"]
        where = f"{path}:{_line_of(text, content, location)}"
        if first["type"] == "extra_forbidden":
            key = str(location[-1])
            remedy = suggest(key, _valid_keys(location[:-1]))
            raise BadInput(f"{where}: unknown key {key!r}", remedy) from error
        keys = ".".join(part for part in location if isinstance(part, str)) or "recipe"
        problem = first["msg"].removeprefix("Value error, ")
        raise BadInput(f"{where}: {keys}: {problem}", "See docs/recipes.md.") from error


def _depth(content: Any, location: Location) -> int:
    for depth, part in enumerate(location):
        try:
            content = content[part]
        except (KeyError, IndexError, TypeError):
            return depth
    return len(location)


def _line_of(text: str, content: dict[str, Any], location: Location) -> int:
    """TOML parsers keep no positions, so find the shortest start of the file that has the key."""
    present = location[: _depth(content, location)]
    lines = text.split("\n")
    statement_start = 0
    for end in range(1, len(lines) + 1):
        try:
            partial = parse_toml("\n".join(lines[:end]), "")
        except BadInput:
            continue
        if _depth(partial, present) == len(present):
            key = re.compile(rf"\b{re.escape(str(present[-1]))}\s*=" if present else "")
            within = (n for n in range(statement_start, end) if key.search(lines[n]))
            return next(within, statement_start) + 1
        statement_start = end
    return 1


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and not get_args(annotation):
        if issubclass(annotation, BaseModel):
            yield annotation
    else:
        for argument in get_args(annotation):
            yield from _models_in(argument)


def _valid_keys(location: Location) -> list[str]:
    model: type[BaseModel] = Recipe
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return list(model.model_fields)
