"""A recipe as it is written. docs/recipes.md describes every key."""

from datetime import date
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from archbuild.model import Frozen
from archbuild.recipe.markers import marker_can_hold
from archbuild.redact import without_credentials

FORMAT = 1
_SWITCH_WORDS = dict.fromkeys(("on", "true", "yes", "1"), "ON") | dict.fromkeys(
    ("off", "false", "no", "0"), "OFF"
)


def toggle_value(typed: object) -> str:
    """Return ON or OFF for any spelling of those, and other values as they are."""
    return _SWITCH_WORDS.get(str(typed).strip().lower(), str(typed).strip())


def _check_relative(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("must be a relative path without '..'")
    return path


def _check_marker(marker: str) -> str:
    # Some mistakes show only when a marker is evaluated.
    marker_can_hold(marker)
    return marker


Range = Annotated[str, AfterValidator(lambda text: str(SpecifierSet(text)))]
ExactVersion = Annotated[str, AfterValidator(lambda text: str(Version(text)))]
RequirementText = Annotated[str, AfterValidator(lambda text: str(Requirement(text)))]
ToggleValue = Annotated[str, BeforeValidator(toggle_value)]
# A lambda, because pydantic is slow to read the signature of a builtin such as str.upper.
ToggleName = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$"), AfterValidator(lambda n: n.upper())]
InsidePath = Annotated[str, AfterValidator(_check_relative)]
PlainPath = Annotated[str, Field(pattern=r"^[\w./+-]+$"), AfterValidator(_check_relative)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$")]
# Build scripts split CMAKE_ARGS at spaces, with no quoting.
CmakeValue = Annotated[str, Field(pattern=r"^\S*$")]
# Quoted or not: TOML reads a bare 2024-02-28 as a date.
IsoDate = Annotated[str, BeforeValidator(lambda day: date.fromisoformat(str(day)).isoformat())]
Reason = Annotated[str, Field(min_length=1)]
Suffix = Literal["a", "f", "PTX"]


class Source(Frozen):
    """A pinned source: an sdist on the package index, an archive's URL, or a git commit."""

    sdist: Name | None = None
    version: ExactVersion | None = None
    url: str | None = None
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    git: str | None = None
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    # A tag in place of the commit. Only a sub-project has one, as the project's own files name it.
    ref: SkipJsonSchema[Annotated[str, Field(pattern=r"^\w[\w./+-]*$")] | None] = None
    submodules: bool | tuple[InsidePath, ...] = True

    @model_validator(mode="after")
    def _is_pinned(self) -> "Source":
        pins = ("sdist", "version", "url", "sha256", "git", "commit")
        given = {key for key in pins if getattr(self, key)} | ({"commit"} if self.ref else set())
        if given not in ({"sdist", "version", "sha256"}, {"url", "sha256"}, {"git", "commit"}):
            raise ValueError("give sdist, version and sha256; url and sha256; or git and commit")
        return self

    def __str__(self) -> str:
        if self.git:
            return f"{without_credentials(self.git)} at {self.ref or str(self.commit)[:12]}"
        return self.url or f"the {self.sdist} {self.version} sdist"


class ExtraSource(Frozen):
    """A further source. `env` and `cmake` map variables to folders within it."""

    source: Source | None = None
    # In place of `source`: a sub-project of the project's CMake, at the commit that it names.
    subproject: Name | None = None
    env: dict[Variable, InsidePath] = Field(default_factory=dict)
    cmake: dict[Variable, InsidePath] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_origin(self) -> "ExtraSource":
        if bool(self.source) == bool(self.subproject) or (self.source and self.source.ref):
            raise ValueError("give either a pinned source, or subproject")
        return self


class Need(Frozen):
    """Version ranges that a build must keep to. Naming `torch` makes it a torch extension.

    With a PEP 508 `marker`, the range of torch binds only where that is true.
    """

    arch: Range = ""
    cuda: Range = ""
    gcc: Range = ""
    python: Range = ""
    torch: Range | None = None
    marker: Annotated[str, AfterValidator(_check_marker)] | None = None
    reason: Reason

    @model_validator(mode="after")
    def _marker_is_for_torch(self) -> "Need":
        if self.marker and (self.arch or self.cuda or self.gcc or self.python):
            raise ValueError("a marker applies to torch alone; give the other ranges apart")
        return self


class Toggle(Frozen):
    """A build option that users can set, and the variable that gets its value.

    `files` has globs of the source files that are not compiled when it is OFF.
    """

    default: ToggleValue
    choices: tuple[ToggleValue, ...] = ("ON", "OFF")
    about: str = "the recipe's default"
    cmake: Variable | None = None
    env: Variable | None = None
    spelled: dict[ToggleValue, CmakeValue] = Field(default_factory=dict)
    files: tuple[InsidePath, ...] = ()

    @model_validator(mode="after")
    def _default_is_a_choice(self) -> "Toggle":
        if self.default not in self.choices:
            raise ValueError(f"the default must be one of {', '.join(self.choices)}")
        if self.files and set(self.choices) != {"ON", "OFF"}:
            raise ValueError("a toggle with `files` can only be ON or OFF")
        return self


class ArchVariable(Frozen):
    """The format of a project's own variable for the target archs."""

    style: Literal["dotted", "compact", "cmake"] = "dotted"
    separator: str = ";"
    cmake: bool = False


class Exemption(Frozen):
    """Permission for some fatbins of a binary to lack code for a target arch.

    It applies to fatbins whose code is all in the range `holds`. With `kernels`, it applies to
    those whose kernels all match these globs of mangled names. With neither, it applies to those
    that have code for another arch of the target.
    """

    binary: str
    holds: Range | None = None
    kernels: tuple[str, ...] = ()
    reason: Reason


class FileCost(Frozen):
    """The memory and time that it takes to compile each file whose path matches a glob."""

    files: str
    gb: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0


class Scenario(Frozen):
    """A script that uses the wheel as a real program would, for `archbuild rehearse`.

    `requires` adds packages to the wheel's own, and `without` leaves some out of those.
    It doesn't run if one of `unless_off` is a toggle that is OFF.
    """

    script: InsidePath
    arguments: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] = ()
    requires: tuple[RequirementText, ...] = ()
    without: tuple[Name, ...] = ()
    unless_off: tuple[Variable, ...] = ()


class CmakeWheel(Frozen):
    """How to pack a wheel from a project that has only a CMake build and a Python folder."""

    distribution: Name
    root: PlainPath = "."
    package: PlainPath
    targets: tuple[Name, ...]
    data: tuple[PlainPath, ...] = ()
    requires: tuple[RequirementText, ...] = ()
    scripts: dict[Name, str] = Field(default_factory=dict)


class RecipeSettings(Frozen):
    """The keys that a recipe, a release and a condition share. Later ones add to earlier ones."""

    needs: tuple[Need, ...] = ()
    depends: tuple[RequirementText, ...] = ()
    sources: dict[Name, ExtraSource] = Field(default_factory=dict)
    patches: tuple[InsidePath, ...] = ()
    env: dict[Variable, str] = Field(default_factory=dict)
    cmake: dict[Variable, CmakeValue] = Field(default_factory=dict)
    config_settings: dict[str, str] = Field(default_factory=dict)
    arch_variables: dict[Variable, ArchVariable] = Field(default_factory=dict)
    build_requires: tuple[RequirementText, ...] = ()
    conda: tuple[str, ...] = ()
    cargo: tuple[InsidePath, ...] = ()
    runtime_limits: tuple[RequirementText, ...] = ()
    torch_companions: dict[Name, ExactVersion] = Field(default_factory=dict)
    covers: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    never_called: tuple[str, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    warnings: tuple[str, ...] = ()
    leaves_out: tuple[InsidePath, ...] = ()
    replaces: tuple[Name, ...] = ()
    uses: tuple[Name, ...] = ()
    launches_none_of: tuple[Name, ...] = ()
    installs: tuple[RequirementText, ...] = ()
    kernel_tests: tuple[InsidePath, ...] = ()
    scenarios: dict[Name, Scenario] = Field(default_factory=dict)
    costs: tuple[FileCost, ...] = ()
    hides_gpu: bool = False

    @property
    def launched(self) -> list[str]:
        """The runtime dependencies whose kernels must run on the GPU."""
        return [name for name in self.uses if name not in self.launches_none_of]


class When(RecipeSettings):
    """Settings that apply if all tests hold. `toggled` tests toggles; `toggles` sets them."""

    arch: Range | None = None
    every_arch: Range | None = None
    version: Range | None = None
    toggled: dict[ToggleName, ToggleValue] = Field(default_factory=dict)
    toggles: dict[ToggleName, ToggleValue] = Field(default_factory=dict)
    overridable: bool = False
    reason: Reason

    @model_validator(mode="after")
    def _tests_or_sets(self) -> "When":
        if self.toggled and self.toggles:
            raise ValueError("a condition can test toggles (toggled) or set them, not both")
        return self


class Section(RecipeSettings):
    """Settings with toggles and conditions: the top of a recipe, or a release."""

    toggles: dict[ToggleName, Toggle] = Field(default_factory=dict)
    when: tuple[When, ...] = ()


class VersionSettings(Section):
    """What a range and a release share. Of these keys, the last that is given counts."""

    cmake_wheel: CmakeWheel | None = None
    subdirectory: InsidePath | None = None
    memory_per_job_gb: Annotated[float, Field(gt=0)] | None = None
    drops_suffixes: tuple[Suffix, ...] | None = None
    runtime_as_of: Literal["upload", "today"] | IsoDate | None = None
    compresses_fatbins: bool | None = None
    lacks: Reason | None = None
    on_request: bool | None = None

    @property
    def choices(self) -> dict[str, Any]:
        """Those of the keys above that are given."""
        values = vars(self)
        return {name: values[name] for name in _VERSION_KEYS if values[name] is not None}


_VERSION_KEYS = VersionSettings.model_fields.keys() - Section.model_fields.keys()


class Release(VersionSettings):
    """One version of a package.

    Without a source, it applies to the index's sdist or the user's own tree. A `server` has no
    wheel of its own, and only names the recipes that it depends on.
    """

    version: ExactVersion
    source: Source | None = None
    server: bool = False

    @model_validator(mode="after")
    def _server_has_no_source(self) -> "Release":
        if self.server and self.source:
            raise ValueError("a server builds nothing itself, so it takes no source")
        if self.source and self.source.ref:
            raise ValueError("pin the source to a commit")
        return self


class VersionRange(VersionSettings):
    """What is known about a range of versions, on top of what each one's source states."""

    versions: Range

    def contains(self, version: str) -> bool:
        """Return whether the version is in the range. A pre-release counts as its release."""
        return _limits(self.versions).contains(_as_released(version))


# Each of an index's releases is compared with each range, so both are parsed once.
_limits = cache(SpecifierSet)


@cache
def _as_released(text: str) -> Version:
    version = Version(text)
    return Version(version.base_version if version.is_prerelease else version.public)


class Recipe(Section):
    """How to build the releases of one package."""

    format: Literal[1]
    name: Name
    # The package's name on the index, if that differs.
    sdist: Name | None = None
    range: tuple[VersionRange, ...] = ()
    release: tuple[Release, ...] = ()

    @property
    def layers(self) -> list[RecipeSettings]:
        """The recipe's top, its ranges and releases, and the conditions of each."""
        sections = (self, *self.range, *self.release)
        return [each for section in sections for each in (section, *section.when)]

    @property
    def index_name(self) -> str | None:
        """The project on the index whose sdists this recipe is for, if there is one.

        Another project may well have the recipe's name there, so that name alone is not enough.
        """
        name = canonicalize_name(self.sdist or self.name)
        sources = [release.source for release in self.release if release.source]
        is_pinned_so = any(canonicalize_name(source.sdist or "") == name for source in sources)
        return name if self.sdist or is_pinned_so or not self.release else None

    @model_validator(mode="after")
    def _has_versions(self) -> "Recipe":
        if not self.release and not self.range:
            raise ValueError("release: give at least one [[release]] or [[range]]")
        return self

    @model_validator(mode="after")
    def _scenarios_have_a_wheel(self) -> "Recipe":
        has_wheel = self.range or not all(release.server for release in self.release)
        has_parts = any(layer.depends for layer in self.layers)
        if not has_wheel and not has_parts and any(layer.scenarios for layer in self.layers):
            raise ValueError("a server without `depends` has no wheel to rehearse")
        return self

    @model_validator(mode="after")
    def _conditions_name_real_toggles(self) -> "Recipe":
        for section in (self, *self.range, *self.release):
            releases = (section,) if isinstance(section, Release) else self.release
            owners = (self, *self.range, *releases)
            known = {name: toggle for owner in owners for name, toggle in owner.toggles.items()}
            for when in section.when:
                for name, value in (when.toggles | when.toggled).items():
                    if name not in known or value not in known[name].choices:
                        raise ValueError(f"a condition names {name}={value}; no toggle has that")
        return self
