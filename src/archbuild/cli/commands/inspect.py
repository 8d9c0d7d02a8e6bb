from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from archbuild.cli.output import json_option, print_json, print_notes, print_table
from archbuild.cuda.arch import GENERATIONS, Arch, listed
from archbuild.cuda.target import checked_version
from archbuild.cuda.typed_archs import parse_archs
from archbuild.inspect.binary import Binary
from archbuild.inspect.scan import Scan
from archbuild.inspect.verdict import Verdict, combined, coverage, driver_for_jit


@dataclass(frozen=True)
class _Row:
    package: str
    fields: dict[str, Any]
    verdicts: dict[Arch, Verdict]


@click.command("inspect")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--arch", multiple=True, help="Give a verdict for this GPU: 7.5, T4.")
@click.option("--driver", help="Count PTX only if this driver can compile it.")
@json_option
def command(
    paths: tuple[Path, ...], arch: tuple[str, ...], driver: str | None, as_json: bool
) -> int:
    """Show the GPU code in wheels, libraries, cubins, folders and venvs.

    \b
      archbuild inspect .venv --arch T4
    """
    gpus = sorted({each.gpu for each in parse_archs(";".join(arch))}) if arch else []
    columns = gpus if as_json else sorted({*GENERATIONS, *gpus})
    summarise = partial(_row, gpus=gpus, columns=columns, driver=checked_version("driver", driver))
    scan = Scan(summarise).add_paths(paths)
    print_notes((f"{path}: {why}" for path, why in scan.damaged.items()), "damaged")
    if as_json:
        damaged = [{"path": path, "message": why} for path, why in scan.damaged.items()]
        print_json({"binaries": [row.fields for row in scan.summaries], "damaged": damaged})
    else:
        _print(scan.summaries, columns)
    is_short = any(row.fields["verdict"] in ("partial", "missing") for row in scan.summaries)
    return int(is_short or bool(scan.damaged))


def _row(
    binary: Binary, package: str, gpus: Sequence[Arch], columns: Sequence[Arch], driver: str | None
) -> _Row:
    covered = {gpu: coverage(binary, gpu, driver) for gpu in columns}
    verdicts = {gpu: each.verdict for gpu, each in covered.items()}
    fields = {
        "path": binary.path,
        "package": package,
        "fatbins": len(binary.fatbins),
        "sass": list(map(str, binary.archs("sass"))),
        "ptx": list(map(str, binary.archs("ptx"))),
        "verdict": combined([verdicts[gpu] for gpu in gpus]) if gpus else None,
        "coverage": {
            str(gpu): {
                "verdict": verdicts[gpu],
                "missing_fatbins": sum(fatbin.has_kernels for fatbin in covered[gpu].missing)
                if verdicts[gpu] == "partial"
                else None,
                "ptx_driver": driver_for_jit(binary, gpu),
            }
            for gpu in gpus
        },
    }
    return _Row(package, fields, verdicts)


def _print(rows: Sequence[_Row], columns: Sequence[Arch]) -> None:
    if not rows:
        click.echo("No GPU code found.")
        return
    by_package = defaultdict(list)
    for row in rows:
        by_package[row.package].append(row)
        fields = row.fields
        held = [
            f"{kind.upper()} {listed(fields[kind])}" for kind in ("sass", "ptx") if fields[kind]
        ]
        click.echo(f"{fields['path']}\n  {fields['fatbins']} fatbins; {'; '.join(held)}")
        for gpu, covered in fields["coverage"].items():
            details = [covered["verdict"]]
            if covered["missing_fatbins"]:
                details.append(f"no code in {covered['missing_fatbins']} of its fatbins")
            if covered["ptx_driver"]:
                details.append(f"its PTX needs driver {covered['ptx_driver']}")
            click.echo(f"  {gpu}: {'; '.join(details)}")
    grid = [
        (package, *(combined([row.verdicts[gpu] for row in members]) for gpu in columns))
        for package, members in sorted(by_package.items())
    ]
    click.echo()
    print_table(
        [("", *map(str, columns)), *(["-" if c == "missing" else c for c in r] for r in grid)]
    )
