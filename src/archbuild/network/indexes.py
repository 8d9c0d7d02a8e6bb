"""Reads the user's package indexes from their uv and pip settings.

Only the user's and the system's settings count, never a file of the project being built.
"""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unearth import PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from archbuild.files import parse_toml, read_text
from archbuild.network.index_settings import is_true, uv_settings_files
from archbuild.network.pip_config import pip_settings

# Both uv and unearth fall back on PyPI when they are given no index at all.
_NO_INDEX = "file:///no-index"


@dataclass(frozen=True)
class Indexes:
    """Where Python packages come from.

    `default` is None for PyPI. `from_uv` means that these are uv's own settings.
    """

    default: str | None = None
    extra: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    from_uv: bool = False

    @property
    def is_ranked(self) -> bool:
        """Whether a name is taken from the first index that has it, as uv does, or from all."""
        if not self.from_uv:
            return False
        strategy = os.environ.get("UV_INDEX_STRATEGY") or _uv_file_settings().get("index-strategy")
        return strategy in (None, "first-index")


def _uv_file_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in filter(os.path.isfile, uv_settings_files()):
        content = parse_toml(read_text(path), path)
        settings |= content | content.get("pip", {})
    return settings


def _uv_indexes() -> Indexes:
    def urls(variable: str) -> list[str]:
        # An index may be written as name=url.
        entries = os.environ.get(variable, "").replace(",", " ").split()
        return [e.partition("=")[2] if "=" in e.partition("/")[0] else e for e in entries]

    file = _uv_file_settings()
    tables = [index for index in file.get("index", []) if not index.get("explicit")]
    defaults = [
        *urls("UV_DEFAULT_INDEX"),
        *urls("UV_INDEX_URL"),
        *(index["url"] for index in tables if index.get("default")),
        file.get("index-url"),
    ]
    return Indexes(
        default=defaults[0],
        extra=[
            *urls("UV_INDEX"),
            *urls("UV_EXTRA_INDEX_URL"),
            *(index["url"] for index in tables if not index.get("default")),
            *file.get("extra-index-url", []),
        ],
        find_links=urls("UV_FIND_LINKS") + file.get("find-links", []),
        trusted_hosts=urls("UV_INSECURE_HOST") + file.get("allow-insecure-host", []),
        no_index=file.get("no-index", False),
        from_uv=True,
    )


def user_indexes() -> Indexes:
    """Return uv's settings if they name any source of packages, and otherwise pip's."""
    uv = _uv_indexes()
    if uv.default or uv.extra or uv.find_links:
        return uv
    pip = pip_settings()
    return Indexes(
        default=pip.get("index-url"),
        extra=pip.get("extra-index-url", "").split(),
        find_links=pip.get("find-links", "").split(),
        trusted_hosts=pip.get("trusted-host", "").split(),
        no_index=is_true(pip.get("no-index", "")),
    )


def network_environment() -> dict[str, str]:
    """Return this process's environment, plus pip's CA bundle and proxy for other tools."""
    pip = pip_settings()
    # pip trusts these bundles and the system's. By default, uv trusts only the public roots.
    bundles = [pip.get("cert"), *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))]
    bundle = next(filter(None, bundles), ssl.get_default_verify_paths().cafile)
    translated = {
        "SSL_CERT_FILE": bundle and str(Path(bundle).expanduser()),
        "HTTPS_PROXY": pip.get("proxy"),
        "HTTP_PROXY": pip.get("proxy"),
    }
    return {name: value for name, value in translated.items() if value} | dict(os.environ)


def uv_environment(extra_index: str | None = None) -> dict[str, str]:
    """Return the environment that makes uv use the user's indexes.

    URLs go in variables, because other users can read credentials on a command line.
    """
    # uv looks for uv.toml and [tool.uv] in its project folder and in every folder above it.
    env = network_environment() | {"UV_PYTHON_DOWNLOADS": "never", "UV_PROJECT": "/"}
    if env.get("UV_CONFIG_FILE"):
        env["UV_CONFIG_FILE"] = str(Path(env["UV_CONFIG_FILE"]).absolute())
    indexes = user_indexes()
    extra = [extra_index] if extra_index else []
    if not indexes.from_uv:
        extra += [] if indexes.no_index else indexes.extra
        # pip ignores a missing folder, but uv would fail on it.
        find_links = [link for link in indexes.find_links if "://" in link or Path(link).exists()]
        translated = {
            "UV_DEFAULT_INDEX": _NO_INDEX if indexes.no_index else indexes.default,
            "UV_FIND_LINKS": ",".join(find_links),
            "UV_INSECURE_HOST": " ".join(indexes.trusted_hosts),
        }
        env |= {name: value for name, value in translated.items() if value}
    if extra:
        # As pip does: the best version on any index, not the first index with the name.
        env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        env["UV_EXTRA_INDEX_URL"] = " ".join([*extra, *env.get("UV_EXTRA_INDEX_URL", "").split()])
    return env


def package_finder(indexes: Indexes) -> PackageFinder:
    """Return a client for the indexes, with the user's certificates, proxy and credentials."""
    environment = network_environment()
    pypi = PackageFinder().sources[0]["url"]
    index_urls = [_NO_INDEX] if indexes.no_index else [*indexes.extra, indexes.default or pypi]
    session = PyPIClient(
        trusted_hosts=indexes.trusted_hosts,
        verify=ssl.create_default_context(cafile=environment.get("SSL_CERT_FILE")),
        proxy=pip_settings().get("proxy"),
        timeout=180,
        follow_redirects=True,
    )
    session.auth = MultiDomainBasicAuth(prompting=False, index_urls=index_urls)
    return PackageFinder(
        session,  # type: ignore[arg-type]  # unearth's own client misses its protocol
        index_urls=index_urls,
        find_links=indexes.find_links,
        ignore_compatibility=True,
    )
