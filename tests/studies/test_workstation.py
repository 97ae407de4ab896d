"""The real Snakemake on a machine with pretend GPUs, and on one with none."""

import os
from collections import Counter

import pytest
import torch

from fedcore import Result
from gpu_check.pretend import subprocess_environment
from tests.project import Project, study

pytestmark = pytest.mark.slow

# It keeps each run going until four have started, so that they are sure to overlap.
GATHER = """
import os, time
from pathlib import Path

from fedcore.plugin import Part

class Gather(Part):
    name = "gather"

    def start(self, server):
        def log(change):
            with open("events", "a") as file:
                print(server.weights.device, change, file=file)

        log(1)
        end = time.monotonic() + 120
        while Path("events").read_text().count(" 1") < 4 and time.monotonic() < end:
            time.sleep(0.1)
        time.sleep(0.5)
        log(-1)
        return server
"""


@pytest.mark.long
def test_runs_spread_over_the_gpus_with_a_bounded_number_on_each(tmp_path):
    studies = {"a": study(["gather"], plugins=["gather.py"])}
    studies["b"] = studies["a"] | {"grid": {"method": ["gather"], "seed": [10, 11]}}
    studies["a"]["grid"]["seed"] = list(range(6))
    project = Project(tmp_path, studies)
    (tmp_path / "gather.py").write_text(GATHER)
    settings = ("--config", "preset=paper", "device=cuda", "runs_per_gpu=2")
    targets = ("results/tidy/a.csv", "results/tidy/b.csv", "--cores", "16")
    project.snakemake(*targets, *settings, env=os.environ | subprocess_environment(2))

    at_once, most = Counter(), Counter()
    for device, change in map(str.split, project.read("events").splitlines()):
        at_once[device] += int(change)
        most[device] = max(most[device], at_once[device])
    assert most == {"cuda:0": 2, "cuda:1": 2} and len(project.results()) == 8
    for run in project.results():
        device = Result.load(tmp_path / "results/runs" / run).provenance["device"]
        assert f"starts {run} on {device}" in project.read(f"results/logs/train/{run}.log")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_stops_before_any_job_with_one_message(tmp_path):
    output = Project(tmp_path, {"a": study()}).snakemake("all", "--config", "device=cuda", status=2)
    assert output.count("error") == 1 and "Traceback" not in output
    assert output.splitlines()[-1].startswith("error: device: 'cuda' is not available here")
    assert not (tmp_path / "results/logs").exists()
