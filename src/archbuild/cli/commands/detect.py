import click

from archbuild.cli.options import json_option
from archbuild.cli.output import print_json, print_notes, print_table
from archbuild.cuda.detect import detect


@click.command("detect")
@json_option
def command(as_json: bool) -> None:
    """Show this machine's GPUs and driver."""
    hardware = detect()
    print_notes(hardware.notes)
    if as_json:
        gpus = [{"name": gpu.name, "arch": gpu.arch and str(gpu.arch)} for gpu in hardware.gpus]
        print_json(
            {"gpus": gpus, "driver": hardware.driver, "archs": list(map(str, hardware.archs))}
        )
    elif hardware.gpus:
        rows = [(gpu.name, str(gpu.arch or "unknown")) for gpu in hardware.gpus]
        print_table([*rows, ("driver", hardware.driver or "unknown")])
    else:
        click.echo("No NVIDIA GPU here. A build needs none: name the target with --arch.")
