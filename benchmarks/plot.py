"""Draws time per file, from what speed.py wrote or from a build record. It needs matplotlib.

python benchmarks/plot.py build/bench/vllm-0.3.0.json docs/time-per-file.png
"""

import json
import sys
from collections import Counter
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = {"by hand": "#a0a7b0", "archbuild": "#1f6feb"}
MOST_FILES = 40


def by_short_name(seconds: dict[str, float]) -> Counter[str]:
    """Name each file by its folder and stem, which a source and its object have in common."""
    named: Counter[str] = Counter()
    for file, time in seconds.items():
        named[f"{Path(file).parent.name}/{Path(file).name.partition('.')[0]}"] += time
    return named


def main(figures: Path, picture: Path) -> None:
    read = json.loads(figures.read_text())
    results = {"archbuild": {"files": read["file_seconds"]}} if "file_seconds" in read else read
    seconds = {way: by_short_name(result["files"]) for way, result in results.items()}
    first = next(iter(seconds.values()))
    files = [file for file, _ in reversed(first.most_common(MOST_FILES))]
    height = 0.8 / len(seconds)
    figure = Figure(figsize=(8, 1 + 0.19 * len(files) * len(seconds)), layout="constrained")
    axes = figure.subplots()
    for number, (way, times) in enumerate(seconds.items()):
        rows = [row + 0.4 - height * (number + 0.5) for row in range(len(files))]
        widths = [times[file] for file in files]
        bars = axes.barh(rows, widths, height, color=COLOURS[way], label=way)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(range(len(files)), files, fontsize=8)
    axes.margins(y=0.01)
    axes.set(xlabel="seconds on one core", title=f"The longest {len(files)} of {len(first)} files")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
