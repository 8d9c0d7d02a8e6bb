"""Tells which of a conda prefix's packages would be there without its Python."""

import json
from pathlib import Path


def apart_from_python(prefix: Path) -> list[str]:
    """Return the packages' hashes, less Python's and those of what only Python needs."""
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    packages = {record["name"]: record for record in records}
    needs = {
        name: {spec.split()[0] for spec in record["depends"]} & packages.keys()
        for name, record in packages.items()
    }
    others = packages.keys() - _with_needs({"python"}, needs)
    kept = _with_needs(others, needs | {"python": set()}) - {"python"}
    return sorted(packages[name]["sha256"] for name in kept)


def _with_needs(names: set[str], needs: dict[str, set[str]]) -> set[str]:
    more = names.union(*(needs[name] for name in names))
    return names if more == names else _with_needs(more, needs)
