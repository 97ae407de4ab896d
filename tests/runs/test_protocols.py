"""Protocols as objects."""

import re

import pytest

import fedcore
from fedcore.runs.resolve import resolve
from tests.helpers import small
from tests.project import ROOT

# It has its own defaults, split, scores and rule for stopping.
RACE = """
from fedcore.plugin import Atr, Evaluator

class ToTarget(Evaluator):
    @property
    def should_stop(self):
        return self.accuracy >= 70

    def score_round(self, before, played):
        query = played.state.server.query(self.federation.test)
        self.accuracy = self.federation.trainer.score([query])[0].accuracy
        return {"accuracy": self.accuracy}

    def final_scores(self, history):
        return {"convergence-round": len(history), "accuracy": self.accuracy}, {}

class Race(Atr):
    name = "race"

    def completed(self, given, dataset):
        return super().completed({"model": "linear", **given}, dataset)

    def split(self, spec, data):
        whole = super().split(spec, data)
        return whole._replace(clients=[rows[:40] for rows in whole.clients])

    def evaluator(self, federation, order):
        return ToTarget(federation)
"""


def test_a_plugin_adds_a_third_protocol(tmp_path):
    (tmp_path / "race.py").write_text(RACE)
    usual = small(partition="iid", train={"rounds": 50})
    given = usual | {"protocol": "race", "plugins": [str(tmp_path / "race.py")]}
    result = fedcore.run(given, tmp_path / "run")

    *before, last = (row["accuracy"] for row in result.history)
    assert max(before) < 70 <= last
    scores = {name: value for name, value in result.metrics.items() if "bytes" not in name}
    assert scores == {"convergence-round": len(before) + 1, "accuracy": last}
    assert result.client_sizes == [40] * 10 and result.spec["model"]["name"] == "linear"
    assert resolve(result.spec).name == result.name
    assert resolve(given).partition_name != resolve(usual).partition_name


def test_no_code_outside_a_protocol_branches_on_which_one_it_is():
    branch = re.compile(r"""\.scores_clients|(==|!=|in) [(\[{]?["'](atr|pfl)["']""")
    found = [
        f"{path.name}: {line.strip()}"
        for path in (ROOT / "fedcore").rglob("*.py")
        for line in path.read_text().splitlines()
        if branch.search(line) and path != ROOT / "fedcore/core/protocol.py"
    ]
    assert found == ["spec.py: return self.procedure.scores_clients"]


def test_eval_every_thins_the_curve_under_atr_and_changes_no_reported_number():
    every = fedcore.run(small(train={"rounds": 12}))
    some = fedcore.run(small(train={"rounds": 12, "eval_every": 3}))
    assert [row["round"] for row in some.history if "accuracy" in row] == [3, 6, 8, 9, 10, 11, 12]
    assert some.metrics == pytest.approx(every.metrics, abs=0)
