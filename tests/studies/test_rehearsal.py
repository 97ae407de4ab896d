"""The preset `rehearsal`, and scoring on a sample."""

import pandas as pd
import pytest
import torch

from fedcore.studies.plan import Plan
from tests.helpers import personal, small, start
from tests.project import ROOT, Project, study
from tests.stand_ins import write_stand_ins
from tests.studies.test_plan import shipped


def parts_of(plan):
    found = set()
    for name in plan.studies:
        for spec in plan.runs_of[name].values():
            found |= {(each.kind, each.name) for each in (*spec.components, *spec.datasets)}
            found.add(("method", spec.method.name))
    return found


@pytest.mark.slow
def test_it_has_every_part_of_the_paper_preset_and_prepares_the_same_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rehearsal, paper = shipped("rehearsal"), shipped("paper")
    assert parts_of(rehearsal) == parts_of(paper)
    assert rehearsal.datasets.keys() == paper.datasets.keys()
    assert rehearsal.studies.keys() == paper.studies.keys()


def test_its_runs_take_two_steps_and_none_is_the_ledgers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = Plan({"preset": "rehearsal"}, ROOT / "config")
    trains = [spec.train for spec in plan.runs.values()]
    assert {(each.rounds * each.steps, each.eval_samples) for each in trains} == {(2, 32)}
    assert plan.runs_of["reproduction"] == {}


def test_a_users_study_is_rehearsed_with_its_paper_grid_whatever_its_budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"paper": {"base": {"train": {"rounds": 500}}, "grid": {"method": ["scaffold"]}}}
    plan = Plan(
        {"preset": "rehearsal"}, Project(tmp_path, {"a": study(presets=own)}).folder / "config"
    )
    assert [(s.method.name, s.train.rounds) for s in plan.runs.values()] == [("scaffold", 2)]


def test_a_sample_is_scored_with_a_share_for_each_domain_and_each_client():
    sampled = {"train": {"eval_samples": 20}}
    assert len(start(small(**sampled)).server.federation.test) == 20

    whole = start(small(dataset="optdigits-domains")).server.federation
    some = start(small(dataset="optdigits-domains", **sampled)).server.federation
    assert [len(places) for places in some.test_domains.values()] == [5, 5, 5, 5]
    for name, places in some.test_domains.items():
        own = whole.test.source.take(torch.from_numpy(whole.test_domains[name]))
        assert all(
            (own == image).flatten(1).all(1).any()
            for image in some.test.source.take(torch.from_numpy(places))
        )

    clients = start(personal(**sampled)).server.federation
    assert {len(each) for each in (*clients.validation, *clients.tests)} == {2}
    assert sum(map(len, clients.clients)) == sum(
        map(len, start(personal()).server.federation.clients)
    )


@pytest.mark.slow
@pytest.mark.long
def test_on_stand_ins_no_cell_is_missing(tmp_path):
    write_stand_ins(tmp_path / "data")
    project = Project(tmp_path)
    measured = project.read("reports/measured/atr-bench.csv")
    assert "Missing data" not in project.snakemake(
        "all", "--config", "preset=rehearsal", "data_dir=data"
    )
    for table in tmp_path.glob("tables/*.csv"):
        if table.stem != "reproduction":
            assert set(pd.read_csv(table)["status"]) <= {"completed", "not applicable"}, table
            assert "rehearsal" in project.read(f"tables/{table.stem}.tex")
    assert project.read("reports/measured/atr-bench.csv") == measured
