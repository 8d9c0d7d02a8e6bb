"""The planner's result: frozen values that hold everything a build needs to know."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import Version
from pydantic import Field

from archbuild.cuda.torch_builds import flavour_of
from archbuild.files import digest
from archbuild.model import ArchField, Frozen
from archbuild.recipe.package import Origin, Patch
from archbuild.recipe.schema import Exemption, FileCost, Source
from archbuild.recipe.tree import LocalSource
from archbuild.redact import without_secrets

# Raise this when the same plan would now give a different wheel.
ENGINE_REVISION = 4
EARLIER_REVISIONS = range(ENGINE_REVISION - 1, 0, -1)
_URL_FIELDS = {"url", "git"}


class TorchPin(Frozen):
    """The build of torch that a wheel is compiled against and requires."""

    version: str
    cuda: str
    # Whether a plain `pip install torch==VERSION` gives this CUDA variant.
    default: bool
    # Packages that must come in the same variant, such as torchvision, with their versions.
    companions: dict[str, str]
    # Variants of this version that the wheel can't load with, such as "cpu".
    rivals: tuple[str, ...]

    @property
    def flavour(self) -> str:
        """The name of the CUDA variant, such as cu121."""
        return flavour_of(self.cuda)

    @property
    def pins(self) -> dict[str, str]:
        """The exact version of torch and each companion, as their index names it."""
        local = "" if self.default else f"+{self.flavour}"
        versions = {"torch": self.version, **self.companions}
        return {name: version + local for name, version in versions.items()}

    def requirement(self, name: str = "torch") -> str:
        """Return the requirement that pins torch or a companion.

        It excludes other variants by name, because `==2.4.0` alone also accepts 2.4.0+cpu.
        """
        pin = self.pins[name]
        rivals = self.rivals if self.default else ()
        return ",".join([f"{name}=={pin}", *(f"!={pin}+{rival}" for rival in rivals)])

    def __str__(self) -> str:
        return f"{self.version}+{self.flavour}"


class Expectations(Frozen):
    """What the recipe tells the gate to check, or to allow. See docs/recipes.md for each field."""

    covers: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    never_called: tuple[str, ...] = ()
    exemptions: tuple[Exemption, ...] = ()


class PlannedScenario(Frozen):
    """A recipe's scenario, with the file that holds its script."""

    name: str
    script: Path
    arguments: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    # The day as of which `requires` is resolved; None for today.
    as_of: str | None = None


class PlanMetadata(Frozen):
    """The part of a plan outside its key: explanations, scheduling hints and the gate's rules."""

    least_driver: str
    memory_per_job_gb: float
    reasons: dict[str, str]
    warnings: tuple[str, ...]
    expectations: Expectations
    # The target's driver, if it is known.
    driver: str | None = None
    # Where the project's source comes from. Records from before this field say "recipe".
    origin: Origin = "recipe"
    # The day (YYYY-MM-DD) as of which the wheel's runtime environment is resolved; None for today.
    runtime_as_of: str | None = None
    # Whether the build sees no GPU, in place of a stand-in for the target's.
    hides_gpu: bool = False
    # The files of each toggle that has some, whether it is on or off.
    files_by_toggle: dict[str, tuple[str, ...]] = Field(default={})
    # The project's own switches that are not set, likeliest first, to name when a build fails.
    switches: tuple[str, ...] = Field(default=(), exclude=True)
    official_wheel_serves: bool = False
    # Whether this combination is known to have passed the gate; None without a recipe.
    built_before: bool | None = None
    replaces: tuple[str, ...] = ()
    costs: tuple[FileCost, ...] = Field(default=(), exclude=True)
    kernel_tests: tuple[Path, ...] = Field(default=(), exclude=True)
    scenarios: tuple[PlannedScenario, ...] = Field(default=(), exclude=True)
    local_path: Path | None = Field(default=None, exclude=True)
    # What earlier revisions of the engine would have put in `dependencies` and `torch.rivals`.
    # A stored plan has neither, since its own fields are those that were keyed.
    dependencies_by_revision: dict[int, dict[str, str]] = Field(default={}, exclude=True)
    rivals_at_revision_1: tuple[str, ...] | None = Field(default=None, exclude=True)

    @property
    def dependencies_at_revision_1(self) -> dict[str, str] | None:
        return self.dependencies_by_revision.get(1)


class BuildPlan(Frozen):
    """The plan for one wheel. Every field but `advice` is part of its key."""

    package: str
    version: str | None
    source: Source | LocalSource
    subdirectory: str = ""
    extra_sources: dict[str, Source]
    patches: tuple[Patch, ...]
    archs: tuple[ArchField, ...]
    machine: str
    cuda: str
    cuda_image: str | None
    gcc: int
    glibc: str
    python: str
    torch: TorchPin | None
    toggles: dict[str, str]
    env: dict[str, str]
    conda: tuple[str, ...]
    build_requires: tuple[str, ...]
    runtime_limits: tuple[str, ...]
    cargo: tuple[str, ...] = ()
    leaves_out: tuple[str, ...] = ()
    # For each toggle that is off, the globs of the source files that are not compiled.
    left_out_files: dict[str, tuple[str, ...]] = Field(default={})
    # The PEP 517 settings for the project's build backend.
    config_settings: dict[str, str] = Field(default={})
    # The key of each build whose wheel this one is built against.
    dependencies: dict[str, str] = Field(default={})
    advice: PlanMetadata

    @cached_property
    def key(self) -> str:
        """The digest that identifies this request in a wheelhouse and in the cache."""
        return self.key_at(ENGINE_REVISION)

    @property
    def keys(self) -> list[str]:
        """The plan's key under this revision of the engine, and under each earlier one."""
        return [self.key, *map(self.key_at, EARLIER_REVISIONS)]

    def key_at(self, revision: int) -> str:
        """Return the key that this request has under that revision of the engine.

        A wheel stored under an earlier key may still not fit: see `differences`.
        """
        fields = self._keyed_fields_at_revision_1() if revision == 1 else self._keyed_fields()
        if dependencies := self.advice.dependencies_by_revision.get(revision):
            fields["dependencies"] = dependencies
        return digest([revision, fields])

    def differences(self, other: "BuildPlan") -> list[str]:
        """Return the keyed fields in which another plan, such as a stored one, differs.

        A dependency that differs only by the engine's revision doesn't count.
        """
        ours, theirs = self._keyed_fields(), other._keyed_fields()
        if other.dependencies in self.advice.dependencies_by_revision.values():
            ours["dependencies"] = theirs.get("dependencies")
        return [name for name in type(self).model_fields if ours.get(name) != theirs.get(name)]

    def _unadjusted_fields(self) -> dict[str, Any]:
        # Defaults are left out, so that a new optional field keeps old keys.
        fields = self.model_dump(mode="json", exclude={"advice"}, exclude_defaults=True)
        return fields | {"toggles": self.keyed_toggles}

    @property
    def keyed_toggles(self) -> dict[str, str]:
        """The toggles that shape the wheel. One that only leaves out files does nothing when on."""
        idle = self.advice.files_by_toggle.keys() - self.left_out_files.keys()
        return {name: value for name, value in self.toggles.items() if name not in idle}

    def _keyed_fields_at_revision_1(self) -> dict[str, Any]:
        """Return what revision 1 keyed: whole URLs, and patches with headings and without CRs."""
        fields = self._unadjusted_fields()
        for patch in fields["patches"]:
            patch["text"] = patch["text"].replace("\r\n", "\n")
        if rivals := self.advice.rivals_at_revision_1:
            fields["torch"]["rivals"] = rivals
        return fields

    def _keyed_fields(self) -> dict[str, Any]:
        fields = self._unadjusted_fields()
        for keyed, patch in zip(fields["patches"], self.patches, strict=True):
            keyed["text"] = patch.diff
        # A record is stored without secrets, and must still give its own key.
        for source in (fields["source"], *fields["extra_sources"].values()):
            source |= {name: without_secrets(source[name]) for name in source.keys() & _URL_FIELDS}
        return fields

    def model_copy(
        self, *, update: Mapping[str, Any] | None = None, deep: bool = False
    ) -> "BuildPlan":
        """Return a copy that works out its own key. pydantic would copy the cached one."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("key", None)
        return copy

    @property
    def code_digest(self) -> str:
        """A digest of the sources, patches, toggles and archs, without the tools."""
        names = {"source", "subdirectory", "extra_sources", "patches", "archs", "toggles"}
        fields = self._keyed_fields()
        return digest({name: fields[name] for name in names & fields.keys()})

    @property
    def code(self) -> str:
        """The former name of `code_digest`."""
        return self.code_digest

    @property
    def combination(self) -> str:
        """A digest of the code and the tools: what decides whether the build compiles."""
        tools = [self.machine, self.cuda, self.gcc, self.glibc, self.python, str(self.torch)]
        return digest([self.code_digest, tools])

    @property
    def _arch_labels(self) -> list[str]:
        return [f"sm{arch.compact}{'ptx' if arch.ptx else ''}" for arch in self.archs]

    @property
    def target_name(self) -> str:
        """The name of the wheelhouse folder, such as sm75-cu121-torch2.1.2."""
        torch = [f"torch{self.torch.pins['torch'].replace('+', '-')}"] if self.torch else []
        return "-".join([*self._arch_labels, flavour_of(self.cuda), *torch])

    def local_version(self, lock_digest: str) -> str:
        """Return the wheel's local version label, such as cu121.torch2.1.sm75.1a2b3c4d."""
        torch = ["torch{}.{}".format(*Version(self.torch.version).release)] if self.torch else []
        build = digest([self.key, lock_digest])[:8]
        return ".".join([flavour_of(self.cuda), *torch, *self._arch_labels, build])

    def __str__(self) -> str:
        return f"{self.package} {self.version}" if self.version else self.package


class Server(Frozen):
    """A model server. It has no wheel to build: only its kernel packages are built."""

    package: str
    version: str
    installs: tuple[str, ...]
    notes: tuple[str, ...]
    # The packages that are built for it.
    parts: tuple[str, ...] = Field(default=(), exclude=True)
    scenarios: tuple[PlannedScenario, ...] = Field(default=(), exclude=True)


class Plan(Frozen):
    """The builds for one request, in dependency order, and the servers that use them."""

    archs: tuple[ArchField, ...]
    builds: tuple[BuildPlan, ...]
    servers: tuple[Server, ...] = ()

    @property
    def also_install(self) -> list[str]:
        """The requirements to install beside the built wheels."""
        return [requirement for server in self.servers for requirement in server.installs]
