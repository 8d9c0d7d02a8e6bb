"""Real servers on loopback, started and stopped by the test that needs them."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from helpers.commands import conda_prefix, run
from helpers.planning import write_files

SBIN = f"{os.environ['PATH']}:/usr/sbin"


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def served(archbuild):
    with running(
        *archbuild.command("serve", "--port", 0, "--json"), stdout=subprocess.PIPE
    ) as server:
        yield json.loads(b"".join(iter(server.stdout.readline, b"}\n")) + b"}")["url"]


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(port, *command, **options):
    with running(*command, stdout=subprocess.DEVNULL, **options):
        wait_until(lambda: _answers(port), 60)
        yield


@contextmanager
def nginx(site, folder):
    port = free_port()
    scratch = " ".join(
        f"{kind}_temp_path {folder};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    settings = f"""daemon off; master_process off; pid {folder}/pid; events {{}}
        http {{ access_log off; {scratch} types {{ text/html html; }} server {{ listen 127.0.0.1:{port}; root {site}; }} }}"""
    write_files(folder, {"nginx.conf": settings})
    with listening(
        port, shutil.which("nginx", path=SBIN), "-e", "stderr", "-c", folder / "nginx.conf"
    ):
        yield f"http://127.0.0.1:{port}/"


_SLURM_CONF = """ClusterName=test
SlurmctldHost={host}(127.0.0.2)
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.2 CPUs=2 RealMemory=16000
PartitionName=main Nodes=node Default=YES MaxTime=60 State=UP
"""


@contextmanager
def slurm(folder):
    """One node in a network namespace of its own, so its jobs have no network. Yields the
    environment in which Slurm's commands reach it."""
    is_root = os.getuid() == 0
    host = socket.gethostname().partition(".")[0]
    write_files(
        folder, {"slurm.conf": _SLURM_CONF.format(host=host, user=getpass.getuser(), folder=folder)}
    )
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SBIN}
    network = (
        "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo up && exec sleep infinity"
    )
    as_user = [] if is_root else ["--map-current-user", "--keep-caps"]
    with ExitStack() as stack:
        holder = stack.enter_context(
            running(
                "unshare", "--net", *as_user, "sh", "-c", network, env=env, stdout=subprocess.PIPE
            )
        )
        assert holder.stdout.readline() == b"up\n"
        inside = [
            "nsenter",
            f"--target={holder.pid}",
            "--net",
            *([] if is_root else ["--user", "--preserve-credentials"]),
        ]
        files = [
            f"--{kind}={folder}/munge.{name}"
            for kind, name in {
                "socket": "socket",
                "key-file": "key",
                "pid-file": "pid",
                "seed-file": "seed",
            }.items()
        ]
        stack.enter_context(running(*inside, "munged", "--foreground", "--force", *files, env=env))
        wait_until((folder / "munge.socket").exists, 30)
        stack.enter_context(running(*inside, "slurmctld", "-D", env=env))
        stack.enter_context(running(*inside, "slurmd", "-D", "-N", "node", env=env))
        for name in ("sbatch", "scancel", "scontrol", "sinfo", "squeue"):
            write_files(
                folder,
                {f"bin/{name}": f'#!/bin/sh\nexec {" ".join(inside)} {shutil.which(name)} "$@"\n'},
            )
            (folder / "bin" / name).chmod(0o755)
        env["PATH"] = f"{folder / 'bin'}:{SBIN}"
        wait_until(lambda: run("sh", "-c", "sinfo -h -o %t || true", env=env) == "idle", 60)
        yield env


@contextmanager
def redis(cache, folder, password):
    program, port = conda_prefix(cache, "redis-server") / "bin/redis-server", free_port()
    options = ("--bind", "127.0.0.1", "--port", port, "--requirepass", password, "--save", "")
    with listening(port, program, *options, cwd=folder):
        yield f"redis://:{password}@127.0.0.1:{port}"
