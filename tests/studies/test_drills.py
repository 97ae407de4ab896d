"""Kills and damage, done to the real programs."""

import contextlib
import gzip
import io
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import fedcore
from fedcore import Result, UserError
from fedcore.core.dataset import Dataset
from fedcore.data import archives, formats
from fedcore.data.datasets.single import Cifar100
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve
from fedcore.simulation import checkpoint
from fedcore.training import trainer
from tests.helpers import command, personal, played, small, start
from tests.project import ROOT, Project, study
from tests.raw_files import write_mnist
from tests.simulation.test_resume import interrupted, timeless

LONG = personal(method="ditto", train={"rounds": 120, "eval_every": 3, "patience": None})
RUN = ["run", "run.yaml", "--out", "out", "--threads", "1", "--state-mb", "0"]
# The command, with a checkpoint after every round. It kills itself inside its n-th write of one.
EAGER = """
import os, signal, sys
from fedcore import cli
from fedcore.simulation import checkpoint
checkpoint.MIN_INTERVAL, checkpoint.MAX_COST = 0, float("inf")
left = [int(sys.argv.pop(1))]
def fsync(file):
    if os.readlink(f"/proc/self/fd/{file}").endswith(".partial"):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
cli.main()
"""


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def stamp(path):
    return path.stat().st_mtime_ns if path.exists() else None


@pytest.mark.slow
def test_kills_at_random_moments_and_inside_a_write_change_nothing(tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(LONG))
    unbroken, moments = fedcore.run(LONG), random.Random(0)
    saved, rounds, partial_files = tmp_path / "out/checkpoint.pt", [0], 0
    for inside_write in (0, 3, 0, 1, 0):
        line, before = [sys.executable, "-c", EAGER, str(inside_write), *RUN], stamp(saved)
        with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
            if not inside_write:
                wait_for(lambda before=before: stamp(saved) != before)
                time.sleep(moments.uniform(0, 0.1))
                process.kill()
        assert process.returncode == -signal.SIGKILL
        partial_files += len(list(saved.parent.glob(".*.partial")))
        rounds.append(torch.load(saved)["round"])
    assert rounds == sorted(rounds) and rounds[-1] > 3 and partial_files
    assert command(*RUN, cwd=tmp_path).returncode == 0
    assert timeless(Result.load(saved.parent)) == timeless(unbroken)
    assert {path.name for path in saved.parent.iterdir()} <= {
        ".lock",
        "checkpoint.pt",
        "result.json",
    }
    # It keeps the reported model, and to be continued, the last one and 8 participants' own.
    models = (saved.stat().st_size - (saved.parent / "result.json").stat().st_size) // (9610 * 4)
    assert models == 1 + 1 + 8


@pytest.mark.parametrize(
    ("round_seconds", "write_seconds"), [(0.1, 0.01), (30, 0.01), (5, 3), (60, 20)]
)
def test_checkpoints_are_frequent_when_cheap_and_cheap_when_large(
    tmp_path, monkeypatch, round_seconds, write_seconds
):
    now, writes = [0.0], []

    def write(*arguments, **content):
        now[0] += write_seconds
        writes.append(now[0])

    monkeypatch.setattr(checkpoint, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(checkpoint.Checkpoints, "_write", write)
    checkpoints, state = checkpoint.Checkpoints(tmp_path, "run", "", print), start(small())
    for _ in range(500):
        now[0] += round_seconds
        checkpoints.save_if_due(state, [], {})
    assert len(writes) * write_seconds < 0.05 * now[0]
    if write_seconds < 0.1:
        assert np.diff(writes).max() < max(round_seconds, 3) + 0.1


def snakemake_line(*arguments):
    return [sys.executable, "-m", "snakemake", "tables/a.csv", *arguments]


@pytest.mark.slow
@pytest.mark.parametrize("jobs_too", [True, False], ids=["with its jobs", "alone"])
def test_snakemake_is_killed(tmp_path, jobs_too):
    base = LONG | {"train": LONG["train"] | {"rounds": 200}}
    project = Project(tmp_path, {"a": study(["ditto"], base=base)})
    line = snakemake_line("--config", "runs_per_job=1")
    with subprocess.Popen(
        line, cwd=tmp_path, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        wait_for(lambda: list(tmp_path.glob("results/runs/*/checkpoint.pt")))
        os.killpg(process.pid, signal.SIGKILL) if jobs_too else process.kill()
    assert not project.results()
    begun = torch.load(next(tmp_path.glob("results/runs/*/checkpoint.pt")))["history"]
    project.snakemake("--unlock")
    project.snakemake(*line[3:])
    (run,) = project.results()
    found = Result.load(tmp_path / "results/runs" / run)
    assert found.history[: len(begun)] == begun  # with their times, so they were not played again
    assert timeless(found) == timeless(fedcore.run(found.spec, threads=1))


@contextlib.contextmanager
def small_disk(folder, kilobytes):
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount")
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


@pytest.mark.slow
def test_a_full_disk_harms_nothing_and_the_run_goes_on_once_there_is_room(tmp_path):
    spec, disk = small(method="scaffold"), tmp_path / "disk"
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(spec))
    with small_disk(disk, 3000):
        finished = fedcore.run(small(), disk / "finished")
        interrupted(spec, disk / "out", after=1)
        with contextlib.suppress(OSError), (disk / "ballast").open("wb", buffering=0) as file:
            file.write(bytes(3000 * 1024))
        done = command("run", "run.yaml", "--out", "disk/out", "--threads", "1", cwd=tmp_path)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        assert "No space left on device; make room" in done.stderr
        assert Result.load(disk / "finished") == finished
        (disk / "ballast").unlink()
        assert timeless(fedcore.run(spec, disk / "out")) == timeless(fedcore.run(spec))


def test_a_write_that_fails_keeps_the_last_checkpoint(tmp_path):
    interrupted(small(), tmp_path, after=1)
    before, usual = (
        (tmp_path / "checkpoint.pt").read_bytes(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
    try:
        with pytest.raises(OSError, match=r"checkpoint\.pt"):
            fedcore.run(small(), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before and not list(
        tmp_path.glob(".*.partial")
    )


@pytest.mark.slow
def test_of_two_processes_on_one_run_the_second_is_told(tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(LONG))
    line = [sys.executable, "-m", "fedcore", *RUN]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        wait_for((tmp_path / "out/checkpoint.pt").exists)
        first.send_signal(signal.SIGSTOP)
        second = command(*RUN, cwd=tmp_path)
        first.send_signal(signal.SIGCONT)
    assert (first.returncode, second.returncode) == (0, 2) and "another process" in second.stderr
    assert timeless(Result.load(tmp_path / "out")) == timeless(fedcore.run(LONG))


def test_two_processes_prepare_one_dataset_at_once(tmp_path):
    images, _ = write_mnist(tmp_path / "data/mnist", count=5000)
    line = [sys.executable, "-m", "fedcore", "step", "prepare", "mnist", "--data-dir", "data"]
    processes = [subprocess.Popen(line, cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    (path,) = tmp_path.glob("resources/prepared/*.npz")
    with np.load(path) as stored:
        assert np.array_equal(stored["train_inputs"][:, 0], images)


def test_truncated_prepared_data_is_made_again(tmp_path):
    store, dataset = Store(tmp_path), Dataset.parse("optdigits")
    store.prepare(dataset)
    path = store.prepared_path(dataset.key)
    path.write_bytes(path.read_bytes()[:5000])
    assert store.prepare(dataset).fingerprint == dataset.fingerprint


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"format": Maker()}, tmp_path / "checkpoint.pt")
    with pytest.raises(UserError, match="damaged"):
        fedcore.run(small(), tmp_path)
    assert not (tmp_path / "made").exists()


def test_an_archive_writes_nothing_and_follows_no_link(tmp_path):
    (tmp_path / "in").mkdir()
    with tarfile.open(path := tmp_path / "in/a.tar", "w") as archive:
        escape, link = tarfile.TarInfo("../train.bin"), tarfile.TarInfo("test.bin")
        escape.size, link.type, link.linkname = 2, tarfile.SYMTYPE, "../secret"
        archive.addfile(escape, io.BytesIO(b"ok"))
        archive.addfile(link)
    with archives.open_tar(path) as readers:
        assert {name: read() for name, read in readers.items()} == {"../train.bin": b"ok"}
    assert list(tmp_path.rglob("*")) == [tmp_path / "in", path]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "npz", "image-folder", "leaf", "tar"])
def test_an_archive_cannot_unpack_without_bound(tmp_path, kind):
    path, zeros = tmp_path / "bomb", bytes(2**24)
    if kind == "table":
        path.write_bytes(gzip.compress(zeros) * 64)
    elif kind == "tar":
        (header := tarfile.TarInfo("train.bin")).size = 2**32
        path.write_bytes(gzip.compress(header.tobuf()) + gzip.compress(zeros))
    else:
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open("x.json", "w") as file,
        ):
            file.writelines([zeros] * 8)
    with pytest.raises(UserError, match="unpacks to over"), formats.reading(path):
        if kind == "tar":
            Cifar100().read([path])
        resolve(
            {"dataset": {"name": kind, "path": path} | ({"label": "y"} if kind == "table" else {})}
        )


@pytest.mark.parametrize("room", [3, 0])
def test_out_of_memory_the_chunks_shrink(monkeypatch, room):
    expected, sizes, train_together = played(start(small()), 2), [], trainer.train_together

    def cramped(jobs, *others):
        sizes.append(len(jobs))
        if len(jobs) > room:
            raise torch.OutOfMemoryError
        return train_together(jobs, *others)

    monkeypatch.setattr(trainer, "train_together", cramped)
    if not room:
        with pytest.raises(UserError, match=r"train\.batch_size"):
            played(start(small()))
        return
    torch.testing.assert_close(played(start(small()), 2).server.weights, expected.server.weights)
    assert [size for size in sizes if size > room] == [10, 5]


def test_work_lost_to_a_lack_of_memory_is_not_counted(monkeypatch):
    expected, train_together = fedcore.run(personal()).metrics["flops"], trainer.train_together

    def cramped(jobs, *others):
        fits = train_together(jobs, *others)
        if len(jobs) > 2:
            raise torch.OutOfMemoryError
        return fits

    monkeypatch.setattr(trainer, "train_together", cramped)
    assert fedcore.run(personal()).metrics["flops"] == expected


@pytest.mark.slow
@pytest.mark.long
def test_nothing_is_trained_again_after_a_pull_a_copy_or_a_truncated_result(tmp_path, monkeypatch):
    code = shutil.copytree(ROOT / "fedcore", tmp_path / "code/fedcore")
    monkeypatch.setenv("PYTHONPATH", str(code.parent))
    project = Project(tmp_path / "first", {"a": study()})
    project.snakemake("tables/a.md")
    table, before = project.read("tables/a.md"), project.results()

    for path in [*code.rglob("*.py"), *project.folder.glob("[wc]*/**/*.*")]:
        if path.suffix in (".py", ".smk", ".yaml"):
            path.write_text(path.read_text() + "# pulled\n")
    assert "rule train" not in project.snakemake("tables/a.md") and project.results() == before

    copied = Project(tmp_path / "second", {"a": study()})
    shutil.copytree(
        project.folder / "results", copied.folder / "results", copy_function=shutil.copy
    )
    assert (
        "rule train" not in copied.snakemake("tables/a.md") and copied.read("tables/a.md") == table
    )

    damaged = next(copied.folder.glob("results/runs/*/result.json"))
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:100])
    assert "damaged; delete it" in copied.snakemake("tables/a.md", status=1)
    damaged.unlink()
    copied.snakemake("tables/a.md")
    assert damaged.read_bytes() == whole and copied.read("tables/a.md") == table

    method = code / "methods/fedprox.py"
    method.write_text(method.read_text().replace("    mu:", "    version = 2\n    mu:"))
    project.snakemake("tables/a.md")
    assert [run.split("_")[1] for run in project.results().keys() - before.keys()] == ["fedprox"]


FAULTY = """
from fedcore.plugin import Part

class Faulty(Part):
    name = "faulty"

    def start(self, server):
        spec = server.federation.spec
        if (spec.train.lr, spec.seed) in ((0.001, 0), (0.001, 1), (0.002, 0)):
            raise RuntimeError("broken on purpose")
        return server
"""


@pytest.mark.slow
@pytest.mark.long
def test_with_3_of_500_runs_failed_the_rest_finish_and_the_table_says_so(tmp_path):
    base = small(method="faulty", model="linear", partition={"name": "iid", "clients": 1})
    base["train"] |= {"rounds": 1, "steps": 1}
    grid = {"train.lr": [k / 1000 for k in range(1, 251)], "seed": [0, 1]}
    content = study(base=base, grid=grid, table={"rows": ["train.lr"]}, plugins=["faulty.py"])
    project = Project(tmp_path, {"a": content})
    (tmp_path / "faulty.py").write_text(FAULTY)
    project.snakemake("tables/a.csv", "--config", "runs_per_job=250", status=1)
    assert len(project.results()) == 497 and project.fedcore("status").count("results/logs/") == 3

    project.snakemake("tables/a.csv", "--config", "partial=True")
    cells = pd.read_csv(tmp_path / "tables/a.csv")
    assert cells["status"].tolist() == ["failed"] + ["completed"] * 249
    assert cells["note"][1] == "From 1 of 2 seeds; 1 failed." and "| failed |" in project.read(
        "tables/a.md"
    )


@pytest.mark.slow
def test_a_job_needs_no_network_once_the_data_rule_has_run(real_data, tmp_path):
    real_data("cola")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a network namespace")
    base = {"dataset": "cola", "protocol": "atr", "model": "bert-tiny", "partition": {"clients": 1}}
    project = Project(
        tmp_path, {"a": study(["fedavg"], base=base | {"train": {"rounds": 1, "steps": 1}})}
    )
    project.snakemake("data")
    assert not project.results() and list(tmp_path.glob("resources/sources/models/*/*.path"))
    project.snakemake("tables/a.md", prefix=["unshare", "--net"])
    assert len(project.results()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_installed_copy_lays_out_a_project_that_works(tmp_path, source, monkeypatch):
    checkout, pip = tmp_path / "checkout", [sys.executable, "-m", "pip", "--quiet"]
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *alone, "--wheel-dir", tmp_path, checkout], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        script = (
            "git init -q && git add . && git -c user.name=t -c user.email=t@invalid commit -qm t"
        )
        subprocess.run(script, shell=True, cwd=checkout, check=True)
        requirement = f"git+{checkout.as_uri()}"
    subprocess.run(
        [*pip, "install", *alone, "--target", tmp_path / "site", requirement], check=True
    )
    shutil.rmtree(checkout)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (empty := tmp_path / "empty").mkdir()
    assert command("init", cwd=empty).returncode == 0
    assert ("git+file" if source == "git" else ".whl") in (empty / "envs/fedcore.yaml").read_text()

    project = Project.__new__(Project)
    project.folder = empty
    project.snakemake(
        "tables/byzantine.tex", "--config", "aggregators=rfa", "attacks=min-sum", "seeds=0"
    )
    project.snakemake("--report")
    assert "byzantine.tex" in project.read("report.html")
    assert "train" in project.snakemake(
        "--profile", "slurm", "all", "--dry-run", "--quiet", "rules"
    )
    found = json.loads(next(empty.glob("results/runs/*/result.json")).read_text())
    assert found["provenance"]["git_commit"] is None  # so it was the installed copy that ran


def test_init_overwrites_nothing(tmp_path):
    Project(tmp_path)
    assert "wrote 0 files" in command("init", tmp_path).stdout
    (tmp_path / "config/config.yaml").write_text("preset: paper")
    (tmp_path / "Snakefile").unlink()
    assert command("init", tmp_path).returncode == 2 and not (tmp_path / "Snakefile").exists()
    assert (tmp_path / "config/config.yaml").read_text() == "preset: paper"
