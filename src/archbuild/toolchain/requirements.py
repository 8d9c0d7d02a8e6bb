"""Resolves and installs Python build requirements with uv, from the user's indexes.

uv runs on the host, so it only ever handles wheels, and gets no URL that a project wrote. A
WheelMaker provides the wheels of all other requirements.
"""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from uv import find_uv_bin

from archbuild.cache.store import Cache
from archbuild.cuda.interpreter import torch_in
from archbuild.errors import BuildFailed
from archbuild.log.build_log import BuildLog, CommandFailed
from archbuild.network.indexes import uv_environment
from archbuild.plan.model import BuildPlan
from archbuild.plan.paths import SITE_PACKAGES
from archbuild.toolchain.bytecode import compile_bytecode
from archbuild.toolchain.install import Toolchain
from archbuild.toolchain.pins import applies, direct_pin, exactly, parse_requirement
from archbuild.toolchain.placeholders import requirements_of, write_placeholder
from archbuild.wheelhouse.command import torch_index_for
from archbuild.wheelhouse.store import StoredWheel

# Raise this when the set-up below changes, so that cached environments are made again.
_SETUP_REVISION = 3
# How uv names a package that it could have used, had it been allowed to build.
NEEDS_A_BUILD = re.compile(r"Wheels are required for `([\w.-]+)`")


def site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def point_at_python(environment: Path, prefix: str) -> None:
    """Link a venv to the Python at the prefix where the sandbox mounts it."""
    python = environment / "bin/python"
    python.unlink()
    python.symlink_to(f"{prefix}/bin/python")
    settings = environment / "pyvenv.cfg"
    home = f"home = {prefix}/bin"
    settings.write_text(re.sub(r"(?m)^home = .*", lambda _: home, settings.read_text()))


class WheelMaker(Protocol):
    """Provides the wheels that no index has, without running their code on the host."""

    def sdist_versions(self, name: str) -> list[str]:
        """Return the versions of a package that the indexes have as an sdist."""

    def from_sdist(self, name: str, version: str) -> Path:
        """Return the wheel of one of those versions."""

    def pinned(self, requirement: Requirement) -> Requirement:
        """Return a requirement with a hash or a commit in its URL."""

    def from_url(self, requirement: Requirement) -> Path:
        """Return the wheel of a pinned requirement."""


@dataclass(frozen=True)
class Installer:
    """Makes Python environments for one plan. `dependencies` are the wheels it is built against."""

    plan: BuildPlan
    toolchain: Toolchain
    dependencies: Sequence[StoredWheel]
    torch_index: str | None
    cache: Cache
    log: BuildLog
    maker: WheelMaker

    @property
    def dependency_pins(self) -> list[str]:
        return [wheel.record.pin for wheel in self.dependencies]

    def resolve(self, requirements: Sequence[str]) -> tuple[str, ...]:
        """Return exact pins for the requirements and the plan's torch."""
        plan, wanted = self.plan, set()
        for text in {*requirements, *([plan.torch.requirement()] if plan.torch else [])}:
            if not (requirement := parse_requirement(text)).url:
                wanted.add(text)
            elif applies(requirement, plan.python):
                wanted.add(str(self.maker.pinned(requirement)))

        def solve() -> list[str]:
            with tempfile.TemporaryDirectory() as scratch:
                return self._solve(list(map(parse_requirement, sorted(wanted))), Path(scratch))

        return tuple(self.cache.resolved(["uv", sorted(wanted), plan.python, plan.machine], solve))

    def _solve(self, wanted: Sequence[Requirement], scratch: Path) -> list[str]:
        lines = [str(each) for each in wanted if not each.url]
        direct: dict[str, str] = {}
        waiting, seen = [each for each in wanted if each.url], set()
        while waiting:
            if (requirement := waiting.pop()) in seen:
                continue
            seen.add(requirement)
            name, pin = canonicalize_name(requirement.name), direct_pin(requirement)
            if direct.setdefault(name, pin) != pin:
                raise BuildFailed(f"both {direct[name]} and {pin} are required", "Keep one.")
            line, with_urls = self._without_urls(requirement, scratch)
            lines.append(line)
            waiting += map(self.maker.pinned, with_urls)
        (scratch / "sdists").mkdir()
        pins = self._compile(lines, scratch / "sdists")
        return [direct.get(pin.partition(" @ ")[0], pin) for pin in pins]

    def _without_urls(
        self, requirement: Requirement, scratch: Path
    ) -> tuple[str, list[Requirement]]:
        """Return uv's line for a requirement with a URL, and its own needs that have URLs."""
        wheel, extras = self.maker.from_url(requirement), sorted(requirement.extras)
        name, version, *_ = parse_wheel_filename(wheel.name)
        needs = requirements_of(wheel)
        path = write_placeholder(scratch, name, str(version), (n for n in needs if not n.url))
        with_urls = [n for n in needs if n.url and applies(n, self.plan.python, extras)]
        return f"{name}[{','.join(extras)}] @ {path.as_uri()}", with_urls

    def _compile(self, lines: Sequence[str], placeholders: Path) -> list[str]:
        """Run uv's resolver until its answer holds only real wheels.

        Each sdist of a package without wheels gets a placeholder, and only those that uv chooses
        are built. What they require is known only then, so uv runs again.
        """
        command = ["pip", "compile", "-", "--no-header", "--no-annotate", "--quiet"]
        command += ["--refresh"] if self.cache.refresh else []
        folders = [*(wheel.path.parent for wheel in self.dependencies), placeholders]
        unbuilt: dict[str, Path] = {}
        listed: set[str] = set()
        while True:
            output, lacking = self._uv_pip(command, self._python, lines, folders, listed)
            listed |= lacking
            for name in sorted(lacking):
                for version in self.maker.sdist_versions(name):
                    unbuilt[f"{name}=={version}"] = write_placeholder(placeholders, name, version)
            pins = [line for line in output.splitlines() if line[:1].isalnum()]
            chosen = [pin for pin in pins if pin in unbuilt]
            if not lacking and not chosen:
                return pins
            for pin in chosen:
                unbuilt.pop(pin).unlink()
                folders.append(self.maker.from_sdist(*pin.split("==")).parent)

    def install(self, pins: Sequence[str]) -> Path:
        """Return a cached, read-only venv that holds exactly these pins."""

        def fill(environment: Path) -> None:
            self.uv(["venv", "--relocatable", "--no-project", str(environment)], self._python)
            self._add(list(map(parse_requirement, pins)), environment)
            # From here on, starting the environment's Python would run its packages' .pth files.
            compile_bytecode(site_packages(environment), self._python, self.log)
            self._check_torch(environment)
            link = environment / SITE_PACKAGES
            link.symlink_to(site_packages(environment).relative_to(environment))
            point_at_python(environment, self.toolchain.seen_at)

        identity = [_SETUP_REVISION, self.toolchain.prefix.name, self.toolchain.seen_at, list(pins)]
        return self.cache.folder("environments", identity, fill)

    def _add(self, requirements: Sequence[Requirement], environment: Path) -> None:
        """Install all pins in one step, so that uv meets the environment only while it is empty."""
        maker, python = self.maker, environment / "bin/python"
        pins = {str(canonicalize_name(each.name)): each for each in requirements}
        made = {name: maker.from_url(maker.pinned(pin)) for name, pin in pins.items() if pin.url}
        folders = [wheel.path.parent for wheel in self.dependencies]
        while True:
            lines = [f"{n} @ {made[n].as_uri()}" if n in made else exactly(pins[n]) for n in pins]
            command = ["pip", "install", "--no-deps", "--no-compile-bytecode", "-r", "-"]
            _, lacking = self._uv_pip(command, python, lines, folders, set(made))
            if not lacking:
                return
            for name in sorted(lacking):
                made[name] = maker.from_sdist(name, str(pins[name].specifier).lstrip("="))

    @property
    def _python(self) -> Path:
        return self.toolchain.prefix / "bin/python"

    def _check_torch(self, environment: Path) -> None:
        wanted, found = self.plan.torch, torch_in(site_packages(environment))
        if wanted and (not found or found.cuda != wanted.cuda):
            got = f"CUDA {found.cuda}" if found and found.cuda else "no CUDA"
            raise BuildFailed(
                f"the plan needs torch {wanted}, but the index gave one with {got}",
                f"Name an index that has torch {wanted} with --torch-index, and add --refresh.",
            )

    def _uv_pip(
        self,
        arguments: Sequence[str],
        python: Path,
        lines: Sequence[str],
        folders: Sequence[Path],
        handled: set[str],
    ) -> tuple[str, set[str]]:
        """Return uv's output, or else the packages that lack wheels and are not `handled` yet."""
        try:
            return self.uv([*arguments, "--no-build"], python, lines, folders), set()
        except CommandFailed as error:
            if lacking := set(NEEDS_A_BUILD.findall(error.output)) - handled:
                return "", lacking
            raise

    def uv(
        self,
        arguments: Sequence[str],
        python: Path,
        stdin: Sequence[str] = (),
        folders: Sequence[Path] = (),
    ) -> str:
        remedy = "Check that your pip or uv settings name an index that has it."
        if self.cache.offline:
            remedy = (
                "It is not in the cache. Run it once without --offline, or with --download-only."
            )
        elif self.plan.torch and not self.plan.torch.default:
            remedy += f" torch {self.plan.torch} needs PyTorch's index, or --torch-index."
        command: list[str | Path] = [find_uv_bin(), *arguments, "--python", python]
        return self.log.run(command, remedy, stdin="\n".join(stdin), env=self.uv_variables(folders))

    def uv_variables(
        self, before: Sequence[Path] = (), after: Sequence[Path] = ()
    ) -> dict[str, str]:
        """Return uv's environment, with more folders of wheels before and after the user's own."""
        env = {
            "UV_CACHE_DIR": str(self.cache.root / "uv"),
            **uv_environment(torch_index_for(self.plan.torch, self.torch_index)),
            **({"UV_OFFLINE": "1"} if self.cache.offline else {}),
            "NO_COLOR": "1",
            "UV_NO_WRAP": "1",
        }
        # The option --find-links would replace the user's own folders.
        links = [*map(Path.as_uri, before), env.get("UV_FIND_LINKS"), *map(Path.as_uri, after)]
        if before or after:
            env["UV_FIND_LINKS"] = ",".join(filter(None, dict.fromkeys(links)))
        return env
