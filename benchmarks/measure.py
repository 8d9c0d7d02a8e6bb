"""Runs a build and reports its wall time, CPU time, peak memory and peak disk.

    python benchmarks/measure.py CACHE_DIR ./noxw -s build -- vllm --arch 7.5

CACHE_DIR becomes the build's cache; give a new folder to measure a cold build. Memory is the
resident size of all its processes together, sampled each second. Disk is that of the cache, hard
links counted once, sampled each half minute.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

DISK_SAMPLE_SECONDS = 30


def tree_usage(root: int) -> tuple[int, float]:
    """Resident bytes of a process and its descendants, and the CPU seconds that they have used."""
    children, stats = defaultdict(list), {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        stats[int(path.parent.name)] = fields
        children[int(fields[1])].append(int(path.parent.name))
    family = [root]
    for pid in family:
        family += children[pid]
    found = [stats[pid] for pid in family if pid in stats]
    resident = sum(int(fields[21]) for fields in found) * os.sysconf("SC_PAGE_SIZE")
    ticks = sum(int(value) for fields in found for value in fields[11:15])
    return resident, ticks / os.sysconf("SC_CLK_TCK")


def disk_usage(folder: str) -> int:
    listing = subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout
    return int(listing.split()[0]) * 1024 if listing else 0


def main(cache: str, command: list[str]) -> int:
    started = disk_sampled = time.monotonic()
    memory = disk = 0
    cpu = 0.0
    with subprocess.Popen(command, env=os.environ | {"ARCHBUILD_CACHE_DIR": cache}) as process:
        while process.poll() is None:
            resident, used = tree_usage(process.pid)
            memory, cpu = max(memory, resident), max(cpu, used)
            if time.monotonic() - disk_sampled > DISK_SAMPLE_SECONDS:
                disk, disk_sampled = max(disk, disk_usage(cache)), time.monotonic()
            time.sleep(1)
    minutes, left = (time.monotonic() - started) / 60, disk_usage(cache)
    print(f"wall {minutes:.1f} min, CPU {cpu / 60:.1f} min, peak memory {memory / 1e9:.1f} GB")
    print(f"peak disk {max(disk, left) / 1e9:.1f} GB, cache afterwards {left / 1e9:.1f} GB")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
