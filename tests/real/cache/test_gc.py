"""`gc --cache` on a really full disk, and on caches that the real uv and conda wrote."""

import json
import os
import sys

from uv import find_uv_bin

from archbuild.cache.store import Cache
from helpers.commands import Archbuild, conda_prefix, run
from helpers.holds import release_all
from helpers.planning import write_files

# Copies $1 onto a small disk at $0, fills every block and inode, and runs the other arguments.
ON_A_FULL_DISK = """
mount -t tmpfs -o size=4m,nr_inodes=64 none "$0" && cp -r "$1"/. "$0" && shift
cat /dev/zero > "$0/filler"
n=0; while touch "$0/filler$n"; do n=$((n + 1)); done
"$@" && head -c 2000000 /dev/zero > "$0/proof"
"""


def test_a_disk_without_a_free_block_or_inode_gets_its_space_back(tmp_path):
    names = (f"sources/{'a' * 64}", "uv/archive-v0/a/b", "conda/packages/a-1-0/b", "tools/a/b")
    files = {f"cache/{name}": "x" * 600_000 for name in names} | {"cache/tools/a.complete": ""}
    (disk := tmp_path / "disk").mkdir()
    mount = ("unshare", "--mount", "--map-root-user", "sh", "-c", ON_A_FULL_DISK, disk)
    gc = Archbuild(disk / "wheelhouse", disk / "cache").command("gc", "--cache", "--json")
    assert json.loads(run(*mount, write_files(tmp_path / "before", files), *gc))["freed"] == 2400000


def test_uv_and_conda_reuse_what_is_kept_and_download_again_what_is_freed(tmp_path):
    archbuild = Archbuild(tmp_path / "wheelhouse", tmp_path / "cache")
    env = os.environ | {"UV_CACHE_DIR": str(archbuild.cache / "uv"), "UV_LINK_MODE": "hardlink"}

    def environment(identity, *options):
        def fill(path):
            install = ("pip", "install", "--python", sys.executable, "--target", path, *options)
            run(find_uv_bin(), *install, "pathspec", env=env)

        return Cache(archbuild.cache).folder("environments", identity, fill)

    def downloads():
        patterns = ("uv/archive-*/*/pathspec", "conda/packages/libzlib*/lib")
        return [path for pattern in patterns for path in archbuild.cache.glob(pattern)]

    environment(1)
    conda_prefix(archbuild.cache, "libzlib")
    archbuild("gc", "--cache")
    assert len(downloads()) == 2
    assert (environment(2) / "pathspec").is_dir() and len(downloads()) == 2

    release_all()
    assert archbuild("gc", "--cache")["freed"] > 100_000 and not downloads()
    assert not list(archbuild.cache.glob("uv/files-*/*/*"))
    assert (environment(1) / "pathspec").is_dir()
    assert list(conda_prefix(archbuild.cache, "libzlib").glob("lib/libz.so*"))
    release_all()
