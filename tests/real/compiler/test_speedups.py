"""The order of files and resumed nvcc steps must never change what is built."""

import re
import shutil

from archbuild import api
from helpers.projects import KERNEL, NVCC, tiny_project
from helpers.wheels import kernels_and_functions


def test_ninja_starts_the_longest_file_first_under_every_runner(archbuild, runner, tmp_path):
    names = ["short", "long", "middle"]
    manifest = f"rule c\n  command = echo $in >> order; $$ARCHBUILD_LAUNCHER {NVCC} -arch=sm_75 -c $in -o $out\n"
    files = {"build.ninja": manifest + "".join(f"build {name}.o: c {name}.cu\n" for name in names)}
    files |= {
        f"{name}.cu": KERNEL % f"{name}_kernel" + "\n" * size
        for name, size in zip(names, (0, 900, 90), strict=True)
    }
    script = """ninja -j1
        test "$(echo $(cat order))" = "long.cu middle.cu short.cu"
        nvcc -arch=sm_75 -shared *.o -o tiny/libkernel.so
        test "$("$ARCHBUILD_CCACHE" --print-stats | awk '/^direct_cache_miss/ { print $2 }')" = 3
    """
    shutil.rmtree(archbuild.cache / "compiler/ordered", ignore_errors=True)
    project = tiny_project(tmp_path / "p", script, files, name="ordered")
    assert archbuild("build", project, "--arch", "7.5", *runner)["wheels"]


def test_a_silent_compile_shows_its_file_and_the_record_keeps_its_time(
    archbuild, tmp_path, monkeypatch
):
    class Heard(api.Watcher):
        def heartbeat(self, text):
            beats.append(text)

    compile_it = f"$$ARCHBUILD_LAUNCHER {NVCC} -arch=sm_75 -c $in -o $out"
    manifest = f"rule c\n  command = {compile_it}\nbuild kernel.o: c kernel.cu\nbuild other.o: c other.cu\n"
    script = """ninja -j1 kernel.o
        grep planned "$ARCHBUILD_JOURNAL" | grep -q kernel.cu
        test "$(grep -c other.cu "$ARCHBUILD_JOURNAL")" = 0
        nvcc -arch=sm_75 -shared kernel.o -o tiny/libkernel.so
    """
    project = tiny_project(tmp_path / "p", script, {"build.ninja": manifest, "other.cu": ""})
    options, beats = api.BuildOptions(cache_dir=archbuild.cache, compiler_cache=False), []
    monkeypatch.setattr("archbuild.log.heartbeat.SECONDS_BETWEEN_BEATS", 0.05)
    (built,) = api.build(api.plan(str(project), arch="7.5"), archbuild.wheelhouse, options, Heard())
    assert any(re.fullmatch(r"compile, \d+ s so far: kernel.cu \(\d+ s\)", each) for each in beats)
    ((name, seconds),) = built.wheel.record.file_seconds.items()
    assert name == "src/kernel.cu" and seconds > 0


def test_an_unfinished_file_goes_on_from_its_last_step_unless_it_changed(archbuild, tmp_path):
    """Without its folder, the object fails in nvcc's last step."""
    script = f"""
        compile() {{ "$ARCHBUILD_LAUNCHER" {NVCC} -arch=sm_75 -MD -MF k.d -c kernel.cu -o out/k.o 2> said; }}
        compile || mkdir out
        compile
        test "$(grep -c 'going on from an earlier run' said)" = 3
        rm -r out
        sed -i s/first/other/ kernel.cu
        compile || mkdir out
        sed -i s/other/second/ kernel.cu
        compile
        test ! -s said
        nvcc -arch=sm_75 -shared out/k.o -o tiny/libkernel.so
    """
    shutil.rmtree(archbuild.cache / "compiler/unfinished", ignore_errors=True)
    request = (tiny_project(tmp_path / "p", script, name="unfinished"), "--arch", "7.5")
    (wheel,) = archbuild("build", *request)["wheels"]
    kernels, _ = kernels_and_functions(wheel, tmp_path / "wheel")
    assert list(kernels) == ["second"]
