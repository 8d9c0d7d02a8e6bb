"""Picks a compile command apart, so that builds which differ in nothing real share its object."""

import re

from .costs import SOURCE_SUFFIXES
from .settings import settings

_OUTPUT_OPTIONS = ("-o", "-MF", "-MT", "-MQ")


def sources_of(command: "list[str]") -> "list[str]":
    return [word for word in command if word.endswith(SOURCE_SUFFIXES) and word[0] != "-"]


def without_outputs(command: "list[str]") -> "list[str]":
    return [w for before, w in zip(["", *command], command) if before not in _OUTPUT_OPTIONS]  # noqa: B905


def for_any_python(command: "list[str]") -> "list[str]":
    """Reach the folders named after Python's version through links that aren't.

    Their paths would otherwise be in the cache's keys, and through __FILE__ in the object.
    """
    links = versionless_links()
    return [word if word.startswith("-D") else versionless(word, links) for word in command]


def versionless_links() -> "dict[str, str]":
    paths = settings().versionless.split(":")
    return dict(zip(paths[::2], paths[1::2]))  # noqa: B905


def versionless(text: str, links: "dict[str, str]") -> str:
    for folder, link in links.items():
        text = re.sub(rf"{re.escape(folder)}(?![\w.-])", link.replace("\\", r"\\"), text)
    return text
