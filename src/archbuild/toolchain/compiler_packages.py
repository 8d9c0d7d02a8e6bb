"""Tells which of a conda prefix's packages can shape what its compilers write."""

import json
from pathlib import Path

# These only run a build. The compiler cache hashes those of their headers that a file reads.
_BYSTANDERS = {"python", "git"}


def compiler_packages(prefix: Path) -> list[str]:
    """Return the packages' hashes, less the bystanders' and those of what only they need."""
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    packages = {record["name"]: record for record in records}
    needs = {
        name: {spec.split()[0] for spec in record["depends"]} & packages.keys()
        for name, record in packages.items()
    }
    others = packages.keys() - _with_needs(_BYSTANDERS & packages.keys(), needs)
    kept = _with_needs(others, {name: needed - _BYSTANDERS for name, needed in needs.items()})
    return sorted(packages[name]["sha256"] for name in kept)


def _with_needs(names: set[str], needs: dict[str, set[str]]) -> set[str]:
    more = names.union(*(needs[name] for name in names))
    return names if more == names else _with_needs(more, needs)
