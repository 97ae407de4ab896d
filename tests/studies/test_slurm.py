"""`snakemake --profile slurm all` on a real one-node Slurm."""

import os
import subprocess
import sys

import pytest

import fedcore
from gpu_check.pretend import subprocess_environment
from tests.cluster import POLLING, running_cluster
from tests.project import Project, study
from tests.simulation.test_resume import timeless
from tests.studies.test_drills import wait_for

pytestmark = pytest.mark.slurm

SITE = {
    "preset": "paper",
    "slurm_account": "lab",
    "slurm_gres": "gpu:a100:1",
    "slurm_qos": "normal",
    "slurm_constraint": "fast",
}
# Each round takes this many seconds longer.
SLOW = """
import time

from fedcore.plugin import Part

class Slow(Part):
    name = "slow"
    seconds: float = 0

    def merge(self, step, server):
        time.sleep(self.seconds)
        return step
"""


@pytest.fixture
def cluster():
    with running_cluster() as started:
        yield started


def on_slurm(project, cluster, *arguments, gpus=2, **options):
    environment = os.environ | subprocess_environment(gpus)
    call = ("--profile", "slurm", *POLLING, *arguments)
    return project.snakemake(*call, prefix=cluster.inside, env=environment, timeout=1500, **options)


@pytest.mark.parametrize(
    ("runs", "per_job", "cap"), [(4, 2, 1), pytest.param(20, 1, 3, marks=pytest.mark.long)]
)
def test_a_study_completes_under_a_cap_on_jobs_and_on_time(cluster, tmp_path, runs, per_job, cap):
    grid = {"method": ["fedavg"], "seed": list(range(runs))}
    project = Project(tmp_path, {"small": study(grid=grid)})
    settings = {"slurm_partition": "short", "device": "cuda", "runs_per_job": per_job}
    project.write("config/config.yaml", SITE | settings)
    (cluster.folder / "cap").write_text(str(cap))
    output = on_slurm(project, cluster, "tables/small.md", "--retries=0")

    assert len(project.results()) == runs and "Error" not in output and cluster.lines("refused")
    jobs = cluster.jobs()
    assert [(j["JobState"], j["TimeLimit"]) for j in jobs] == [("COMPLETED", "00:01:00")] * (
        runs // per_job
    )
    for line in cluster.lines("submitted"):
        for option in ("--gres=gpu:a100:1", "--qos=normal", "-C fast", "-A lab", "-p short"):
            assert option in line
        assert "--gpus" not in line and f"--cpus-per-task={per_job}" in line
    for run in project.results():
        assert fedcore.Result.load(tmp_path / "results/runs" / run).provenance["device"] == "cuda:0"


@pytest.mark.parametrize(
    ("rounds", "slots"), [(25, 2), pytest.param(90, 5, marks=pytest.mark.long)]
)
def test_a_long_run_goes_on_over_slots_without_a_retry(cluster, tmp_path, rounds, slots):
    """A slot has 50 seconds before its job is requeued, so the sleeps alone need this many."""
    base = {"dataset": "optdigits", "train": {"rounds": rounds, "epochs": 1}}
    method = [{"name": "scaffold-slow", "seconds": 2.25}]
    project = Project(tmp_path, {"a": study(method, base=base, plugins=["slow.py"])})
    project.write("config/config.yaml", {"preset": "paper", "max_runtime": 1})
    (tmp_path / "slow.py").write_text(SLOW)
    on_slurm(project, cluster, "tables/a.md", "--retries=0", gpus=0)

    (job,) = cluster.jobs()
    assert job["JobState"] == "COMPLETED" and int(job["Restarts"]) + 1 >= slots
    (run,) = project.results()
    unbroken = fedcore.run(base | {"method": "scaffold"}, threads=1)
    assert timeless(fedcore.Result.load(tmp_path / "results/runs" / run)) == timeless(unbroken)


@pytest.mark.long
def test_a_run_without_progress_fails_after_its_retries(cluster, tmp_path):
    method = [{"name": "slow", "seconds": 1000}]
    project = Project(tmp_path, {"a": study(method, plugins=["slow.py"])})
    project.write("config/config.yaml", {"preset": "paper", "max_runtime": 1})
    (tmp_path / "slow.py").write_text(SLOW)
    output = on_slurm(project, cluster, "tables/a.md", gpus=0, status=1)
    assert "No round has ended in this time slot" in output
    found = [(j["JobState"], j["Restarts"], j["TimeLimit"]) for j in cluster.jobs()]
    assert found == [("TIMEOUT", "0", "00:01:00")] * 3


def test_a_job_that_cannot_use_its_gpu_stops_and_a_retry_asks_for_more(cluster, tmp_path):
    """The profile is a site's own, which names the account and the partition."""
    project = Project(tmp_path, {"small": study(["fedavg"])})
    project.write("config/config.yaml", {"preset": "paper", "device": "cuda"})
    (tmp_path / "site").mkdir()
    defaults = {"slurm_account": "lab", "slurm_partition": "accelerated"}
    project.write("site/config.yaml", {"retries": 1, "default-resources": defaults})
    output = on_slurm(project, cluster, "--profile", "site", "tables/small.md", gpus=0, status=1)
    assert "device: 'cuda:0' is not available here" in output and not project.results()

    jobs = cluster.jobs()
    assert [(job["JobState"], job["MinMemoryNode"], job["TimeLimit"]) for job in jobs] == [
        ("FAILED", "4000M", "00:06:00"),
        ("FAILED", "8000M", "00:12:00"),
    ]
    for job in jobs:
        assert (job["Account"], job["Partition"]) == ("lab", "accelerated")
        assert job["TresPerJob"].endswith(("gpu:1", "gpu=1"))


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
    inside, slurm = cluster.inside, cluster.ask
    base = {"dataset": "optdigits", "train": {"rounds": 9, "epochs": 1}}
    project = Project(tmp_path, {"a": study(["scaffold-held"], base=base, plugins=["held.py"])})
    project.write("config/config.yaml", {"preset": "paper", "gpus": 0})
    (tmp_path / "held.py").write_text(HELD)
    for round in (3, 7):
        (tmp_path / f"hold-{round}").touch()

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
