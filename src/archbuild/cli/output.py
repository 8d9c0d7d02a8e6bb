"""Results go to standard output; progress, notes and errors to standard error."""

import json
import os
from collections.abc import Iterable, Sequence

import click

from archbuild.cuda.detect import Hardware
from archbuild.errors import ArchbuildError
from archbuild.redact import without_credentials

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def gpus_json(hardware: Hardware) -> dict[str, object]:
    return {
        "gpus": [{"name": gpu.name, "arch": gpu.arch and str(gpu.arch)} for gpu in hardware.gpus],
        "driver": hardware.driver,
        "archs": list(map(str, hardware.archs)),
    }


def print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))


def print_notes(notes: Iterable[str], label: str = "note") -> None:
    for note in notes:
        click.echo(f"{click.style(label + ':', fg='yellow')} {note}", err=True, color=_colour())


def print_error(error: ArchbuildError, as_json: bool) -> None:
    message, remedy = without_credentials(error.message), without_credentials(error.remedy)
    if as_json:
        print_json({"error": {"kind": error.kind, "message": message, "remedy": remedy}})
    text = "\n  ".join([*message.splitlines(), *remedy.splitlines()])
    click.echo(f"{click.style('error:', fg='red', bold=True)} {text}", err=True, color=_colour())


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo(indent + "  ".join(cells).rstrip())


def _colour() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None
