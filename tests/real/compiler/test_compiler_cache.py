"""The compiler cache, local and shared, with the real ccache, Redis and MinIO."""

import os
import shutil
from contextlib import contextmanager

import boto3
import pytest

from archbuild.compiler.buckets import open_bucket
from helpers.commands import conda_prefix
from helpers.projects import ASKED_ARCH, NVCC, tiny_project
from helpers.servers import free_port, listening, redis

SECRET = "hunter2hunter2"
# Only the host's pass reads this header.
SOURCE = """#ifndef __CUDA_ARCH__
#include "n.h"
extern "C" int number() { return N + M; }
#endif
__global__ void kernel(float* x) { *x = 1; }
"""


@pytest.fixture
def store(archbuild):
    shutil.rmtree(archbuild.cache / "compiler/cached", ignore_errors=True)
    return archbuild.cache / "compiler/cached"


@pytest.fixture
def build(archbuild, store, tmp_path):
    """Gives what the compiled code returns, and whether its object came from the cache."""

    def build(header, flag, *options):
        script = f"""
            "$ARCHBUILD_CCACHE" --zero-stats
            "$ARCHBUILD_LAUNCHER" {NVCC} {ASKED_ARCH} -DM={flag} -c kernel.cu -o kernel.o
            nvcc {ASKED_ARCH} -shared kernel.o -o tiny/libkernel.so
            python -c "import ctypes; print('number', ctypes.CDLL('tiny/libkernel.so').number())"
            "$ARCHBUILD_CCACHE" --print-stats | grep -e ^direct_cache_hit -e ^recache
            env
        """
        files = {"kernel.cu": SOURCE, "n.h": f"#define N {header}"}
        project = tiny_project(tmp_path / "p", script, files, name="cached")
        (wheel,) = archbuild("build", project, "--arch", "7.5", "--force", *options)["wheels"]
        log = max(
            archbuild.wheelhouse.glob(f"*/*.{wheel['key']}.log"), key=os.path.getmtime
        ).read_text()
        assert SECRET not in log + archbuild.stderr
        said = dict(
            line.split()
            for line in log.splitlines()
            if line.startswith(("number ", "direct_", "recache"))
        )
        return int(said["number"]), (said["direct_cache_hit"], said["recache"]) == ("1", "0")

    return build


def test_the_cache_serves_the_same_file_and_never_a_changed_one(build, archbuild, store):
    assert build(1, 10) == (11, False)
    assert build(1, 10) == (11, True)
    assert build(2, 10) == (12, False)
    assert build(2, 20) == (22, False)
    assert build(2, 20, "--cuda", "12.1") == (22, False)
    assert "warning: the compiler cache" not in archbuild.stderr
    for entry in filter(lambda path: path.is_file(), store.rglob("*")):
        entry.write_bytes(b"damaged" * 9)
    assert build(2, 20) == (22, False)
    assert "warning: the compiler cache has damaged entries" in archbuild.stderr


def redis_server(cache, folder, monkeypatch):
    return redis(cache, folder, SECRET)


@contextmanager
def s3_server(cache, folder, monkeypatch):
    program, port = conda_prefix(cache, "minio-server") / "bin/minio", free_port()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "builder",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    env = {"MINIO_ROOT_USER": "builder", "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder)}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "PATH": os.environ["PATH"]}
    with listening(
        port, program, "server", "--address", f"127.0.0.1:{port}", folder / "s3", env=env
    ):
        boto3.client("s3").create_bucket(Bucket="team")
        yield "s3://team/objects"


@pytest.mark.parametrize("server", [redis_server, s3_server])
def test_a_shared_cache_serves_another_machine_and_its_faults_only_cost_time(
    server, build, archbuild, store, tmp_path, monkeypatch
):
    def on_a_new_machine(header):
        shutil.rmtree(store, ignore_errors=True)
        return build(header, 10, "--shared-cache", url)

    with server(archbuild.cache, tmp_path, monkeypatch) as url:
        assert on_a_new_machine(1) == (11, False)
        assert on_a_new_machine(1) == (11, True)
        assert "warning: the shared" not in archbuild.stderr
        bucket = open_bucket(url)
        for name in list(bucket.names("archbuild/1/cached/")):
            bucket.put(name, bucket.get(name)[:-1])
        assert on_a_new_machine(1) == (11, False)
        assert "warning: left out 5 damaged entries" in archbuild.stderr
    assert on_a_new_machine(2) == (12, False)
    assert "warning: the shared cache can't be read" in archbuild.stderr
