"""A full queue, a time limit and a hidden profile, with small scripts in Slurm's place."""

import os
import signal
import subprocess
import sys
import time

import pytest

from fedcore.studies import hooks, patient_sbatch, requeue
from tests.studies.test_drills import wait_for

POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Call it to put a shell script of this name on the PATH."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


@pytest.fixture
def sbatch(program, tmp_path):
    """Call it to start a submission that Slurm refuses for this reason while `full` exists."""
    usual = signal.getsignal(signal.SIGINT)

    def start(reason):
        refusal = f'echo "sbatch: error: {reason}" >&2; echo "{POLICY}" >&2; exit 1'
        program("sbatch", f'[ -f full ] && {{ {refusal}; }}\necho "42 $1 $(cat)"')
        (tmp_path / "full").touch()
        patient_sbatch.install(tmp_path / "a folder", tmp_path / "queue.log")
        (tmp_path / "job").write_text("script")
        with (tmp_path / "job").open() as job:
            pipes = {"stdin": job, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            return subprocess.Popen(["sbatch", "one argument"], text=True, **pipes)

    yield start
    signal.signal(signal.SIGINT, usual)


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["QOSMaxSubmitJobPerUserLimit", "AssocMaxSubmitJobLimit"])
def test_a_full_queue_is_waited_out(sbatch, tmp_path, reason):
    process = sbatch(reason)
    wait_for((tmp_path / "queue.log").exists)
    (tmp_path / "full").unlink()
    assert process.communicate(timeout=60) == ("42 one argument script\n", "")
    assert process.returncode == 0 and reason in (tmp_path / "queue.log").read_text()


def test_another_refusal_comes_through_at_once(sbatch):
    process = sbatch("QOSMaxWallDurationPerJobLimit")
    assert "QOSMaxWallDurationPerJobLimit" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_after_ctrl_c_a_waiting_job_is_not_submitted(sbatch, tmp_path):
    process = sbatch("QOSMaxSubmitJobPerUserLimit")
    wait_for((tmp_path / "queue.log").exists)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    (tmp_path / "full").unlink()
    assert process.communicate(timeout=60)[0] == "" and process.returncode == 1


@pytest.mark.parametrize(
    ("left", "written", "requeued"),
    [
        ("0:09", "checkpoint.pt", True),
        ("0:09", "trial-0/checkpoint.pt", True),
        ("0:09", "search.json", False),  # written again, but no longer than it was
        ("0:45", "checkpoint.pt", False),
    ],
)
def test_only_a_job_with_progress_is_requeued_and_only_at_its_limit(
    program, tmp_path, monkeypatch, left, written, requeued
):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    program("squeue", f"until [ -f go ]; do sleep 0.02; done; echo 1:00 {left}; touch asked")
    program("scontrol", 'echo "$@" > told')
    (file := tmp_path / "run" / written).parent.mkdir(parents=True)
    file.write_text("round 1")
    os.utime(file, (0, 0))
    with requeue.requeued_at_limit([tmp_path / "run"]):
        file.write_text("round 2")
        (tmp_path / "go").touch()
        wait_for((tmp_path / ("told" if requeued else "asked")).exists)
        time.sleep(0.3)
    told = [path.read_text() for path in tmp_path.glob("told")]
    assert told == (["requeue 7\n"] if requeued else [])


def test_a_profile_that_ours_hides_is_found(tmp_path, monkeypatch):
    (own := tmp_path / "settings/snakemake/slurm").mkdir(parents=True)
    (tmp_path / "slurm").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setattr(sys, "argv", ["snakemake", "--profile", "slurm"])
    assert hooks.hidden_profiles() == [own]
    monkeypatch.setattr(sys, "argv", ["snakemake", "--profile", "slurm", "--profile", str(own)])
    assert hooks.hidden_profiles() == []
