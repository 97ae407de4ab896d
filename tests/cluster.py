"""A real one-node Slurm with two fake GPUs. `python -m tests.cluster COMMAND...` runs one on it.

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
from typing import NamedTuple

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
EnforcePartLimits=ALL
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:a100:2 Features=fast
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=accelerated Nodes=ALL State=UP
PartitionName=short Nodes=ALL MaxTime=1 State=UP
"""
POLLING = ["--seconds-between-status-checks=1", "--slurm-init-seconds-before-status-checks=1"]
# A real cap needs Slurm's database, so this refuses in its place, in its words, once a file named
# `cap` holds a number. It also keeps each accepted and each refused command line.
SBATCH = """\
#!/bin/sh
exec 9> {folder}/sbatch.lock; flock 9
if [ -f {folder}/cap ] && [ "$(squeue --noheader | wc -l)" -ge "$(cat {folder}/cap)" ]; then
  echo "$@" >> {folder}/refused
  echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
  echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" \\
    "(job submit limit, user's size and/or time limits)" >&2
  exit 1
fi
echo "$@" >> {folder}/submitted
exec {real} "$@"
"""


def lay_out(folder):
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    host = socket.gethostname().split(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, folder=folder))
    (folder / "gres.conf").write_text(f"Name=gpu Type=a100 File={folder}/gpu[0-1]\n")
    for index in range(2):
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    (folder / "munge.key").write_bytes(os.urandom(1024))
    (folder / "munge.key").chmod(0o600)
    # Snakemake's job step drops SLURM_CONF.
    (folder / "bin/srun").write_text(
        f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
    )
    (folder / "bin/sbatch").write_text(SBATCH.format(folder=folder, real=shutil.which("sbatch")))
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)


def stop(pid_file):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int(pid_file.read_text()), signal.SIGTERM)


class Cluster(NamedTuple):
    folder: Path
    inside: list[str]  # the prefix that runs a command as one of its users

    def ask(self, *line):
        return subprocess.run([*self.inside, *line], capture_output=True, text=True).stdout

    def jobs(self):
        listing = self.ask("scontrol", "--oneliner", "show", "jobs")
        return [dict(re.findall(r"(\w+)=(\S*)", job)) for job in listing.splitlines()]

    def lines(self, name):
        """The `submitted` or the `refused` options of sbatch, without the job's own command."""
        path = self.folder / name
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.partition(" --wrap")[0] for line in lines]


@contextlib.contextmanager
def running_cluster():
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
            raise TimeoutError((folder / "slurmd.log").read_text())
        yield Cluster(folder, inside)


if __name__ == "__main__":
    with running_cluster() as cluster:
        status = subprocess.run([*cluster.inside, *sys.argv[1:]]).returncode
        for job in cluster.jobs():
            print(*(job.get(key) for key in ("JobState", "RunTime", "MinMemoryNode", "Comment")))
    sys.exit(status)
