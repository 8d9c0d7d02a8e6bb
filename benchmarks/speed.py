"""Holds archbuild's speed against its targets: nox -s bench -- [ROW]...

Each row is a ratio from this run. All rows together take hours, and need an idle machine.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from builds import ARCH, ARCHBUILD, Result, Subject
from changed_files import by_hand_after
from processes import FailedRun, Usage, command, measure, median
from rehearsals import GPU, TINY_VLLM, install_official_vllm, on_the_standin

from archbuild.locations import default_cache
from archbuild.wheelhouse.store import Wheelhouse

EXAMPLE = Path(__file__).parents[1] / "examples/saxpy"
PIP_VERSION = (Path(sys.executable).with_name("pip"), "--version")
EDITED_FILE = "csrc/layernorm_kernels.cu"
NEWEST_VLLM, NEXT_VLLM, HARD_CODED_ARCHS = "vllm", "vllm==0.36.0", "causal-conv1d==1.7.0"
FAMILIES = ("WEIGHT_QUANT", "ACTIVATION_QUANT", "MOE", "MODEL_KERNELS")
SHORT_RUNS, EXAMPLE_RUNS, MANY_WHEELS = 15, 5, 2000


@dataclass(frozen=True)
class Row:
    work: str
    ours: Usage
    theirs: Usage
    most: float
    remark: str = ""
    same_kernels: bool = True

    def __str__(self) -> str:
        ours, theirs = self.ours, self.theirs
        wall, cpu = ours.wall / theirs.wall, ours.cpu / theirs.cpu
        verdict = "met" if max(wall, cpu) <= self.most and self.same_kernels else "missed"
        cells = [
            self.work,
            f"{ours.wall:.4g} / {theirs.wall:.4g} = {wall:.3f}",
            f"{ours.cpu:.4g} / {theirs.cpu:.4g} = {cpu:.3f}",
            f"{ours.gb:.2f} / {theirs.gb:.2f}",
            f"{self.most:.3g}",
            "; ".join(filter(None, [verdict, self.remark])),
        ]
        return f"| {' | '.join(cells)} |"


def in_turns(*commands: tuple[object, ...] | list[object], runs: int = SHORT_RUNS) -> list[Usage]:
    """Medians of runs that alternate, after one of each to warm up."""
    starts = [command(*words, quiet=True) for words in commands]
    rounds = [list(map(measure, starts)) for _ in range(runs + 1)]
    return list(map(median, zip(*rounds[1:], strict=True)))


@dataclass
class Bench:
    cache: Path
    scratch: Path
    jobs: int
    out: Path

    def subject(self, spec: str, **toggles: str) -> Subject:
        return Subject(spec, self.cache, self.scratch, self.jobs, toggles)

    @cached_property
    def old_vllm(self) -> Subject:
        return self.subject("vllm==0.3.0", LORA="OFF")

    @cached_property
    def old_vllm_cold(self) -> Result:
        return self.old_vllm.cold()

    @cached_property
    def new_vllm(self) -> Subject:
        return self.subject(NEWEST_VLLM)

    @cached_property
    def new_vllm_cold(self) -> Result:
        return self.new_vllm.cold()

    @cached_property
    def new_vllm_unpruned(self) -> Result:
        return self.subject(NEWEST_VLLM, PRUNE="OFF").by_hand()

    def save(self, name: str, ours: Result, theirs: Result) -> None:
        """Write both builds' times per file, and the kernels that only one of them has."""
        figures = {
            way: {
                **asdict(result.usage),
                "files": result.seconds_per_file,
                "own_kernels": sorted(kernel for _, kernel, _ in result.kernels - other.kernels),
            }
            for way, result, other in (("by hand", theirs, ours), ("archbuild", ours, theirs))
        }
        (self.out / f"{name}.json").write_text(json.dumps(figures, indent=1))

    def against_by_hand(self, subject: Subject, ours: Result, most: float) -> Row:
        theirs = subject.by_hand()
        self.save(f"{subject.plan.package}-{subject.plan.version}", ours, theirs)
        remark = _same_of(theirs, ours)
        work = f"{subject.plan}, cold / by hand"
        return Row(work, ours.usage, theirs.usage, most, remark, ours.kernels == theirs.kernels)

    def vllm(self) -> Iterator[Row]:
        yield self.against_by_hand(self.old_vllm, self.old_vllm_cold, 1 / 3)

    def patch(self) -> Iterator[Row]:
        cold = self.old_vllm_cold.usage
        self.old_vllm.prepared()
        checkout = self.old_vllm.workspace.project
        edited = checkout / EDITED_FILE
        text = edited.read_text()
        assert "rsqrtf(" in text
        edited.write_text(text.replace("rsqrtf(", "1.0f / sqrtf("))
        again = measure(command(*self.old_vllm.words("--source", checkout)))
        yield Row("One .cu file patched / cold", again, cold, 0.15)

    def resume(self) -> Iterator[Row]:
        cold = self.old_vllm_cold.usage
        self.old_vllm.forget_compiled_files()
        measure(command(*self.old_vllm.words("--force", "--download-only"), quiet=True))
        build = command(*self.old_vllm.words("--force"))
        both = measure(build, kill_after=cold.wall / 2) + measure(build)
        yield Row("Killed half-way and run again / cold", both, cold, 1.15)

    def awq(self) -> Iterator[Row]:
        subject = self.subject("awq")
        yield self.against_by_hand(subject, subject.cold(), 1 / 3)

    def newest(self) -> Iterator[Row]:
        yield self.against_by_hand(self.new_vllm, self.new_vllm_cold, 1 / 2)
        self.save("vllm-unpruned", self.new_vllm_cold, self.new_vllm_unpruned)
        work = f"{self.new_vllm.plan}, cold / by hand with PRUNE=OFF"
        yield _with_fewer_kernels(work, self.new_vllm_cold, self.new_vllm_unpruned, 1 / 2)

    def python(self) -> Iterator[Row]:
        cold, second = self.new_vllm_cold, replace(self.new_vllm, python="3.12").warm()
        work = f"{self.new_vllm.plan} for a second Python / cold"
        remark = _same_of(cold, second)
        yield Row(work, second.usage, cold.usage, 0.1, remark, second.kernels == cold.kernels)

    def release(self) -> Iterator[Row]:
        cold, subject = self.new_vllm_cold.usage, self.subject(NEXT_VLLM)
        warm = subject.warm()
        plain, changed = by_hand_after(self.new_vllm, subject)
        self.save(f"vllm-{subject.plan.version}-warm", warm, plain)
        seconds = sum(plain.seconds_per_file[name] for name in changed)
        allowed = Usage(seconds / self.jobs + cold.wall / 10, seconds + cold.cpu / 10, cold.gb)
        work = f"{subject.plan}, warm / its changed files by hand and a tenth of cold"
        remark = f"{len(changed)} of {len(plain.seconds_per_file)} files changed, {seconds:.0f} s"
        remark += f"; {_same_of(plain, warm)}"
        yield Row(work, warm.usage, allowed, 1, remark, warm.kernels == plain.kernels)

    def dense(self) -> Iterator[Row]:
        subject = self.subject(NEWEST_VLLM, **dict.fromkeys(FAMILIES, "OFF"))
        work = f"{subject.plan} for dense models, cold / all by hand"
        yield _with_fewer_kernels(work, subject.cold(), self.new_vllm_unpruned, 1 / 4)

    def archs(self) -> Iterator[Row]:
        alone = replace(self.old_vllm, arch="8.6").cold()
        self.old_vllm.cold()
        both = replace(self.old_vllm, arch=f"{ARCH};8.6").warm()
        work = f"{self.old_vllm.plan} for {ARCH};8.6 after {ARCH} / cold for 8.6"
        remark = _same_of(alone, both)
        yield Row(work, both.usage, alone.usage, 1.1, remark, not alone.kernels - both.kernels)

    def byname(self) -> Iterator[Row]:
        subject = self.subject(HARD_CODED_ARCHS)
        yield self.against_by_hand(subject, subject.cold(), 1 / 5)

    def overhead(self) -> Iterator[Row]:
        example, extras = self.subject(str(EXAMPLE)), []
        for _ in range(1 + EXAMPLE_RUNS):
            ours, bare = example.cold().usage, example.by_hand().usage
            extras.append(Usage(ours.wall - bare.wall, ours.cpu - bare.cpu, ours.gb))
        work = "The example, beyond its bare build / pip --version"
        yield Row(work, median(extras[1:]), in_turns(PIP_VERSION)[0], 10)

    def hit(self) -> Iterator[Row]:
        plan = (ARCHBUILD, "plan", "vllm", "--arch", ARCH)
        hit, planned, pip = in_turns(self.subject("awq").words(), plan, PIP_VERSION)
        yield Row("A cache hit / pip --version", hit, pip, 2)
        yield Row("plan / pip --version", planned, pip, 2)

    def many(self) -> Iterator[Row]:
        one, many = (
            Subject(str(EXAMPLE), self.cache, self.scratch / name, self.jobs)
            for name in ("one", "many")
        )
        measure(command(*one.words()))
        shutil.copytree(one.wheelhouse, many.wheelhouse)
        _multiply(Wheelhouse(many.wheelhouse))
        crowded, alone = in_turns(many.words(), one.words())
        yield Row(f"A hit among {MANY_WHEELS} wheels / with one", crowded, alone, 1.5)

    def rehearse(self) -> Iterator[Row]:
        python = install_official_vllm(self.scratch / "official-vllm", self.cache)
        torch, vllm = ((python, "-c", f"import {name}") for name in ("torch", "vllm"))
        with on_the_standin(python, self.cache) as prefix:
            played, plain = in_turns([*prefix, *torch], torch, runs=EXAMPLE_RUNS)
        yield Row("import torch on the stand-in / without it", played, plain, 1.1)
        options = ("--python", python, "--arch", GPU, "--cache-dir", self.cache)
        request = (ARCHBUILD, "rehearse", *options, "--", TINY_VLLM)
        served, imported = in_turns(request, vllm, runs=EXAMPLE_RUNS)
        yield Row("rehearse of a request to vllm 0.3.0 / import vllm", served, imported, 4)


def _same_of(counted: Result, other: Result) -> str:
    same = (counted.kernels & other.kernels).total()
    return f"{same} of {counted.kernels.total()} kernels the same"


def _with_fewer_kernels(work: str, ours: Result, theirs: Result, most: float) -> Row:
    """Some kernels are left out, and each one that stays must be the same."""
    remark = _same_of(ours, theirs)
    return Row(work, ours.usage, theirs.usage, most, remark, not ours.kernels - theirs.kernels)


def _multiply(wheelhouse: Wheelhouse) -> None:
    """Other builds of the same package for the same target: the hardest case for a look-up."""
    (first,) = wheelhouse.wheels()
    for number in range(1, MANY_WHEELS):
        name = first.record.filename.replace("+", f".{number}+")
        record = first.record.model_copy(update={"filename": name, "key": f"{number:016x}"})
        os.link(first.path, first.path.with_name(name))
        first.path.with_name(f"{record.stem}.json").write_text(record.model_dump_json())
    # The next hit then writes the index of them all.
    shutil.rmtree(first.path.parent / "simple")


# In this order, since a warm row needs the compiled files that a later cold one removes.
ROWS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    name: getattr(Bench, name)
    for name in (
        *("vllm", "awq", "patch", "resume", "archs", "newest", "python", "release", "dense"),
        *("byname", "overhead", "hit", "many", "rehearse"),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default all")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument(
        "--cache-dir",
        type=Path,
        default=default_cache().with_name("archbuild-bench"),
        help="the measured packages' compiled files are removed from it",
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="for times per file")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"no row named {', '.join(unknown)}; there are {', '.join(ROWS)}")
    for folder in (given.out, given.cache_dir):
        folder.mkdir(parents=True, exist_ok=True)
    rows, failed = [], []
    with tempfile.TemporaryDirectory(prefix="archbuild-bench-") as scratch:
        bench = Bench(given.cache_dir.resolve(), Path(scratch), given.jobs, given.out)
        for name in (name for name in ROWS if name in (given.rows or ROWS)):
            try:
                for row in ROWS[name](bench):
                    print(row, file=sys.stderr)
                    rows.append(row)
            except FailedRun as error:
                # Later rows share builds that took an hour, so they still run.
                failed.append(f"{name}: {error}")
    print("| Work | Wall time, s | CPU time, s | Peak memory, GB | At most | |")
    print("|---|---|---|---|---|---|", *rows, sep="\n")
    if failed:
        sys.exit("\n".join(failed))


if __name__ == "__main__":
    main()
