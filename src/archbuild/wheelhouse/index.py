"""Writes a target's simple index, as HTML (PEP 503) and as JSON (PEP 691)."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name

from archbuild.files import write_atomically
from archbuild.wheelhouse.record import Record


def write_index(target: Path, records: Iterable[Record]) -> None:
    projects: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.filename):
        projects[canonicalize_name(record.distribution)].append(record)

    for name, wheels in projects.items():
        urls = [f"../../{quote(wheel.filename)}" for wheel in wheels]
        pairs = list(zip(wheels, urls, strict=True))
        links = {wheel.filename: f"{url}#sha256={wheel.sha256}" for wheel, url in pairs}
        files = [
            {"filename": w.filename, "url": url, "hashes": {"sha256": w.sha256}} for w, url in pairs
        ]
        _write_page(target / "simple" / name, name, links, {"name": name, "files": files})
    # The list of projects comes last, so that it never names a page that isn't there.
    listing = {"projects": [{"name": name} for name in projects]}
    _write_page(target / "simple", target.name, {name: f"{name}/" for name in projects}, listing)


def is_indexed(target: Path, record: Record) -> bool:
    name = canonicalize_name(record.distribution)
    try:
        pages = [
            (target / "simple" / name / f"index.{kind}").read_text() for kind in ("html", "json")
        ]
        listing = (target / "simple" / "index.html").read_text()
    except (OSError, ValueError):
        return False
    return all(record.sha256 in page for page in pages) and f'"{name}/"' in listing


def _write_page(
    folder: Path, title: str, links: dict[str, str], content: Mapping[str, object]
) -> None:
    anchors = "".join(
        f'<a href="{escape(to)}">{escape(text)}</a><br>\n' for text, to in links.items()
    )
    write_atomically(folder / "index.json", json.dumps({"meta": {"api-version": "1.0"}, **content}))
    write_atomically(
        folder / "index.html",
        '<!DOCTYPE html>\n<html><head><meta name="pypi:repository-version" content="1.0">'
        f"<title>{escape(title)}</title></head><body>\n{anchors}</body></html>\n",
    )
