"""Works out a build's compile step on more cores, from the times per file in its record.

python benchmarks/many_cores.py recipes/built/vllm-0.35.0-sm75-cu130-torch2.14.0.json
"""

import heapq
import json
import sys
from collections.abc import Iterable
from pathlib import Path

CORES = (8, 16, 32, 64)


def finish_time(seconds: Iterable[float], cores: int) -> float:
    """Start the longest file first, each on the core that is free first, as a build does."""
    free_at = [0.0] * cores
    for each in sorted(seconds, reverse=True):
        heapq.heapreplace(free_at, free_at[0] + each)
    return max(free_at)


def main(record: Path) -> None:
    seconds: dict[str, float] = json.loads(record.read_text())["file_seconds"]
    longest, total = max(seconds, key=seconds.__getitem__), sum(seconds.values())
    print(f"{len(seconds)} files take {total:.0f} s. {longest} takes {seconds[longest]:.0f} s.\n")
    print(
        "| Cores | Evenly spread, s | As scheduled, s | Decided by |", "|---|---|---|---|", sep="\n"
    )
    for cores in CORES:
        finish = finish_time(seconds.values(), cores)
        cause = "the longest file" if finish == seconds[longest] else "the sum"
        print(f"| {cores} | {total / cores:.0f} | {finish:.0f} | {cause} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
