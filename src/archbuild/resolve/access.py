"""The cache and the network, as one request may use them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from archbuild.locations import default_cache
from archbuild.log.build_log import Watcher

if TYPE_CHECKING:
    from archbuild.cache.store import Cache
    from archbuild.resolve.index_client import IndexClient


@dataclass(frozen=True)
class Access:
    """`offline` allows only what the cache has; `refresh` looks names and refs up again."""

    cache_dir: Path = field(default_factory=default_cache)
    offline: bool = False
    refresh: bool = False
    watcher: Watcher = field(default_factory=Watcher)

    # These two are slow to import, and a plan from the cache needs neither.
    @cached_property
    def cache(self) -> "Cache":
        from archbuild.cache.store import Cache

        return Cache(self.cache_dir.absolute(), self.offline)

    @cached_property
    def _client(self) -> "IndexClient":
        from concurrent.futures import ThreadPoolExecutor

        from archbuild.network.pip_config import pip_settings

        # pip takes as long to answer as the client takes to import, so it is asked meanwhile.
        with ThreadPoolExecutor() as pool:
            pool.submit(pip_settings)
            from archbuild.resolve.index_client import IndexClient
        return IndexClient()

    def index(self, what: str) -> "IndexClient":
        """Return the client, or raise if `what` can't be fetched because of --offline."""
        self.cache.need_network(what)
        return self._client
