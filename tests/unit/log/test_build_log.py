import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from archbuild.log.build_log import BuildLog, Watcher
from helpers.servers import running, wait_until

RUN_A_TOOL = """
from pathlib import Path
from archbuild.log.build_log import BuildLog, Watcher
tool = ["sh", "-c", "echo $$ > p; mv p pid; exec sleep 60"]
BuildLog("t", Path("log"), Watcher()).run(tool, "", cwd=Path.cwd())
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_tool_on_the_host_does_not_outlive_a_killed_archbuild(tmp_path):
    with running(sys.executable, "-c", RUN_A_TOOL, cwd=tmp_path) as process:
        wait_until((tmp_path / "pid").exists)
        tool = int((tmp_path / "pid").read_text())
        assert is_running(tool)
        process.kill()
    wait_until(lambda: not is_running(tool), seconds=20)


def test_a_tool_on_the_host_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "platform.py").write_text("print('the project')")
    monkeypatch.chdir(tmp_path)
    log = BuildLog("t", tmp_path / "log", Watcher())
    assert log.run([sys.executable, "-m", "platform"], "").startswith("Linux")


def test_a_failure_shows_its_own_lines_whatever_runs_beside_it(tmp_path):
    log = BuildLog("t", tmp_path / "log", Watcher())
    log.write("error: mine")
    with ThreadPoolExecutor(1) as beside:
        beside.submit(log.run, ["sh", "-c", "echo error: theirs >&2"], "").result()
    assert log.failure(1, "").output == "error: mine"
    assert "error: theirs" in log.path.read_text().splitlines()
