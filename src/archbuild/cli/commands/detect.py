import click

from archbuild.cli.output import gpus_json, json_option, print_json, print_notes, print_table
from archbuild.cli.report import load_report, report_option
from archbuild.cuda.detect import detect


@click.command("detect")
@report_option
@json_option
def command(report: str | None, as_json: bool) -> None:
    """Show this machine's GPUs and driver, or those in a report."""
    hardware = load_report(report).hardware if report else detect()
    print_notes(hardware.notes)
    if as_json:
        print_json(gpus_json(hardware))
    elif hardware.gpus:
        rows = [(gpu.name, str(gpu.arch or "unknown")) for gpu in hardware.gpus]
        print_table([*rows, ("driver", hardware.driver or "unknown")])
    else:
        click.echo("Found no NVIDIA GPU. A build needs none: name the target with --arch.")
