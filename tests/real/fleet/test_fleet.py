"""A matrix, locally and on Slurm; its index, served and published; and its front page."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urljoin

import pytest
import yaml
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from playwright.sync_api import sync_playwright

from archbuild.compiler.buckets import open_bucket
from helpers.commands import Archbuild, conda_prefix, new_venv, record_of, run, run_printed
from helpers.paths import EXAMPLE, REPOSITORY
from helpers.planning import write_files
from helpers.projects import CACHED_BUILD, tiny_project
from helpers.servers import nginx, redis, running, served, slurm, wait_until

pytestmark = pytest.mark.long

ARCHS = ("7.0", "7.5", "8.0")
SHOW_ARCHS = "import saxpy; print(*saxpy.compiled_archs())"
JOB_STATES = {"scancel": "CANCELLED", "timeout": "TIMEOUT", "too-long": "PartitionTimeLimit"}
JSON_INDEX = {"Accept": "application/vnd.pypi.simple.v1+json, text/html; q=0.01"}


def matrix_in(folder, packages=(EXAMPLE, "tiny"), generations=("volta", "T4", "8.0"), more=""):
    tiny_project(folder / "tiny", CACHED_BUILD)
    text = f"packages = {json.dumps(list(map(str, packages)))}\ngenerations = {json.dumps(generations)}\n{more}"
    return write_files(folder, {"matrix.toml": text}) / "matrix.toml"


def statuses(answer):
    return [cell["status"] for cell in answer["cells"]]


def get(url, **headers):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        urllib.request.Request(url, headers=headers)
    ) as answer:
        return answer.read()


@pytest.fixture(scope="module")
def built(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("fleet")
    archbuild = Archbuild(folder / "wheelhouse", cache)
    assert statuses(archbuild("matrix", matrix_in(folder))) == ["built"] * 6
    return archbuild


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm")) as env:
        yield env


def test_a_second_run_builds_nothing(built):
    before = built.contents()
    assert statuses(built("matrix", built.wheelhouse.parent / "matrix.toml")) == ["cached"] * 6
    assert built.contents() == before


def test_a_failed_cell_does_not_stop_the_others(archbuild, tmp_path):
    matrix = matrix_in(tmp_path, ["tiny", "awq"], ["6.0", "7.0"])
    write_files(tmp_path, {"tiny/build.sh": f'test "$CUDAARCHS" != 60-real\n{CACHED_BUILD}'})
    assert statuses(archbuild("matrix", matrix, status=1)) == [
        "failed",
        "built",
        "refused",
        "refused",
    ]


def test_slurm_builds_the_matrix_on_a_node_without_a_network(archbuild, cluster, tmp_path):
    request = (
        "matrix",
        matrix_in(tmp_path / "a b%j $(x)", more="slurm.cpus = 1"),
        "--executor",
        "slurm",
    )
    with redis(archbuild.cache, tmp_path, "secret") as url:
        assert statuses(archbuild(*request, "--shared-cache", url, env=cluster)) == ["built"] * 6
        assert list(open_bucket(url).names("archbuild/1/tiny/"))
    assert len(archbuild("list")["wheels"]) == 6
    assert statuses(archbuild(*request, env=cluster)) == ["cached"] * 6
    assert "Slurm job" not in archbuild.stderr


def test_slurm_runs_a_dependent_after_its_dependency_and_only_if_that_passed(
    archbuild, cluster, tmp_path
):
    for name, more in (("below", ""), ("top", 'depends = ["below"]')):
        project = tiny_project(tmp_path / name, f'test "$CUDAARCHS" != 60-real\n{CACHED_BUILD}')
        backend = (project / "backend.py").read_text()
        (project / "backend.py").write_text(
            backend.replace("tiny-1", f"{name}-1").replace("Name: tiny", f"Name: {name}")
        )
        archive = Path(shutil.make_archive(tmp_path / name, "tar", tmp_path, name))
        source = f'{{ url = "{archive.as_uri()}", sha256 = "{hashlib.sha256(archive.read_bytes()).hexdigest()}" }}'
        write_files(
            tmp_path,
            {
                f"recipes/{name}.toml": f'format = 1\nname = "{name}"\n{more}\n[[release]]\nversion = "1.0"\nsource = {source}'
            },
        )
    request = (
        matrix_in(tmp_path / "m", ["top"], ["6.0", "7.5"]),
        "--recipes",
        tmp_path / "recipes",
    )
    answer = archbuild("matrix", *request, "--executor", "slurm", status=1, env=cluster)
    assert statuses(answer) == ["failed", "failed", "built", "built"]
    assert (
        "FAILED" in answer["cells"][0]["reason"]
        and "depends on below" in answer["cells"][1]["reason"]
    )


@pytest.mark.parametrize("ending", ["ctrl-c", *JOB_STATES])
def test_a_job_that_ends_otherwise_is_never_a_success_or_a_hang(
    archbuild, cluster, tmp_path, ending
):
    options = 'slurm.options = ["--time=999"]' if ending == "too-long" else ""
    matrix = matrix_in(tmp_path, ["tiny"], ["7.5"], options)
    write_files(tmp_path, {"tiny/build.sh": f"sleep 600 # {tmp_path}"})
    command = archbuild.command("matrix", matrix, "--executor", "slurm", "--json")
    with running(*command, env=cluster, stdout=subprocess.PIPE) as process:
        if ending != "too-long":
            wait_until(lambda: run("squeue", "-h", "-t", "R", env=cluster))
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
        if ending == "scancel":
            run("scancel", "--name=archbuild-tiny", env=cluster)
        if ending == "timeout":
            job = run("squeue", "-h", "-o", "%i", env=cluster).strip()
            run("scontrol", "update", f"JobId={job}", "EndTime=now+2", env=cluster)
        answer = json.loads(process.communicate(timeout=120)[0])
    if ending == "ctrl-c":
        assert process.returncode == 130
    else:
        assert process.returncode == 1 and statuses(answer) == ["failed"]
        assert JOB_STATES[ending] in answer["cells"][0]["reason"]
    wait_until(lambda: not run("squeue", "-h", env=cluster), 60)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_generation_installs_from_serve_and_from_nginx(built, tmp_path, installer):
    built("publish", tmp_path / "site")
    python = new_venv(tmp_path / "venv", with_pip=installer == "pip")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))
    }
    with served(built) as live, nginx(tmp_path / "site", tmp_path / "nginx") as static:
        for site in (live, static):
            for arch in ARCHS:
                index = f"{site}sm{arch.replace('.', '')}-cu129/simple/"
                command = f"pip install --no-cache-dir --force-reinstall --index-url {index} archbuild-saxpy"
                run_printed(command, python, installer, env=env)
                assert run(python, "-c", SHOW_ARCHS) == arch


def test_the_server_speaks_the_peps_and_gives_out_nothing_else(built, tmp_path):
    archbuild = Archbuild(shutil.copytree(built.wheelhouse, tmp_path / "wheelhouse"), built.cache)
    write_files(tmp_path, {"secret": "", "wheelhouse/sm75-cu129/notes.txt": ""})
    (log,) = archbuild.wheelhouse.glob("sm75*/tiny*.log")
    log.unlink()
    log.symlink_to(tmp_path / "secret")
    with served(archbuild) as site:
        page = f"{site}sm75-cu129/simple/Archbuild_Saxpy/"
        (file,) = json.loads(get(page, **JSON_INDEX))["files"]
        url = urljoin(page, file["url"])
        assert hashlib.sha256(get(f"{url}.metadata")).hexdigest() == file["core-metadata"]["sha256"]
        assert get(url, Range="bytes=-22") == get(url)[-22:]
        assert b"data-core-metadata" in get(page)
        for path in (
            "../secret",
            "%2e%2e/secret",
            "sm75-cu129/..%2f..%2fsecret",
            ".archbuild",
            "sm75-cu129/notes.txt",
            f"sm75-cu129/{log.name}",
        ):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                get(site + path)


@pytest.mark.parametrize("server", ["serve", "nginx"])
def test_fifty_clients_see_no_error_while_a_build_publishes(built, tmp_path, server):
    archbuild = Archbuild(shutil.copytree(built.wheelhouse, tmp_path / "wheelhouse"), built.cache)
    archbuild("publish", tmp_path / "site")
    done = threading.Event()

    def client(page):
        counts = set()
        for is_last in iter(lambda: (done.wait(0.5),), None):
            text = get(page).decode()
            assert text.endswith("</html>\n")
            links = re.findall(r'href="([^#]+)#sha256=(\w+)', text)
            assert all(
                hashlib.sha256(get(urljoin(page, link))).hexdigest() == sha for link, sha in links
            )
            counts.add(len(links))
            if is_last[0]:
                break
        return counts

    context = (
        served(archbuild) if server == "serve" else nginx(tmp_path / "site", tmp_path / "nginx")
    )
    with context as site, ThreadPoolExecutor(50) as pool:
        clients = [pool.submit(client, f"{site}sm75-cu129/simple/tiny/") for _ in range(50)]
        try:
            project = tiny_project(tmp_path / "tiny", CACHED_BUILD, {"new": server})
            archbuild("build", project, "--arch", "7.5")
            archbuild("publish", tmp_path / "site")
        finally:
            done.set()
        assert [each.result() for each in clients] == [{1, 2}] * 50


def test_a_second_machine_takes_a_published_wheel_only_if_it_is_what_it_claims(
    built, archbuild, tmp_path
):
    site, tiny = tmp_path / "site", built.wheelhouse.parent / "tiny"
    built("publish", site)
    assert str(Path.home()) + "/" not in "".join(
        path.read_text() for path in site.glob("*/*.[lj][os]*")
    )
    (sm70,), (sm75,), (sm80,) = (site.glob(f"sm{arch}*/tiny*.whl") for arch in (70, 75, 80))
    sm70.write_bytes(sm70.read_bytes()[:-1] + b"!")
    catalog = json.loads((site / "wheels.json").read_text())
    (record,) = (
        each["record"] for each in catalog["wheels"] if each["record"]["filename"] == sm80.name
    )
    sm80.write_bytes(sm75.read_bytes())
    record |= {"sha256": hashlib.sha256(sm75.read_bytes()).hexdigest(), "size": sm75.stat().st_size}
    (site / "wheels.json").write_text(json.dumps(catalog))
    with nginx(site, tmp_path / "nginx") as url:
        for arch, is_taken, said in (
            ("7.5", True, "taken"),
            ("7.0", False, "hash"),
            ("8.0", False, "no machine code for 8.0"),
        ):
            assert (
                archbuild("build", tiny, "--arch", arch, "--remote", url)["wheels"][0]["cached"]
                == is_taken
            )
            assert said in archbuild.stderr


def test_the_workflows_pass_actionlint(cache):
    run(
        conda_prefix(cache, "actionlint") / "bin/actionlint",
        *REPOSITORY.glob(".github/workflows/*"),
    )


def test_the_workflows_own_commands_build_and_publish_in_order(cache, tmp_path):
    """Each job gets a fresh checkout. Copies stand in for artifacts, and nginx for Pages and Releases."""
    jobs = yaml.safe_load((REPOSITORY / ".github/workflows/wheels.yml").read_text())["jobs"]
    public = tmp_path / "public"

    def replay(job, folder, generations, **env):
        matrix_in(folder, ["tiny"], generations)
        env |= {
            "GITHUB_OUTPUT": "output",
            "GITHUB_STEP_SUMMARY": "summary",
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_SERVER_URL": url[:-1],
        }
        env |= {
            "ARCHBUILD_REMOTE": f"{url}site",
            "ARCHBUILD_WHEELHOUSE": "wheelhouse",
            "ARCHBUILD_CACHE_DIR": str(cache),
        }
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        (script,) = (
            step["run"]
            for step in jobs[job]["steps"]
            if step.get("run", "").startswith("archbuild ")
        )
        run("bash", "-ec", script, cwd=folder, env=os.environ | env)
        return folder

    def weekly(folder, generations):
        cells = json.loads(
            (replay("plan", folder / "plan", generations) / "output")
            .read_text()
            .removeprefix("jobs=")
        )
        for cell in cells:
            result = replay("build", folder / cell["name"], generations, KEY=cell["key"])
            shutil.copytree(
                result / "wheelhouse", folder / "publish/wheelhouse", dirs_exist_ok=True
            )
        if cells:
            result = replay("publish", folder / "publish", generations)
            shutil.copytree(
                result / "assets", public / "o/r/releases/download/wheels", dirs_exist_ok=True
            )
            shutil.rmtree(public / "site", ignore_errors=True)
            shutil.copytree(result / "site", public / "site")
        return len(cells)

    with nginx(public, tmp_path / "nginx") as url:
        weeks = (["7.5"], ["7.5", "8.0"], ["7.5", "8.0"])
        assert [weekly(tmp_path / str(n), generations) for n, generations in enumerate(weeks)] == [
            1,
            1,
            0,
        ]
        assert not list(public.glob("site/*/*.whl"))
        python = new_venv(tmp_path / "venv", with_pip=False)
        run_printed(
            f"pip install --no-cache --index-url {url}site/sm75-cu129/simple/ tiny", python, "uv"
        )


def test_the_front_page_finds_a_gpu_and_gives_a_command_that_installs(built, tmp_path):
    archbuild = Archbuild(shutil.copytree(built.wheelhouse, tmp_path / "wheelhouse"), built.cache)
    markup = "</script><img src=x onerror=alert(1)>'\""
    (path,) = archbuild.wheelhouse.glob("sm70*/tiny*.json")
    record = json.loads(path.read_text())
    record["plan"] |= {"toggles": {"A": markup}, "advice": {"replaces": [markup]}}
    path.write_text(json.dumps(record))
    with served(archbuild) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()
        page.goto(site)
        assert page.locator("article:visible").count() == 6 and not page.locator("img").count()
        for name, found in (
            ("GTX 1080", "6.1: no wheels"),
            ("rtx3090", "8.6: 2 wheels"),
            ("g4dn.xlarge", "7.5: 4 wheels"),
            ("Tesla V100-SXM2", "7.0: 2 wheels"),
        ):
            page.get_by_label("Find your GPU").fill(name)
            assert found in page.get_by_role("status").inner_text()
        saxpy, tiny = page.locator("article:visible").all()
        assert markup in tiny.inner_text() and markup in shlex.split(
            tiny.locator(".command code").inner_text()
        )
        saxpy.get_by_role("button").click()
        saxpy.get_by_text("Copied").wait_for()
        python = new_venv(tmp_path / "venv", with_pip=False)
        run_printed(page.evaluate("navigator.clipboard.readText()"), python, "uv")
        assert run(python, "-c", SHOW_ARCHS) == "7.0"
        saxpy.get_by_role("link", name="log").click()
        assert "=== compile" in page.content()


def test_the_example_has_the_same_bytes_from_another_folder_and_runner(
    built, archbuild, base_image, tmp_path
):
    (first,) = (
        w for w in built("list")["wheels"] if w["archs"] == ["7.5"] and "saxpy" in w["package"]
    )
    record = next(Path(first["path"]).parent.glob(f"*.{first['key']}.json"))
    assert "--source" in archbuild("build", "--from-record", record, status=2)["error"]["remedy"]
    copy = shutil.copytree(EXAMPLE, tmp_path / "elsewhere")
    again = archbuild(
        "build",
        "--from-record",
        record,
        "--source",
        copy,
        "--runner",
        "podman",
        "--image",
        base_image,
    )
    assert (
        again["identical"]
        and Path(again["wheels"][0]["path"]).read_bytes() == Path(first["path"]).read_bytes()
    )

    with zipfile.ZipFile(first["path"]) as wheel:
        (name,) = (name for name in wheel.namelist() if ".dist-info/sboms/" in name)
        text = wheel.read(name).decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bill = json.loads(text)
    assert record_of(first)["plan"]["source"]["digest"] in str(bill["components"])
    assert "cuda-nvcc" in {tool["name"] for tool in bill["metadata"]["tools"]["components"]}


def test_a_build_that_differs_each_time_is_not_called_the_same(archbuild, tmp_path):
    project = tiny_project(tmp_path / "tiny", f"{CACHED_BUILD}\ndate +%N > tiny/time")
    archbuild("build", project, "--arch", "7.5")
    before, (record,) = archbuild.contents(), archbuild.wheelhouse.glob("*/*.json")
    assert not archbuild("build", "--from-record", record, "--source", project)["identical"]
    assert archbuild.contents() == before
