"""The real Snakemake, where an output could be stale, mixed or short of data."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest

import fedcore
from fedcore import Result, UserError
from fedcore.studies.overview import project_plan
from fedcore.util.files import write_text
from tests.project import TINY, Project, study
from tests.raw_files import write_mnist
from tests.studies.test_drills import wait_for

pytestmark = pytest.mark.slow


def files_in(folder):
    found = (path for path in folder.rglob("*") if ".snakemake" not in path.parts)
    return {path: path.stat().st_mtime_ns for path in found}


def histories(project):
    """A history holds each round's time, so no second training gives the same."""
    runs = project.folder / "results/runs"
    return {run: Result.load(runs / run).history for run in project.results()}


def test_the_summary_follows_the_studies_and_each_output_names_what_made_it(tmp_path):
    project = Project(tmp_path, {"a": study(), "b": study(["fedprox"])})
    project.snakemake("results/results.csv", "tables/a.md", "tables/b.md")
    output = project.snakemake(
        "results/results.csv", "tables/a.md", "--config", "studies=a", "methods=fedavg"
    )
    assert (
        "tables/a, results/results.csv showed the preset demo, and now demo, narrowed to fedavg"
        in output.splitlines()[-1]
    )
    assert "Narrowed to fedavg. Preset demo" in project.read("tables/a.md")
    for name in ("tables/a.csv", "results/results.csv"):
        assert set(pd.read_csv(tmp_path / name)["narrowed_to"]) == {"fedavg"}

    assert "mixes outputs of different presets" in project.snakemake("--report")
    report = project.read("report.html")
    assert "This report mixes" in report and "Preset demo: tables/b." in report

    # Only the list of studies changes here, and no study's own results.
    project.snakemake("results/results.csv", "--config", "studies=b")
    assert set(pd.read_csv(tmp_path / "results/results.csv")["study"]) == {"b"}


@pytest.mark.long
def test_forcing_and_deleting_train_again(tmp_path):
    project = Project(tmp_path, {"a": study()})
    target = "results/tidy/a.csv"
    project.snakemake(target)
    first = histories(project)
    one, other = first

    project.snakemake(target, "--forcerun", f"results/runs/{one}/result.json")
    second = histories(project)
    assert second[one] != first[one] and second[other] == first[other]

    for flags in (["--forcerun", "train"], ["--forceall"]):
        before = histories(project)
        project.snakemake(target, *flags)
        assert all(history != before[run] for run, history in histories(project).items())
        assert histories(project).keys() == first.keys()

    project.snakemake(target, "--delete-all-output")
    assert not project.results() and not list(tmp_path.glob("results/runs/*/checkpoint.pt"))


def test_deleting_all_output_takes_a_search_and_the_clients_state_too(tmp_path, monkeypatch):
    base = {"protocol": "pfl", "dataset": "optdigits"}
    project = Project(tmp_path, {"a": study(["ditto"], base=base, tune=True)})
    monkeypatch.chdir(tmp_path)
    plan = project_plan([], None)
    (search,), (run,) = plan.searches, plan.runs
    for name in (f"searches/{search}/search.json", f"runs/{run}/clients/a.vectors"):
        write_text(tmp_path / "results" / name, "")
    project.snakemake("tables/a.md", "--delete-all-output")
    assert not [path for path in tmp_path.glob("results/**/*") if path.is_file()]


def test_a_dry_run_writes_nothing_and_the_lint_is_clean(tmp_path):
    project = Project(tmp_path, {"a": study(base={"dataset": "usps"})})
    before = files_in(tmp_path)
    assert re.search(r"^train_batch +1$", project.snakemake("all", "--dry-run"), re.MULTILINE)
    assert "good condition" in project.snakemake("--lint")
    assert files_in(tmp_path) == before


def test_a_dry_run_in_a_read_only_folder_works_or_says_what_snakemake_needs(tmp_path):
    project = Project(tmp_path / "project", {"a": study()})
    mount = 'mount --bind -o ro "$PWD" "$PWD" && cd "$PWD" && exec "$@"'
    read_only = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*read_only, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    output = project.snakemake("all", "--dry-run", prefix=read_only, status=2)
    assert "is read-only" in output and "Traceback" not in output
    elsewhere = ("--directory", str(tmp_path / "work"))
    assert "train_batch" in project.snakemake("all", "--dry-run", *elsewhere, prefix=read_only)


@pytest.mark.long
def test_missing_data_costs_only_its_cells_and_another_copy_is_noticed_before_training(tmp_path):
    grid = {"method": ["fedavg"], "dataset": ["optdigits", "mnist"], "seed": [0]}
    content = study(
        base=TINY | {"model": "linear", "train": {"rounds": 1, "batch_size": 4}},
        grid=grid,
        table={"rows": ["method"], "columns": ["dataset"]},
        figures={"mix": {"kind": "labels", "caption": "Labels.", "panels": ["dataset"]}},
    )
    project = Project(tmp_path, {"a": content})
    project.snakemake("tables/a.md", "--config", "datasets=optdigits")
    *_, heading, advice = project.snakemake("tables/a.md", "figures/a_mix.png").splitlines()
    assert heading.startswith("Missing data: MNIST.") and advice in project.fedcore("status")
    assert "train-images-idx3-ubyte.gz" in advice and f"{tmp_path}/resources/raw/mnist" in advice
    assert pd.read_csv(tmp_path / "tables/a.csv")["status"].tolist() == ["completed", "no data"]
    table = project.read("tables/a.md")
    assert "Not run, for lack of MNIST." in table and "Setting: optdigits" not in table

    write_mnist(tmp_path / "resources/raw/mnist")
    assert "Missing data" not in project.snakemake("tables/a.md")
    assert pd.read_csv(tmp_path / "tables/a.csv")["status"].tolist() == ["completed"] * 2

    # The runs are finished, and their data is gone again.
    shutil.rmtree(tmp_path / "resources")
    project.snakemake("figures/a_mix.png")
    assert "could not download mnist" in project.read("results/logs/figure/a_mix.log")

    write_mnist(tmp_path / "other/mnist", seed=1)
    before = histories(project)
    elsewhere = ("--config", "data_dir=other", "datasets=mnist")
    output = project.snakemake("tables/a.md", *elsewhere, "seeds=1", status=1)
    assert "another copy of mnist than the one in other" in output and histories(project) == before
    assert "`--forcerun train tune`" in output
    project.snakemake("tables/a.md", "--forcerun", "train", "tune", *elsewhere, "seeds=0,1")
    assert len(project.results()) == 3


def as_in_a_terminal():
    """A shell makes the commands that it starts in the background ignore Ctrl-C."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_after_ctrl_c_the_logs_say_what_was_interrupted(tmp_path):
    base = {"dataset": "optdigits", "train": {"rounds": 100_000, "epochs": 1}}
    project = Project(tmp_path, {"a": study(base=base)})
    line = [sys.executable, "-m", "snakemake", "tables/a.md"]
    with subprocess.Popen(
        line, cwd=tmp_path, stderr=subprocess.DEVNULL, preexec_fn=as_in_a_terminal
    ) as process:
        wait_for(lambda: list(tmp_path.glob("results/runs/*/checkpoint.pt")))
        os.killpg(process.pid, signal.SIGINT)
    logs = [path.read_text() for path in tmp_path.glob("results/logs/train*/*.log")]
    assert len(logs) == 2 and all(" starts " in log and "interrupted;" in log for log in logs)
    assert re.search(r"^all +0 +0 +0 +0 +2$", project.fedcore("status"), re.MULTILINE)


def test_without_the_models_the_tables_and_the_lost_result_are_still_there(tmp_path):
    project = Project(tmp_path, {"a": study(["fedavg"])})
    project.snakemake("results/tidy/a.csv", "--config", "keep_models=False")
    (folder,) = tmp_path.glob("results/runs/*")
    result = Result.load(folder)
    assert (folder / "checkpoint.pt").stat().st_size < 9610 * 4 / 4  # a quarter of the weights
    with pytest.raises(UserError, match="its model was not kept"):
        fedcore.load_model(folder)
    (folder / "result.json").unlink()
    assert fedcore.run(result.spec, folder) == result
