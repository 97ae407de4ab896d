"""What each job asks for, and which runs share one."""

import json
import re

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedcore import UserError
from fedcore.runs.resolve import resolve
from fedcore.runs.run_size import footprint_of
from fedcore.studies import slurm
from fedcore.studies.budget import budget_lines
from fedcore.studies.call import Call
from fedcore.studies.estimates import estimate
from fedcore.studies.plan import Plan
from fedcore.studies.schedule import Schedule
from tests.project import Project, study

SECONDS = {"dataset": "optdigits"}
SMALL_CNN = {"dataset": "cifar-10"}
RESNET = {"dataset": "cifar-100"}


@pytest.fixture
def scheduled(tmp_path, monkeypatch):
    """The schedule of one study with this many seeds of a spec, on a cluster without limits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(slurm, "ask", lambda *command: "")
    project = Project(tmp_path, {})

    def schedule(base, runs=1, defaults=(), **config):
        project.write("config/studies/a.yaml", study(base=base))
        config |= {"preset": "paper", "methods": "fedavg", "seeds": list(range(runs))}
        return Schedule(
            Plan(config, tmp_path / "config"), Call(cluster=True, defaults=dict(defaults))
        )

    return schedule


def only_request(schedule):
    if schedule.batches:
        return schedule.request("batch", *schedule.batches)
    return schedule.request("train", *schedule.left)


def test_runs_of_seconds_share_a_job_without_a_gpu(scheduled):
    (job,) = scheduled(SECONDS, runs=20).jobs
    assert (len(job.lanes), len(job.runs), job.gpus, job.threads) == (1, 20, 0, 1)
    assert job.minutes < 30 and job.memory_mb <= 2000


def test_small_runs_share_a_gpu_and_a_resnet_has_its_own(scheduled):
    small = scheduled(SMALL_CNN, runs=24, runs_per_gpu=3, threads=2).jobs
    assert {(len(job.lanes), job.gpus, job.threads) for job in small} == {(3, 1, 6)}
    shared = only_request(scheduled(SMALL_CNN, runs=3, threads=2))
    assert shared.resources == {"gpu": 1, "cpus_per_task": 6}
    large = scheduled(RESNET, runs=3).jobs
    assert [(len(job.runs), job.gpus) for job in large] == [(1, 1)] * 3
    # 50 million samples at 7.8 GFLOP each take a GPU between 4 and 14 hours.
    assert 4 * 3600 < large[0].seconds < 14 * 3600 and large[0].minutes > 4 * small[0].minutes


def test_a_job_asks_for_a_second_gpu_only_if_it_has_runs_for_it(scheduled):
    jobs = scheduled(RESNET, runs=3, gpus=2).jobs
    assert [(len(job.lanes), job.gpus) for job in jobs] == [(2, 2), (1, 1)]


@pytest.mark.parametrize(
    ("base", "config", "gpus"),
    [(SECONDS, {"device": "cuda"}, 1), (RESNET, {"device": "cpu"}, 0), (RESNET, {"gpus": 0}, 0)],
)
def test_the_device_key_outranks_the_estimate(scheduled, base, config, gpus):
    request = only_request(scheduled(base, **config))
    assert (
        request.resources.get("gpu", 0) == json.loads(request.arguments[2]).get("gpus", 0) == gpus
    )


def test_the_estimate_follows_the_steps_the_samples_and_the_model():
    def seconds(**changes):
        return estimate(resolve({"dataset": "cifar-10"} | changes), 512).cpu_seconds

    assert seconds(train={"rounds": 200}) == pytest.approx(2 * seconds())
    assert seconds(train={"epochs": 1}) < seconds() / 8
    assert seconds(dataset="usps") < seconds() / 5
    assert seconds(model="resnet-18") > 100 * seconds()


@pytest.mark.parametrize("model", ["simple-cnn", "cnn", "resnet-18", "resnet-34", "resnet-50"])
def test_a_models_flops_are_those_that_torch_counts(model):
    spec = resolve({"dataset": "cifar-10", "model": model})
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = spec.model.build(spec.input_shape, 10).eval()
        network(torch.zeros(1, *spec.input_shape))
    footprint = footprint_of(spec)
    assert footprint.flops == pytest.approx(counter.get_total_flops(), rel=0.02)
    assert footprint.weights == sum(each.numel() for each in network.parameters())


def test_retries_double_the_request_but_never_pass_the_limit(scheduled):
    request = only_request(scheduled(SECONDS, max_runtime=15))
    assert [request.resource("runtime", attempt) for attempt in (1, 2, 3)] == [6, 12, 15]
    assert [request.resource("mem_mb", attempt) for attempt in (1, 2)] == [1500, 3000]
    assert only_request(scheduled(RESNET, max_runtime=15)).resource("runtime", 1) == 15


def test_a_preset_of_the_release_still_sets_time_and_memory(scheduled, tmp_path):
    with (tmp_path / "config/presets/paper.yaml").open("a") as preset:
        preset.write("mem_mb: 6000\nruntime: 240\nruns_per_job: 1\n")
    assert {(job.memory_mb, job.minutes) for job in scheduled(SECONDS, runs=2).jobs} == {
        (6000, 240)
    }


@pytest.mark.parametrize(
    ("config", "minutes"),
    [
        ({}, 240),
        ({"slurm_partition": "long"}, 24 * 60),
        ({"slurm_partition": "long", "max_runtime": 9000}, 2 * 24 * 60),
        ({"slurm_partition": "free,test"}, 30),
    ],
)
def test_the_partitions_limit_needs_no_setting(scheduled, monkeypatch, config, minutes):
    listing = "main* 4:00:00\nlong 2-00:00:00\nfree infinite\ntest 30:00\n"
    monkeypatch.setattr(slurm, "ask", lambda *command: listing)
    assert only_request(scheduled(RESNET, **config)).resource("runtime", 3) == minutes


@pytest.mark.parametrize(
    ("config", "resources"),
    [
        ({}, {"gpu": 1}),
        ({"slurm_gpu_model": "a100"}, {"gpu": 1, "gpu_model": "a100"}),
        ({"slurm_gres": "gpu:a100:1"}, {"gres": "gpu:a100:1"}),
        ({"slurm_gres": "gpu:4"}, {"gres": "gpu:1"}),
        ({"slurm_gres": "gpu:v100"}, {"gres": "gpu:v100:1"}),
        ({"slurm_gres": "shard:2", "gpus": 0}, {"gres": "shard:2"}),
        ({"slurm_qos": 7, "slurm_constraint": "a|b"}, {"gpu": 1, "qos": "7", "constraint": "a|b"}),
        ({"slurm_extra": "'--nice=5 --hold'"}, {"gpu": 1, "slurm_extra": "--nice=5 --hold"}),
        ({"slurm_extra": "--wckey=$(x);y"}, {"gpu": 1, "slurm_extra": "'--wckey=$(x);y'"}),
    ],
)
def test_a_sites_keys_become_the_executors_resources(scheduled, config, resources):
    assert only_request(scheduled(RESNET, **config)).resources == resources


def test_a_profiles_partition_holds_where_the_config_names_none(scheduled, monkeypatch):
    monkeypatch.setattr(slurm, "ask", lambda *command: "debug* 3:00\ngpu 2:00:00\ncpu 5:00\n")
    site = {"defaults": {"slurm_partition": "gpu"}, "slurm_cpu_jobs": {"slurm_partition": "cpu"}}
    for base, expected in ((RESNET, ("gpu", 120)), (SECONDS, ("cpu", 5))):
        request = only_request(scheduled(base, **site))
        assert (request.resource("slurm_partition", 1), request.resource("runtime", 1)) == expected


def test_jobs_without_a_gpu_can_go_elsewhere(scheduled):
    site = {"slurm_partition": "gpu", "slurm_constraint": "a100", "slurm_account": "lab"}
    site |= {"slurm_cpu_jobs": {"slurm_partition": "cpu", "slurm_constraint": None}}
    schedule = scheduled(SECONDS, slurm_gres="gpu:1", **site)
    expected = {"slurm_account": "lab", "slurm_partition": "cpu"}
    assert only_request(schedule).resources == expected
    assert schedule.request("prepare", "optdigits").resources == expected


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"slurm_gres": "gpu:1", "slurm_gpu_model": "a100"}, "not both"),
        ({"slurm_gres": "--gres=gpu:1"}, "slurm_gres: should look like gpu:1"),
        ({"slurm_extra": "--time=5"}, "use the key `max_runtime`"),
        ({"slurm_extra": "--mem=5G"}, "Snakemake sets the job's memory"),
        ({"slurm_extra": "--wckey='a"}, "close the quotes"),
        ({"slurm_cpu_jobs": {"partition": "cpu"}}, "slurm_cpu_jobs.partition"),
        ({"max_runtime": "4:00:00"}, "max_runtime: should be a valid integer"),
        ({"device": "gpu"}, "device: should be 'auto', 'cpu' or 'cuda'"),
    ],
)
def test_a_mistake_in_a_sites_keys_is_named_before_any_job(scheduled, config, message):
    with pytest.raises(UserError, match=message):
        scheduled(SECONDS, **config)


def test_the_plan_gives_jobs_hours_disk_and_files(scheduled):
    text = "\n".join(budget_lines(scheduled(RESNET, runs=100).plan))
    assert "GPU jobs: 100, for 100 runs" in text and "CPU jobs: 0" in text
    assert 400 < int(re.search(r"(\d+) GPU-hours", text)[1]) < 1400
    # ResNet-50 with 100 classes has 23.7 million weights of 4 bytes, and CIFAR 60,000 images.
    assert "Final models take 8.8 GB" in text and re.search(r"Disk: 9 GB in 1,\d00 files", text)
    lean = "\n".join(budget_lines(scheduled(RESNET, runs=100, keep_models=False).plan))
    assert "Disk: 180 MB" in lean and "Final models" not in lean


@pytest.mark.slow
def test_large_datasets_are_prepared_in_jobs_unless_the_user_says_no(tmp_path):
    grid = {"dataset": ["usps", "pacs"]}
    project = Project(tmp_path, {"a": study(base={}, grid=grid, table={"rows": ["dataset"]})})
    call = ("--dry-run", "--profile", "slurm", "data", "--config", "preset=paper")
    output = project.snakemake(*call)
    assert re.search(r"\nrule prepare_large:\n.*pacs", output)
    assert re.search(r"\nrule partition_large:\n.*pacs", output)
    assert re.search(r" prepare:\n.*usps", output)
    assert "_large:" not in project.snakemake(*call, "prepare_in_jobs=False")


@pytest.mark.slow
def test_a_dry_run_tells_a_cluster_from_a_workstation_and_reads_a_sites_profile(tmp_path):
    project = Project(tmp_path, {"a": study(["fedavg"], base=RESNET)})
    project.write("site.yaml", {"default-resources": {"slurm_partition": "large"}})
    call = ("tables/a.md", "--dry-run", "--printshellcmds", "--config", "preset=paper")
    profiles = ("--profile", "slurm", "--profile", "site.yaml")
    output = project.snakemake(*call, "slurm_cpu_jobs={slurm_partition: cpu}", *profiles)
    assert re.search(r"slurm_partition=large.*gpu=1", output) and "slurm_partition=cpu" in output
    output = project.snakemake(*call, "device=cpu", "--jobs", "2", "--set-threads", "train=2")
    assert '"cluster": false' in output and "--threads=2" in output
