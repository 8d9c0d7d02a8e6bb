"""One package built by hand and by archbuild, with the same sources, toolchain and job count."""

import hashlib
import re
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from processes import Usage, command, function, measure

from archbuild import api
from archbuild.archives import unzip
from archbuild.builder.backend import Backend
from archbuild.builder.prepare import Tools, prepare
from archbuild.builder.reuse import Pinned
from archbuild.builder.workspace import Workspace
from archbuild.log.build_log import BuildLog, Watcher
from archbuild.plan.model import BuildPlan
from archbuild.wheel.tree import WheelTree
from archbuild.wheelhouse.store import Wheelhouse

ARCH = "7.5"
ARCHBUILD = Path(sys.executable).with_name("archbuild")
# nvcc names an unnamed namespace after its file, and at times after its own process id.
_UNNAMED_NAMESPACE = re.compile(r"\d+_GLOBAL__N__\w+?_cu_[0-9a-f]{8}_?\d*")


@dataclass(frozen=True)
class Result:
    """`kernels` counts each kernel by its binary, name and the hash of its machine code."""

    usage: Usage
    seconds_per_file: dict[str, float]
    kernels: Counter[tuple[str, str, str]]


@dataclass(frozen=True)
class Subject:
    spec: str
    cache: Path
    scratch: Path
    jobs: int
    toggles: dict[str, str] = field(default_factory=dict)
    arch: str = ARCH
    python: str = "3.11"

    @cached_property
    def plan(self) -> BuildPlan:
        target = {"arch": self.arch, "python": self.python}
        return api.plan(self.spec, toggles=self.toggles, **target).builds[0]

    @property
    def wheelhouse(self) -> Path:
        return self.scratch / "wheelhouse"

    def words(self, *more: object) -> list[object]:
        toggles = [f"{name}={value}" for name, value in self.toggles.items()]
        folders = ["--cache-dir", self.cache, "--wheelhouse", self.wheelhouse]
        request = [self.spec, *toggles, "--arch", self.arch, "--python", self.python]
        return [ARCHBUILD, "build", *request, "--jobs", self.jobs, *folders, *more]

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.scratch / "by-hand")

    @property
    def log(self) -> BuildLog:
        return BuildLog(str(self.plan), self.workspace.log_file, Watcher())

    def prepared(self, plan: BuildPlan | None = None) -> Tools:
        """Download all that is needed, and fill the workspace with fresh sources."""
        shutil.rmtree(self.workspace.root, ignore_errors=True)
        options = api.BuildOptions(cache_dir=self.cache, jobs=self.jobs)
        return prepare(plan or self.plan, Pinned(), self.workspace, options, self.log)[0]

    def by_hand(self) -> Result:
        """The project's own PEP 517 backend alone: what `pip wheel --no-build-isolation` calls."""
        # Without the wrapper around nvcc, a project compiles for the archs that it hard-codes.
        env = self.plan.env | {"ARCHBUILD_RETARGET": ""}
        plan = self.plan.model_copy(update={"env": env})
        tools, work = self.prepared(plan), self.workspace.work
        backend = Backend(plan, self.workspace, tools.runner, tools.toolchain.prefix, self.log)
        usage = measure(function(lambda: backend.build_wheel(tools.environment, self.jobs)))
        logs = (log.read_text() for log in work.rglob(".ninja_log"))
        rows = (line.split("\t") for log in logs for line in log.splitlines()[1:])
        files = {
            output: (int(end) - int(start)) / 1000
            for start, end, _, output, _ in rows
            if output.endswith(".o")
        }
        return Result(usage, files, self._kernels(next(work.glob("dist/*.whl"))))

    def forget_compiled_files(self) -> None:
        for folder in self.cache.glob(f"builds/{self.plan.package}-*/"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(self.cache / "compiler" / self.plan.package, ignore_errors=True)

    def cold(self) -> Result:
        """The whole command, the gate included, with downloads done and no compiled file."""
        self.forget_compiled_files()
        return self.warm()

    def warm(self) -> Result:
        """The same, with whatever the package's earlier builds have compiled."""
        measure(command(*self.words("--force", "--download-only"), quiet=True))
        usage = measure(command(*self.words("--force")))
        stored = Wheelhouse(self.wheelhouse).find(self.plan)
        assert stored
        return Result(usage, dict(stored.record.file_seconds), self._kernels(stored.path))

    def _kernels(self, wheel: Path) -> Counter[tuple[str, str, str]]:
        folder = self.scratch / "unpacked"
        shutil.rmtree(folder, ignore_errors=True)
        unzip(wheel, folder)
        return Counter(
            (binary.path, _UNNAMED_NAMESPACE.sub("", name), hashlib.sha256(text.read()).hexdigest())
            for binary in WheelTree(folder).binaries
            for fatbin in binary.fatbins
            for code in fatbin.code
            if code.kind == "sass" and str(code.arch) in self.arch.split(";")
            for name, text in code.kernels().items()
        )
