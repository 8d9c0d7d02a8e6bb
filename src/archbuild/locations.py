"""Where the shipped data, the cache and the default wheelhouse are."""

from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
_IS_CHECKOUT = not (_PACKAGE / "bundled").is_dir()

# Holds recipes/, patches/ and the Containerfile.
BUNDLED = _PACKAGE.parents[1] if _IS_CHECKOUT else _PACKAGE / "bundled"


def default_wheelhouse() -> Path:
    return (BUNDLED if _IS_CHECKOUT else platformdirs.user_data_path("archbuild")) / "wheelhouse"


def default_cache() -> Path:
    return platformdirs.user_cache_path("archbuild")
