"""`snakemake --profile slurm all` on a real one-node Slurm with two fake GPUs.

The daemons run in a network namespace of their own, and listen on its loopback only.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import fedcore
from tests.project import Project, study
from tests.test_drills import wait_for
from tests.test_resume import timeless

pytestmark = pytest.mark.slurm

CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MinJobAge=3600
KillWait=5
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=accelerated Nodes=ALL State=UP
"""
# This cluster keeps no accounts, so job states come from squeue.
POLLING = [
    *("--slurm-status-command", "squeue", "--seconds-between-status-checks", "1"),
    *("--slurm-init-seconds-before-status-checks", "1"),
]


def lay_out(folder):
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    host = socket.gethostname().split(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, folder=folder))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    for index in range(2):
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    (folder / "munge.key").write_bytes(os.urandom(1024))
    (folder / "munge.key").chmod(0o600)
    # Snakemake's job step drops SLURM_CONF. A file named `fail` fails the next job, once.
    (folder / "bin/srun").write_text(
        f'#!/bin/sh\n[ -n "$SLURM_JOB_ID" ] && rm {folder}/fail 2>/dev/null && exit 1\n'
        f'SLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
    )
    (folder / "bin/srun").chmod(0o755)


def stop(pid_file):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int(pid_file.read_text()), signal.SIGTERM)


@pytest.fixture
def cluster():
    """The cluster's folder, and the prefix that runs a command as one of its users."""
    missing = [tool for tool in ("slurmctld", "slurmd", "munged", "ip") if not shutil.which(tool)]
    assert not missing and os.geteuid() == 0, f"needs root, and these programs: {missing}"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        lay_out(folder)
        space = f"fedcore-{os.getpid()}"
        subprocess.run(["ip", "netns", "add", space], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", space])
        subprocess.run(["ip", "-n", space, "link", "set", "lo", "up"], check=True)
        subprocess.run(["ip", "-n", space, "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        settings = [f"SLURM_CONF={folder}/slurm.conf", f"PATH={folder}/bin:{os.environ['PATH']}"]
        # `ip netns exec` would hide the cgroup mounts that slurmd needs.
        inside = ["nsenter", f"--net=/run/netns/{space}", "env", *settings]
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        munged = ["munged", "--force", f"--socket={folder}/munge.sock", *files]
        for name, line in (("munge", munged), ("slurmctld", ["slurmctld"]), ("slurmd", ["slurmd"])):
            subprocess.run([*inside, *line], check=True)
            stack.callback(stop, folder / f"{name}.pid")
        stack.callback(subprocess.run, [*inside, "scancel", "--user", "root"])
        for _ in range(60):
            if "idle" in subprocess.run([*inside, "sinfo"], capture_output=True, text=True).stdout:
                break
            time.sleep(0.5)
        else:
            pytest.fail((folder / "slurmd.log").read_text())
        yield folder, inside


def test_a_study_completes_with_gpus_and_a_retry_asks_for_more(cluster, tmp_path):
    folder, inside = cluster
    project = Project(tmp_path, {"small": study()})
    settings = {"preset": "paper", "slurm_account": "lab", "slurm_partition": "accelerated"}
    project.write("config/config.yaml", settings)
    (folder / "fail").touch()
    project.snakemake("--profile", "slurm", "all", *POLLING, prefix=inside, timeout=600)
    assert len(project.results()) == 2
    assert "FedProx" in project.read("tables/small.tex")

    line = [*inside, "scontrol", "--oneliner", "show", "jobs"]
    listing = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    jobs = [dict(re.findall(r"(\w+)=(\S*)", job)) for job in listing.splitlines()]
    assert sorted((job["JobState"], job["MinMemoryNode"], job["TimeLimit"]) for job in jobs) == [
        ("COMPLETED", "12000M", "08:00:00"),
        ("COMPLETED", "6000M", "04:00:00"),
        ("FAILED", "6000M", "04:00:00"),
    ]
    for job in jobs:
        assert (job["Account"], job["Partition"]) == ("lab", "accelerated")
        assert re.fullmatch(r"(gres.)?gpu.1", job["TresPerJob"])


# It holds the run in a round for as long as a file with its number exists.
HELD = """
import time
from pathlib import Path

from fedcore.plugin import Part

class Held(Part):
    name = "held"

    def merge(self, step, server):
        time.sleep(0.7)
        while Path(f"hold-{server.round}").exists():
            Path(f"reached-{server.round}").touch()
            time.sleep(0.2)
        return step
"""


def test_a_requeue_a_config_edit_and_a_time_limit_change_nothing(cluster, tmp_path):
    _, inside = cluster
    base = {"dataset": "optdigits", "train": {"rounds": 9, "epochs": 1}}
    project = Project(tmp_path, {"a": study(["scaffold-held"], base=base, plugins=["held.py"])})
    project.write("config/config.yaml", {"preset": "paper", "gpus": 0})
    (tmp_path / "held.py").write_text(HELD)
    for round in (3, 7):
        (tmp_path / f"hold-{round}").touch()

    def slurm(*line):
        return subprocess.run([*inside, *line], capture_output=True, text=True).stdout

    line = [
        *inside,
        sys.executable,
        "-m",
        "snakemake",
        "--profile",
        "slurm",
        "tables/a.md",
        *POLLING,
    ]
    with (
        (tmp_path / "output").open("w") as output,
        subprocess.Popen(line, cwd=tmp_path, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for((tmp_path / "reached-3").exists)
            job = slurm("squeue", "--noheader", "--format=%i").strip()
            slurm("scontrol", "requeuehold", job)
            wait_for(lambda: slurm("squeue", "--noheader", "--format=%T").strip() == "PENDING")
            (tmp_path / "hold-3").unlink()
            (tmp_path / "config/studies/a.yaml").write_text("half-way through an [edit")
            project.write("config/config.yaml", {"preset": "laptop", "gpus": 0, "seeds": [5]})
            slurm("scontrol", "release", job)
            slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
            wait_for((tmp_path / "reached-7").exists, 240)
            slurm("scontrol", "update", f"JobId={job}", "EndTime=now+2")
            wait_for(lambda: "JobState=TIMEOUT" in slurm("scontrol", "show", "job", job))
            (tmp_path / "hold-7").unlink()
            assert process.wait(300) == 0, project.read("output")
        finally:
            process.kill()
    assert "Restarts=1" in slurm("scontrol", "show", "job", job)
    (run,) = project.results()
    assert "round 1/" not in project.read(f"results/logs/train/{run}.log")  # it resumed
    unbroken = fedcore.run(base | {"method": "scaffold"}, threads=1)
    assert timeless(fedcore.Result.load(tmp_path / "results/runs" / run)) == timeless(unbroken)
