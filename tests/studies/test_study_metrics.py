"""A study that shows a plugin's metric."""

import pandas as pd
import pytest

from fedcore.studies.plan import Plan
from tests.project import TINY, Project, study

PLUGIN = """
import numpy as np
from fedcore.plugin import Examples, Metric, OwnData

class Errors(Metric):
    name, title, unit, better = "errors", "Error rate", "percent", "lower"
    tasks = ("classification",)
    scale: float = 100.0

    def value(self, predictions):
        return self.scale * np.mean(predictions.predicted != predictions.labels)

class Heights(OwnData):
    name, task_name = "heights", "regression"

    def load(self):
        return Examples(np.zeros((400, 1)), np.array([0, 0, 0, 1] * 100))
"""
HEIGHTS = {"dataset": "heights", "model": "linear", "partition": "iid"}
PFL = {"protocol": "pfl", "dataset": "optdigits"}


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGIN)


def showing(*metrics, **changes):
    table = {"rows": ["method"], "metrics": list(metrics)}
    return study(["fedavg"], **{"plugins": ["mine.py"], "table": table} | changes)


def planned(tmp_path, **studies):
    return Plan({}, Project(tmp_path, studies).folder / "config")


def asked(plan, name):
    (spec,) = plan.runs_of[name].values()
    return [metric.to_dict() for metric in spec.metrics]


@pytest.mark.slow
def test_the_table_and_a_figure_show_it_where_it_suits_the_task(tmp_path):
    tasks = {"Shared": {}, "Own": PFL, "Heights": HEIGHTS}
    metrics = ["accuracy", "weighted-accuracy", "errors"]
    mixed = showing(
        base={"dataset": "optdigits", **TINY},
        grid={"method": ["fedavg"], "data": tasks, "seed": [0]},
        table={"rows": ["data"], "metrics": metrics},
        figures={"f": {"kind": "curves", "caption": "", "compare": "method", "metric": "errors"}},
    )
    project = Project(tmp_path, {"a": mixed})
    project.snakemake("tables/a.md", "figures/a_f.png")

    table = pd.read_csv("tables/a.csv").set_index(["data", "metric"])
    for data, accuracy in (("Shared", "accuracy"), ("Own", "weighted-accuracy")):
        expected = 100 - table.loc[(data, accuracy), "mean"]
        assert 0 < table.loc[(data, "errors"), "mean"] == pytest.approx(expected, abs=0.01)
    assert table.loc[("Heights", "errors"), "status"] == "not applicable"
    text = project.read("tables/a.md")
    assert "Error rate ↓" in text and r"these runs do not measure \`errors\`" in text


def test_every_place_that_shows_it_asks_the_runs(tmp_path):
    scatter = {"kind": "scatter", "caption": "", "compare": "method", "against": "errors"}
    plan = planned(
        tmp_path,
        unseen=showing("unseen-errors", base=PFL),
        x_axis=showing("accuracy", figures={"f": scatter}),
    )
    for name in plan.studies:
        assert asked(plan, name) == [{"name": "errors", "scale": 100}]


def test_the_options_in_the_base_are_kept(tmp_path):
    base = {"dataset": "optdigits", "metrics": {"name": "errors", "scale": 1}}
    plan = planned(tmp_path, a=showing("errors", base=base))
    assert asked(plan, "a") == [{"name": "errors", "scale": 1}]


def test_only_a_metric_that_the_protocol_lacks_is_asked_for(tmp_path):
    plan = planned(
        tmp_path,
        pfl=showing("accuracy", "unseen-loss", "macro-f1", "flops", base=PFL),
        atr=showing("accuracy", "loss", "macro-f1"),
    )
    assert (asked(plan, "pfl"), asked(plan, "atr")) == ([], [{"name": "macro-f1"}])


def test_a_study_that_borrows_runs_trains_none_of_its_own(tmp_path):
    borrower = {"title": "B", "runs_of": "a", "table": {"rows": ["method"], "metrics": "macro-f1"}}
    plan = planned(tmp_path, a=showing("errors"), b=borrower)
    assert list(plan.runs_of["b"]) == list(plan.runs_of["a"])


def test_its_plugin_is_in_the_manifest_even_if_it_suits_no_run(tmp_path):
    plan = planned(tmp_path, a=showing("errors", base={"dataset": "movielens-100k"}))
    assert asked(plan, "a") == [] and plan.manifest("a")["plugins"] == ["mine.py"]


def test_a_task_without_accuracy_shows_its_first_metric(tmp_path):
    plan = planned(tmp_path, a=showing("accuracy", base=HEIGHTS))
    assert plan.studies["a"].study.table.metrics == ["loss"]
