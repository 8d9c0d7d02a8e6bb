"""Times inspect and doctor, as whole processes, against what a user would otherwise run.

    python benchmarks/diagnosis.py VENV CUOBJDUMP

VENV holds CUDA torch and vllm. Each figure is the median of five runs, after one to warm up.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ARCHBUILD = [sys.executable, "-m", "archbuild"]
REPORT = Path(__file__).parents[1] / "tests/reports/19.txt"


def measure(command: list[str | Path], runs: int = 5) -> tuple[float, float]:
    """Seconds and peak MB."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    samples = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{command} ended with {process.returncode}")
        samples.append((time.perf_counter() - started, usage.ru_maxrss / 1000))
    return statistics.median(s for s, _ in samples[1:]), max(mb for _, mb in samples[1:])


def compare(title: str, ours: list[str | Path], theirs: list[str | Path]) -> None:
    (seconds, megabytes), (other, _) = measure(ours), measure(theirs)
    print(f"{title}: {seconds:.2f} s and {megabytes:.0f} MB against {other:.2f} s", end="")
    print(f", {other / seconds:.1f} times faster")


def report_seconds(text: str) -> float:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return measure([*ARCHBUILD, "doctor", "--report", file.name], runs=1)[0]


def main(venv: Path, cuobjdump: str) -> None:
    library = next(venv.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so"))
    python = venv / "bin/python"
    compare(
        "inspect against cuobjdump --list-elf",
        [*ARCHBUILD, "inspect", library, "--arch", "7.5"],
        [cuobjdump, "--list-elf", library],
    )
    compare(
        "doctor against import torch",
        [*ARCHBUILD, "doctor", "--python", python, "--arch", "7.5"],
        [python, "-c", "import torch"],
    )
    for name, unit in (("a report", REPORT.read_text()), ("one line", "NVIDIA a.b/c: 1.2, " * 120)):
        small, large = (report_seconds(unit * copies) for copies in (200, 800))
        size = len(unit) * 800 / 1e6
        print(f"{name} of {size:.1f} MB: {large:.1f} s, {large / small:.1f} times its quarter's")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
