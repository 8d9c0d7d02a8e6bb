"""The Python of the gate and of rehearsals has none of conda's C++ libraries, and is still whole."""

from archbuild.cache.store import Cache
from archbuild.log.build_log import BuildLog, Watcher
from archbuild.toolchain.install import install_toolchain
from helpers.commands import run
from helpers.planning import plan_one
from helpers.projects import tiny_project

LOAD_EVERY_MODULE = """
import ctypes, glob, sysconfig
modules = glob.glob(sysconfig.get_path("stdlib") + "/lib-dynload/*.so")
assert any("_sqlite3" in module for module in modules)
for module in modules:
    if "_tkinter" not in module:
        ctypes.CDLL(module)
print(open("/proc/self/maps").read())
"""


def test_its_modules_need_no_libstdcxx_even_if_the_toolchain_has_icu(cache, tmp_path):
    plan = plan_one(tiny_project(tmp_path / "project"), "7.5")
    log = BuildLog("toolchain", tmp_path / "log", Watcher())
    with_git = plan.model_copy(update={"conda": ("git",)})
    toolchain = install_toolchain(with_git, None, True, Cache(cache), log)
    assert "icu" in {package.name for package in toolchain.packages}

    loaded = run(toolchain.bare_python / "bin/python", "-c", LOAD_EVERY_MODULE)
    assert "libsqlite3" in loaded and "libstdc++" not in loaded
