"""Picks the first real error out of a tool's output."""

import re
from collections.abc import Sequence

_CONTEXT_LINES = 4
_MAX_LINE = 300
_KILLED = re.compile(r"code=137|^Killed\b|Killed signal|signal 9\b|out of memory|memory exhausted")
# The most telling kind first; within a kind, the first line wins.
_ERRORS = tuple(
    re.compile(pattern)
    for pattern in (
        r"[:)] (fatal |catastrophic )?error( #[\w-]+)?\s*:|^\S+ (fatal|error) +:|; (error|fatal) +:"
        r"|undefined reference to|ld: cannot find",
        r"^CMake Error",
        r"Hunk #\d+ FAILED|can't find file to patch|Reversed \(or previously applied\)|^patch: \*",
        r"^(?!subprocess\.)[\w.]*(Error|Exception): ",
        r"^\s*(\xd7|error:|ERROR:|Error:|fatal:|bwrap:)",
    )
)
_REMEDIES = (
    ("No space left on device", "Free some disk, or move the cache with --cache-dir."),
    (
        r"Could not resolve host|Temporary failure in name resolution|Network is unreachable",
        "A download failed. The compile step has no network, so what it needs must be a build "
        "requirement or a recipe's source; for other steps, check the connection.",
    ),
    (
        r"ModuleNotFoundError: No module named",
        "Add that module to the project's build-system.requires or the recipe's build_requires.",
    ),
    (
        r"Unsupported gpu architecture|requires \.target sm_\d+ or higher",
        "The code or its build script asks for another GPU; see its toggles or an older version.",
    ),
)


def explain(lines: Sequence[str], status: int) -> tuple[str, str | None]:
    """The cause, and a remedy where the cause is of a known kind."""
    if status in (-9, 137) or any(_KILLED.search(line) for line in lines):
        return (
            "A process was killed, most likely for lack of memory.",
            "Run it again with fewer --jobs; finished files are kept.",
        )
    cause = "\n".join(line[:_MAX_LINE].rstrip() for line in _first_error(lines))
    remedy = next((remedy for pattern, remedy in _REMEDIES if re.search(pattern, cause)), None)
    return cause or f"It ended with status {status} and said nothing.", remedy


def _first_error(lines: Sequence[str]) -> list[str]:
    for pattern in _ERRORS:
        for index, line in enumerate(lines):
            if pattern.search(line[:2000]):
                shown = [line]
                for following in lines[index + 1 : index + 1 + _CONTEXT_LINES]:
                    if not following.startswith(" "):
                        break
                    shown.append(following)
                return shown
    return [line for line in lines if line.strip()][-_CONTEXT_LINES:]
