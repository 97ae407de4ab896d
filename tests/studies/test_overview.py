"""Narrowing a study, `fedcore plan` and `fedcore status`."""

import re

import pytest
import yaml
from filelock import FileLock

from fedcore import UserError
from fedcore.cli import steps, train_steps
from fedcore.studies import overview, paths
from fedcore.util.files import write_text
from tests.project import Project, study
from tests.raw_files import write_usps

GRID = study(
    grid={
        "method": ["fedavg", "fedprox", "scaffold"],
        "dataset": ["optdigits", "usps"],
        "seed": [0, 1],
    },
    table={"rows": ["method"], "columns": ["dataset"]},
)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Project(tmp_path, {"a": GRID, "b": study(["fedavg"])})
    return lambda *overrides: overview.project_plan(list(overrides), None)


def test_a_study_is_narrowed_from_the_command_line(planned):
    plan = planned("methods=FedProx,scaffold", "datasets=[USPS]", "seeds=4,5")
    assert {(s.method.name, s.dataset.name, s.seed) for s in plan.runs.values()} == {
        (method, "usps", seed) for method in ("fedprox", "scaffold") for seed in (4, 5)
    }
    assert list(plan.studies) == ["a"] and list(plan.studies["a"].axes["dataset"]) == ["USPS"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["methods=fedprx"], "did you mean 'fedprox'"),
        (["datasets=usps,mnist"], "no chosen study has 'mnist'"),
        (["preset"], "expected key=value"),
    ],
)
def test_a_name_that_narrows_to_nothing_is_refused(planned, overrides, message):
    with pytest.raises(UserError, match=message):
        planned(*overrides)


def test_the_plan_counts_runs_names_downloads_and_trains_nothing(planned, tmp_path):
    plan = planned()
    plan.write()
    train_steps.train(next(iter(plan.runs_of["b"])), plan.engine)
    text = "\n".join(overview.plan_lines(planned(), probe_seconds=60))
    assert re.search(r"^a +12 +1 +11 +\d+ s \+ 6 not probed$", text, re.MULTILINE)
    assert re.search(r"^b +1 +1 +0 +-$", text, re.MULTILINE) and "To download: usps." in text
    assert len(list(tmp_path.glob("results/runs/*"))) == 1


def test_status_tells_every_state_apart(planned, tmp_path):
    wild = {"method": ["fedavg"], "train.lr": [0.1, 0.2, 0.3, 0.4, 1e30], "seed": [0]}
    (tmp_path / "wild.yaml").write_text(
        yaml.safe_dump(study(grid=wild, table={"rows": ["train.lr"]}))
    )
    plan = planned("studies=wild.yaml")
    plan.write()
    done, failed, running, _, diverged = plan.runs
    paths.spec(failed).write_text("{}")
    write_text(paths.batch("x"), f"{done} {failed} {diverged}")
    with pytest.raises(SystemExit, match="dataset: missing"):
        train_steps.batch("x", plan.engine)
    paths.log(running).write_text("round 1")
    with FileLock(paths.busy(paths.log(running))):
        text = "\n".join(overview.status_lines(plan))
    assert re.search(r"^wild +1 +1 +1 +1 +1$", text, re.MULTILINE)
    assert (
        f"failed:\n  {paths.log(failed)}" in text
        and "dataset: missing" in paths.log(failed).read_text()
    )
    assert (
        f"running:\n  {paths.log(running)}" in text
        and f"diverged:\n  {paths.result(diverged)}" in text
    )


def test_status_names_the_log_of_a_search_or_a_download_that_failed(planned):
    plan = planned("studies=a,examples/my_method.yaml", "methods=fedavg")
    logs = [paths.log("usps", "download"), paths.log(next(iter(plan.searches)), "tune")]
    for log in logs:
        log.parent.mkdir(parents=True)
        log.write_text("error: no")
    lines = list(overview.status_lines(plan))
    assert re.fullmatch(r"all +0 +0 +0 +5 +2", lines[3]) and lines[-2:] == [
        f"  {log}" for log in logs
    ]


def test_status_names_missing_data_only_until_it_is_there(planned, tmp_path):
    steps.download("usps", paths.source("usps"))
    assert "Missing data: USPS." in "\n".join(overview.status_lines(planned()))
    write_usps(tmp_path / "data/usps")
    assert "Missing" not in "\n".join(overview.status_lines(planned("data_dir=data")))


def test_a_job_refuses_a_plugin_that_was_edited_after_planning(planned, tmp_path):
    plan = planned("studies=examples/my_rule.yaml", "aggregators=near-median")
    plan.write()
    with (tmp_path / "examples/my_rule.py").open("a") as file:
        file.write("# edited\n")
    with pytest.raises(UserError, match="has changed since it was planned"):
        train_steps.train(next(iter(plan.runs)), plan.engine)
