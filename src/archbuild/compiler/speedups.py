"""Sets up the compiler launcher: the variables and mounts that make a compile faster."""

import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from archbuild.cache.store import Cache
from archbuild.compiler.jobs import free_memory_gb
from archbuild.compiler.journal import JOURNAL, RECORDED_SECONDS
from archbuild.compiler.store import COSTS, OBJECTS, TIERS, CompilerStore
from archbuild.errors import BuildFailed
from archbuild.files import digest
from archbuild.in_use import hold
from archbuild.log.build_log import BuildLog
from archbuild.plan.model import BuildPlan
from archbuild.plan.paths import (
    COMPILER_CACHE,
    ENVIRONMENT,
    PYTHON_HEADERS,
    SCRIPTS_FOLDER,
    SITE_PACKAGES,
    TOOLCHAIN,
    TOOLS,
    WORK,
)
from archbuild.recipe.schema import FileCost
from archbuild.sandbox.guest.compiler.settings import LauncherSettings
from archbuild.toolchain.conda import Conda

_SCRIPTS = f"{WORK}/{SCRIPTS_FOLDER}"
_SITE_PACKAGES = f"{ENVIRONMENT}/{SITE_PACKAGES}"
_PYTHON_HEADERS = f"{TOOLCHAIN}/{PYTHON_HEADERS}"
_MEASUREMENTS_TO_TRUST = 3
# Compilers grow their heaps in small steps. This makes glibc take huge pages, and keep them.
_FEWER_PAGE_FAULTS = (
    f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={2**24}:glibc.malloc.trim_threshold={2**30}"
)


@dataclass(frozen=True)
class CompilerCache:
    """The prefix that holds ccache, and one package's store of compiled files."""

    ccache: Path
    store: CompilerStore


@dataclass(frozen=True)
class Speedups:
    """The speed-ups of one build.

    `environment` is its venv, and `compilers` is a digest of its toolchain less Python and git.
    """

    plan: BuildPlan
    environment: Path
    slim_headers: bool = False
    cache: CompilerCache | None = None
    compilers: str = ""

    @property
    def mounts(self) -> dict[str, Path]:
        if not self.cache:
            return {}
        return {TOOLS: self.cache.ccache, COMPILER_CACHE: self.cache.store.root}

    @property
    def variant(self) -> str:
        """A name shared by the builds in which most files compile to the same object."""
        archs = list(map(str, self.plan.archs))
        return digest([self._compilers, str(self.plan.torch), archs, self.slim_headers])

    @property
    def _compilers(self) -> str:
        # An environment's folder is named by a hash of its toolchain and its packages.
        return digest([self.compilers or self.environment.name, self.plan.cuda_image])

    def usual_gb(self) -> float:
        """Return the memory that a typical compiler takes. The launcher delays larger ones."""
        measured = self.cache.store.measured_gb(self.variant) if self.cache else []
        if len(measured) >= _MEASUREMENTS_TO_TRUST:
            return statistics.median(measured)
        return min(rule.gb for rule in _cost_rules(self.plan))

    def variables(self) -> dict[str, str]:
        launcher = self._launcher_settings()
        variables = {
            **launcher.variables(),
            "CMAKE_C_COMPILER_LAUNCHER": launcher.launcher,
            "CMAKE_CXX_COMPILER_LAUNCHER": launcher.launcher,
            "CMAKE_CUDA_COMPILER_LAUNCHER": launcher.launcher,
            "PATH": f"{_SCRIPTS}/bin",
            "CMAKE_MAKE_PROGRAM": f"{_SCRIPTS}/bin/ninja",
            "GLIBC_TUNABLES": _FEWER_PAGE_FAULTS,
        }
        if self.plan.torch:
            variables |= {"CXX": f"{_SCRIPTS}/g++", "PYTORCH_NVCC": f"{_SCRIPTS}/nvcc"}
        if self.cache:
            variables |= {
                "CCACHE_DIR": f"{COMPILER_CACHE}/{OBJECTS}",
                "CCACHE_TEMPDIR": f"{WORK}/tmp",
                "CCACHE_COMPILERCHECK": f"string:{self._compilers}",
                "CCACHE_DEPEND": "1",
                # Generated headers are written just before they are read, and hashed anyway.
                "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
            }
        return variables

    def _launcher_settings(self) -> LauncherSettings:
        plan, memos = self.plan, COMPILER_CACHE if self.cache else WORK
        settings = LauncherSettings(
            work=WORK,
            toolchain=TOOLCHAIN,
            launcher=f"{_SCRIPTS}/launch",
            ninja=f"{ENVIRONMENT}/bin/ninja",
            costs=json.dumps([rule.model_dump() for rule in _cost_rules(plan)]),
            measured_costs=f"{memos}/{COSTS}/{self.variant}",
            recorded_seconds=f"{WORK}/{RECORDED_SECONDS}",
            journal=f"{WORK}/{JOURNAL}",
            memory_gb=f"{free_memory_gb():.1f}",
            claims=f"{WORK}/tmp/claims",
            versionless=f"{ENVIRONMENT}/lib/python{plan.python}/site-packages:{_SITE_PACKAGES}:"
            f"{TOOLCHAIN}/include/python{plan.python}:{_PYTHON_HEADERS}",
            header_folders=f"{ENVIRONMENT}:{_PYTHON_HEADERS}",
            step=f"{_SCRIPTS}/step",
            kept_steps=f"{WORK}/steps",
            ccache=f"{TOOLS}/bin/ccache" if self.cache else "",
        )
        if plan.torch:
            settings = settings._replace(cxx=f"{TOOLCHAIN}/bin/g++")
        if plan.torch and self.slim_headers:
            settings = settings._replace(
                torch_headers=f"{_SITE_PACKAGES}/torch/include",
                slim_headers=f"{WORK}/slim",
                slim_memo=f"{memos}/{TIERS}/{self._compilers}",
            )
        return settings


def _cost_rules(plan: BuildPlan) -> list[FileCost]:
    rules = list(plan.advice.costs)
    if not any(rule.files == "*" for rule in rules):
        rules.append(FileCost(files="*", gb=plan.advice.memory_per_job_gb))
    return rules


def open_compiler_cache(plan: BuildPlan, cache: Cache, log: BuildLog) -> CompilerCache | None:
    """Return the package's compiler cache, or warn and return None if it can't be used."""
    # One store for each package: a build can write to it, and so must not reach another's objects.
    store = cache.root / "compiler" / plan.package
    try:
        store.parent.mkdir(parents=True, exist_ok=True)
        # As for every folder in the cache, this tells `gc` that it is in use.
        (mark := store.with_name(f"{store.name}.complete")).touch()
        hold(mark)
        store.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=store).close()
        return CompilerCache(Conda(cache, log).tool("ccache"), CompilerStore(store))
    except (OSError, BuildFailed) as error:
        log.note(f"warning: going on without the compiler cache: {error}")
        return None
