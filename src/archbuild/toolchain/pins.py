"""Checks requirements that a project wrote, before any tool on the host sees them."""

import platform
from collections.abc import Iterable, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from archbuild.errors import BuildFailed
from archbuild.recipe.markers import applies_on
from archbuild.redact import without_secrets

_REMEDY = "Write NAME, NAME==VERSION or NAME @ URL, as PEP 508 describes."


def valid_requirement(text: object) -> Requirement | None:
    """Return one PEP 508 requirement. Anything else could carry options, such as --index-url."""
    try:
        requirement = Requirement(text) if isinstance(text, str) else None
    except (InvalidRequirement, RecursionError):
        return None
    # A marker's string can hold a line break, and an installer reads each line by itself.
    return requirement if str(requirement).isprintable() else None


def parse_requirement(text: object) -> Requirement:
    """Return a valid requirement, or raise BuildFailed."""
    if not (requirement := valid_requirement(text)):
        raise BuildFailed(f"{text!r:.200} is not a valid build requirement", _REMEDY)
    return requirement


def applies(requirement: Requirement, python: str, extras: Iterable[str] = ()) -> bool:
    """Return whether a requirement's marker holds for a build here, with any of the extras."""
    try:
        return applies_on(requirement, python, platform.machine(), extras)
    except (ValueError, KeyError) as error:
        raise BuildFailed(f"can't tell whether {requirement} applies: {error}", _REMEDY) from error


def unmet(requirements: Sequence[str], pins: Sequence[str], python: str) -> list[str]:
    """Return the requirements that the pins don't satisfy."""
    pinned = dict(pin.split("==") for pin in pins if "==" in pin and "@" not in pin)
    return [
        str(requirement)
        for requirement in map(parse_requirement, requirements)
        if applies(requirement, python)
        if requirement.extras
        or requirement.url
        or (version := pinned.get(canonicalize_name(requirement.name))) is None
        or not requirement.specifier.contains(version, prereleases=True)
    ]


def exactly(pin: Requirement | str) -> str:
    """Return `name==1.0` in a form that rules out 1.0+cpu, which an installer would prefer."""
    return str(pin).replace("==", "===", 1)


def direct_pin(requirement: Requirement) -> str:
    """Return how a lock names a requirement that has a URL. Locks are published, so no secret."""
    return f"{canonicalize_name(requirement.name)} @ {without_secrets(str(requirement.url))}"
