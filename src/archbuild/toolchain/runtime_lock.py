"""Resolves a wheel's runtime environment into a standard pylock.toml (PEP 751)."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomli_w
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from archbuild.cache.store import INSTALLING
from archbuild.errors import BadInput, VerificationFailed
from archbuild.files import read_text, sha256_of
from archbuild.in_use import holding
from archbuild.plan.model import BuildPlan
from archbuild.redact import without_credentials
from archbuild.toolchain.contradictions import CONFLICT_REMEDY, contradictions, required_on_target
from archbuild.toolchain.declared import Declared, declared_in
from archbuild.toolchain.pins import exactly
from archbuild.toolchain.placeholders import requirements_of, write_placeholder
from archbuild.toolchain.requirements import Installer
from archbuild.toolchain.runtime_resolver import NotResolved, Resolver, Terms

_Entry = dict[str, Any]


@dataclass(frozen=True)
class RuntimeLock:
    """`text` is None if the index couldn't be asked. The notes say where the lock falls short."""

    text: str | None
    notes: tuple[str, ...]


def resolve_runtime_lock(
    wheel: Path,
    plan: BuildPlan,
    installer: Installer,
    also: Sequence[str] = (),
    without: Sequence[str] = (),
) -> RuntimeLock:
    """Lock the wheel and all that it requires. Raise VerificationFailed if that can't hold.

    `also` has further requirements, and `without` the names of packages to leave out.
    """
    # Where each wheel of the wheelhouse lies, seen from the lock.
    stored = {wheel: wheel.name, **_dependency_wheels(plan, installer)}
    with _resolver_for(installer, stored) as resolver:
        required = [*_required_by(stored, plan), *required_on_target(also, plan)]
        try:
            lock, terms = _solve(required, plan, resolver, also, without)
        except NotResolved as reason:
            note = f"The requirements weren't resolved, so there is no runtime lock: {reason}."
            return RuntimeLock(None, (note,))
        packages = [_entry(each, stored, terms, resolver) for each in lock["packages"]]
    document = {
        "lock-version": "1.0",
        "created-by": "archbuild",
        "requires-python": f"=={plan.python}.*",
        "environments": [f"sys_platform == 'linux' and platform_machine == '{plan.machine}'"],
        "packages": packages,
        "tool": {
            "archbuild": {
                "glibc": terms.glibc,
                **({"as-of": terms.as_of} if terms.as_of else {}),
                "left-out": [*terms.lacking.values(), *_names_with_url(required)],
            }
        },
    }
    notes = (*_notes_on_terms(terms, plan), *_notes_on_gaps(packages, required, stored, terms))
    return RuntimeLock(tomli_w.dumps(document), notes)


def check_declared_requirements(source: Path, plan: BuildPlan, installer: Installer) -> None:
    """Raise VerificationFailed before the compile, if the source's static metadata conflicts."""
    declared = _declared_by(source, plan)
    _solve_before_the_build(declared if declared.is_static else Declared(), plan, installer)


def prefetch_runtime_metadata(source: Path, plan: BuildPlan, installer: Installer) -> None:
    """Fill the cache with what `resolve_runtime_lock` will need offline, as far as it is known."""
    declared = _declared_by(source, plan)
    if not declared.is_static and not declared.requires:
        # Many a setup.py reads this file.
        lines = _text_of(source / plan.subdirectory / "requirements.txt").splitlines()
        declared = Declared(tuple(line.partition("#")[0] for line in lines if line[:1].isalnum()))
    try:
        _solve_before_the_build(declared, plan, installer, for_offline=True)
    except VerificationFailed:
        if declared.is_static:
            raise
        _solve_before_the_build(Declared(), plan, installer, for_offline=True)


def _text_of(path: Path) -> str:
    try:
        return read_text(path) if path.is_file() and not path.is_symlink() else ""
    except BadInput:
        return ""


def _declared_by(source: Path, plan: BuildPlan) -> Declared:
    project = source / plan.subdirectory
    pyproject = _text_of(project / "pyproject.toml")
    declared = declared_in(pyproject, _text_of(project / "PKG-INFO"))
    # After a patch or an edit, PKG-INFO tells only what the source once required.
    may_be_stale = plan.patches or (plan.advice.local_path and plan.advice.local_path.is_dir())
    is_sure = not may_be_stale or declared_in(pyproject, "").is_static
    return declared if is_sure else replace(declared, is_static=False)


def _solve_before_the_build(
    declared: Declared, plan: BuildPlan, installer: Installer, for_offline: bool = False
) -> None:
    torch = [plan.torch.requirement(name) for name in plan.torch.pins] if plan.torch else []
    stored = _dependency_wheels(plan, installer)
    required = required_on_target([*declared.requires, *torch, *plan.runtime_limits], plan)
    required += _required_by(stored, plan)
    if conflicts := list(contradictions(required, declared.requires_python, plan.python)):
        raise VerificationFailed("\n".join(conflicts), CONFLICT_REMEDY)
    if not required:
        return
    with _resolver_for(installer, stored) as resolver:
        try:
            lock, terms = _solve(required, plan, resolver)
        except NotResolved as reason:
            installer.log.write(f"The requirements weren't resolved before the build: {reason}.")
            return
        # This asks the remote indexes about each local package, so that their answer is cached.
        for package in lock["packages"] if for_offline else ():
            _entry(package, stored, terms, resolver)


def _dependency_wheels(plan: BuildPlan, installer: Installer) -> dict[Path, str]:
    def relative(path: Path) -> str:
        is_beside = path.parent.name == plan.target_name
        return path.name if is_beside else f"../{path.parent.name}/{path.name}"

    return {each.path: relative(each.path) for each in installer.dependencies}


@contextmanager
def _resolver_for(installer: Installer, stored: Mapping[Path, str]) -> Iterator[Resolver]:
    """Give uv each stored wheel as a placeholder, without the URLs that a project may name."""
    with tempfile.TemporaryDirectory() as scratch, holding(installer.cache.root / INSTALLING):
        placeholders = Path(scratch, "placeholders")
        placeholders.mkdir()
        given = []
        for wheel in stored:
            name, version, *_ = parse_wheel_filename(wheel.name)
            requires = (each for each in requirements_of(wheel) if not each.url)
            path = write_placeholder(placeholders, name, str(version), requires)
            given.append(f"{name} @ {path.as_uri()}")
        yield Resolver(installer, placeholders, given)


def _required_by(stored: Mapping[Path, str], plan: BuildPlan) -> list[Requirement]:
    """Return a pin of each wheel, and what it requires: uv allows a pre-release only if asked."""
    lines = []
    for wheel in stored:
        lines += ["{}=={}".format(*parse_wheel_filename(wheel.name))]
        lines += map(str, requirements_of(wheel))
    return required_on_target(lines, plan)


def _solve(
    required: Sequence[Requirement],
    plan: BuildPlan,
    resolver: Resolver,
    also: Sequence[str] = (),
    without: Sequence[str] = (),
) -> tuple[dict[str, Any], Terms]:
    if conflicts := list(contradictions(required, None, plan.python)):
        raise VerificationFailed("\n".join(conflicts), CONFLICT_REMEDY)
    as_of = plan.advice.runtime_as_of
    # The plan has chosen torch already, and PyTorch's own index may give no upload times.
    undated = tuple(plan.torch.pins) if plan.torch else ()
    lacking: dict[str, str] = {canonicalize_name(name): name for name in without}
    terms = Terms(glibc=plan.glibc, as_of=as_of, undated=undated, lacking=lacking)
    from_index = [each for each in required if not each.url]
    cache = resolver.installer.cache
    identity = ["runtime terms", 1, plan.key, as_of, *also, *without]
    try:
        lock, terms = resolver.solve(from_index, terms)
    except NotResolved:
        if not cache.offline:
            raise
        # A package that the index lacks now looks like one that the cache lacks. The last run
        # with a network knew which is which.
        (known,) = replace(cache, refresh=False).resolved(identity, lambda: [terms.model_dump()])
        lock, terms = resolver.solve(from_index, Terms.model_validate(known))
    if not cache.offline:
        replace(cache, refresh=True).resolved(identity, lambda: [terms.model_dump()])
    return {"packages": [], **lock}, terms


def _entry(package: _Entry, stored: Mapping[Path, str], terms: Terms, resolver: Resolver) -> _Entry:
    """Return a package's entry with real files, and with no secret and no path of this machine."""
    name, version = package["name"], package["version"]
    entry: _Entry = {"name": name, "version": version}
    for wheel, path in stored.items():
        if parse_wheel_filename(wheel.name)[0] == name:
            file = {"path": path, "size": wheel.stat().st_size}
            return entry | {"wheels": [file | {"hashes": {"sha256": sha256_of(wheel)}}]}
    for sdist in terms.sdists:
        if (sdist.name, sdist.version) == (name, version):
            file = {"name": sdist.filename, "url": sdist.url, "hashes": {"sha256": sdist.sha256}}
            return entry | {"sdist": _public(file)}

    wheels = list(map(_public, package["wheels"]))
    if not any("url" in each for each in wheels):
        # A remote index's copy serves on other machines too, if it is the very same file.
        remote = resolver.on_remote_index(exactly(f"{name}=={version}"), terms) or {}
        hashes = {each["hashes"].get("sha256") for each in wheels}
        copies = list(map(_public, remote.get("wheels", ())))
        if any(each["hashes"].get("sha256") in hashes for each in copies):
            wheels = copies
    return entry | {"wheels": [each for each in wheels if "url" in each] or wheels}


def _public(file: _Entry) -> _Entry:
    """Return a file's entry. One in a folder of this machine keeps only its name and hash."""
    address = urlsplit(file.get("url", "file:"))
    rest = {key: value for key, value in file.items() if key not in ("url", "path")}
    if address.scheme != "file":
        return {"url": without_credentials(file["url"]), **rest}
    # uv runs in the root folder, and may give a path from there.
    path = Path("/", file.get("path") or unquote(address.path))
    return {"path": path.name, **rest, "hashes": file.get("hashes") or {"sha256": sha256_of(path)}}


def _names_with_url(required: Sequence[Requirement]) -> list[str]:
    return sorted({canonicalize_name(each.name) for each in required if each.url})


def _notes_on_terms(terms: Terms, plan: BuildPlan) -> Iterator[str]:
    as_of = plan.advice.runtime_as_of
    if terms.glibc != plan.glibc:
        yield (
            f"The runtime lock is for glibc {terms.glibc}: "
            f"the requirements have no wheels that fit together for {plan.glibc}."
        )
    if as_of and not terms.as_of:
        why = "the requirements don't resolve as of then"
        why = why if terms.has_upload_times else "the index gives no upload times"
        yield f"The runtime lock is as of today, not {as_of}: {why}."
    elif later := [name for name in terms.undated if not plan.torch or name not in plan.torch.pins]:
        yield f"The runtime lock is as of {as_of}, but for {', '.join(later)}, which came later."


def _notes_on_gaps(
    packages: Sequence[_Entry],
    required: Sequence[Requirement],
    stored: Mapping[Path, str],
    terms: Terms,
) -> Iterator[str]:
    for requirement in terms.lacking.values():
        yield f"The runtime lock leaves out {requirement}: the index lacks it for this target."
    for name in _names_with_url(required):
        yield f"The runtime lock leaves out {name}: it is required by a URL."
    locked = {(each["name"], each["version"]) for each in packages}
    for sdist in terms.sdists:
        if (sdist.name, sdist.version) in locked and not sdist.declared.is_static:
            yield (
                f"The runtime lock leaves out what {sdist.name} {sdist.version} requires: "
                "it has only an sdist, which would have to be run to tell."
            )
    local = [
        package["name"]
        for package in packages
        if (file := package.get("sdist") or package["wheels"][0]).get("path")
        if file["path"] not in stored.values()
    ]
    if local:
        yield (
            f"The runtime lock has no address for {', '.join(local)}, from a folder of the build "
            "machine. To install from the lock, put those files beside it."
        )
