import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import click

from archbuild.builder.ensure import ensure_downloads, preflight_missing
from archbuild.builder.options import BuildOptions
from archbuild.builder.reuse import is_stored
from archbuild.cli.building import access_for, build_one
from archbuild.cli.options import build_options, config_settings_option, env_option, recipes_option
from archbuild.cli.output import json_option, print_json, print_notes, print_table
from archbuild.cli.project_settings import refuse_project_settings
from archbuild.cli.watcher import TerminalWatcher
from archbuild.errors import ArchbuildError, BadInput
from archbuild.fleet.cells import Cell, expand, mark_cached, packages_of, with_what_they_need
from archbuild.fleet.github import job_matrix
from archbuild.fleet.local import run_locally
from archbuild.fleet.matrix_file import Matrix, read_matrix
from archbuild.fleet.own_tree import check_slurm_options
from archbuild.fleet.slurm import SlurmRun
from archbuild.plan.model import BuildPlan
from archbuild.recipe.parse import Document
from archbuild.resolve.resolver import Resolver
from archbuild.wheelhouse.store import Wheelhouse


@click.command("matrix")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--executor", type=click.Choice(["local", "slurm"]), default="local")
@click.option("--dry-run", is_flag=True, help="Show the cells, and build nothing.")
@click.option("--only", metavar="KEY", help="One cell, with what it depends on.")
@click.option(
    "--github-output",
    type=click.File("a"),
    help="Build nothing; append `jobs`, for a workflow's matrix, to this file.",
)
@click.option("--upstream", is_flag=True, help="Also report releases newer than a recipe pins.")
@click.option("--rehearse", is_flag=True, help="Then run each cell's scenarios on the stand-in.")
@env_option
@config_settings_option
@recipes_option
@build_options
@json_option
def command(
    file: Path,
    executor: str,
    dry_run: bool,
    only: str | None,
    github_output: TextIO | None,
    upstream: bool,
    rehearse: bool,
    env: dict[str, str],
    config_settings: dict[str, str],
    recipes: Path | None,
    wheelhouse: Wheelhouse,
    options: BuildOptions,
    as_json: bool,
) -> int:
    """Build many packages for many GPU generations.

    \b
      archbuild matrix matrix.toml --dry-run
      archbuild matrix matrix.toml --executor slurm --wheelhouse /shared/wheels
    """
    if rehearse and (dry_run or github_output):
        raise BadInput("--rehearse needs the wheels", "Leave out --dry-run and --github-output.")
    document = read_matrix(file)
    if options.runner == "apptainer" and options.image and Path(options.image).exists():
        # A Slurm job starts in another folder.
        options = replace(options, image=str(Path(options.image).absolute()))
    specs = [entry.spec for entry in document.content.packages]
    refuse_project_settings(specs, relative_to=document.path.parent)
    resolver = Resolver(recipes, access_for(options))
    cells = expand(document, resolver, options.image, env, config_settings)
    cells = _cells(cells, only, wheelhouse, options)
    uncovered = _uncovered(document, resolver) if upstream else []
    if github_output:
        jobs, left = job_matrix(cells)
        github_output.write(f"jobs={json.dumps(jobs)}\n")
        print_notes([f"{left} cells wait for the next run"] if left else [])
    elif dry_run:
        pass
    elif executor == "slurm":
        cells = _on_slurm(cells, document, recipes, env, config_settings, wheelhouse, options)
    else:
        # A cell whose source can't be copied fails by itself, when its turn comes.
        for cell in cells:
            with suppress(ArchbuildError):
                if cell.plan and cell.status == "build":
                    preflight_missing([cell.plan], wheelhouse, options, TerminalWatcher())
        cells = run_locally(cells, lambda plan: build_one(plan, wheelhouse, options))
    rehearsed: dict[str | None, list[dict[str, Any]]] = {}
    if rehearse:
        from archbuild.cli.rehearsing import rehearse_cells

        cells, rehearsed = rehearse_cells(cells, wheelhouse, options)
    if as_json:
        described = [_as_json(c) | {"rehearsals": rehearsed.get(c.key, [])} for c in cells]
        print_json({"cells": described, "uncovered": uncovered})
    else:
        _print(cells, uncovered)
    return int(any(cell.status == "failed" for cell in cells))


def _cells(
    cells: list[Cell], key: str | None, wheelhouse: Wheelhouse, options: BuildOptions
) -> list[Cell]:
    """Keep the cells that --only asks for, and mark those that need no build."""
    if key:
        cells = with_what_they_need(cells, {key})
        if not cells:
            raise BadInput(f"no cell has the key {key}", "See the keys with --dry-run --json.")
    if options.force or options.refresh:
        return cells
    if options.remote and not options.offline:
        from archbuild.hosting.remote import Remote

        remote = Remote(options.remote)
        try:
            marked = mark_cached(cells, wheelhouse, options, remote)
            print_notes(remote.warnings, "warning")
            return marked
        except ArchbuildError as error:
            print_notes([f"going on without the published wheelhouse: {error.message}"], "warning")
    return mark_cached(cells, wheelhouse, options, None)


def _uncovered(document: Document[Matrix], resolver: Resolver) -> list[dict[str, str]]:
    from archbuild.fleet.upstream import uncovered_releases

    found = uncovered_releases(packages_of(document, resolver))
    newest = {package.name: (package, version) for package, version in found}
    return [
        {"package": name, "version": str(version), "covered": str(package.candidates[0].version)}
        for name, (package, version) in newest.items()
    ]


def _on_slurm(
    cells: list[Cell],
    document: Document[Matrix],
    recipes: Path | None,
    env: dict[str, str],
    config_settings: dict[str, str],
    wheelhouse: Wheelhouse,
    options: BuildOptions,
) -> list[Cell]:
    check_slurm_options(document, cells)
    reusing = replace(options, force=False, refresh=False)

    uploads: dict[str, list[Callable[[], None]]] = {}

    def upload(plan: BuildPlan) -> None:
        for each in uploads.pop(plan.key, ()):
            each()

    def fetch(plan: BuildPlan) -> None:
        # The job would find this too, but only after its wait in the queue.
        wheelhouse.check_writable(plan)
        # Its dependencies are built by now, or published; this takes the published ones.
        for cell in with_what_they_need(cells, set(plan.dependencies.values())):
            assert cell.plan
            build_one(cell.plan, wheelhouse, reusing)
        uploads[plan.key] = ensure_downloads([plan], wheelhouse, options)

    def job_command(plan: BuildPlan, cpus: int) -> list[str]:
        words = [sys.executable, "-m", "archbuild", "matrix", str(document.path.resolve())]
        words += ["--only", plan.key, "--offline", f"--jobs={options.jobs or cpus}"]
        folders = {
            "wheelhouse": wheelhouse.root,
            "cache-dir": options.cache_dir,
            "recipes": recipes,
        }
        given = {**folders, "runner": options.runner, "image": options.image}
        words += [f"--{name}={value}" for name, value in given.items() if value]
        words += [f"--env={name}={value}" for name, value in env.items()]
        words += [f"--config-settings={key}={value}" for key, value in config_settings.items()]
        words += ["--force"] if options.force or options.refresh else []
        switches = {"slim-headers": options.slim_headers, "compiler-cache": options.compiler_cache}
        return words + [
            f"--{name}" if is_on else f"--no-{name}" for name, is_on in switches.items()
        ]

    return SlurmRun(
        document.content.slurm,
        options.cache_dir / "slurm",
        fetch,
        job_command,
        lambda plan: is_stored(plan, wheelhouse, reusing),
        TerminalWatcher(),
        upload,
    ).run(cells)


def _as_json(cell: Cell) -> dict[str, Any]:
    return {
        "package": cell.package,
        "version": cell.plan and cell.plan.version,
        "archs": list(map(str, cell.archs)),
        "python": cell.plan and cell.plan.python,
        "key": cell.key,
        "status": cell.status,
        "reason": cell.reason,
    }


def _print(cells: list[Cell], uncovered: list[dict[str, str]]) -> None:
    grid: dict[tuple[str, str], list[str]] = {}
    for cell in cells:
        for place in cell.places:
            grid.setdefault(place, []).append(cell.status)
    rows, columns = (list(dict.fromkeys(place[side] for place in grid)) for side in (0, 1))
    lines = [[row, *(", ".join(grid.get((row, c), "-")) for c in columns)] for row in rows]
    print_table([["", *columns], *lines])
    for cell in cells:
        if cell.status in ("refused", "failed"):
            reason = cell.reason.replace("\n", "\n  ")
            label = "error" if cell.status == "failed" else "refused"
            click.echo(f"\n{label}: {' for '.join(cell.places[0])}: {reason}")
    for release in uncovered:
        click.echo("\n{package} {version} is out; its recipe ends at {covered}.".format(**release))
