"""A component whose numbers change must change its `version`, or tables would go stale."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from fedcore.data.store import Store
from fedcore.methods.fedprox import FedProx
from tests.conftest import REAL_DATA
from tests.references import COMPONENTS, PATH, complaint, output_of, same, withstands_rounding

STORED = json.loads(PATH.read_text())
HEAVY = ("resnet", "bert", "gin", "mf", "louvain", "user", "item")
# With a plain ReLU, rounding moved the first three by over half of the tolerance.
SENSITIVE = ["attack semantic-backdoor", "method fpl", "model gin", "aggregator bulyan"]


def store_with_real_data():
    return replace(Store.open(), data_dir=REAL_DATA and Path(REAL_DATA).expanduser())


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(k, marks=pytest.mark.slow if c.name.startswith(HEAVY) else ())
        for k, c in COMPONENTS.items()
    ],
)
def test_its_numbers_are_those_of_its_version(key):
    if not (found := output_of(COMPONENTS[key], store_with_real_data())):
        pytest.skip("needs real data, a path or a name")
    assert complaint(key, found, STORED.get(key)) is None


@pytest.mark.slow
@pytest.mark.parametrize("key", SENSITIVE)
def test_rounding_does_not_move_the_most_sensitive_references(key):
    """`python -m tests.references` asks the same of every reference before it stores it."""
    component, store = COMPONENTS[key], store_with_real_data()
    if not (found := output_of(component, store)):
        pytest.skip("needs real data")
    assert all(withstands_rounding(component, store, found, seed) for seed in range(3))


def test_a_run_that_amplifies_rounding_is_noticed(monkeypatch):
    def plan(self, job, client, server):
        # The fifth decimal place of the first weights decides the learning rate.
        digit = 1e5 * server.weights[:100].double().abs().sum().item() % 1
        return job.trained_with(lr=0.05 * (1 + digit))

    monkeypatch.setattr(FedProx, "plan", plan)
    assert not withstands_rounding(FedProx, Store.open(), output_of(FedProx, Store.open()))


@pytest.mark.parametrize("plain", ["method fedavg", "aggregator mean", "attack none"])
def test_the_references_tell_each_component_from_the_plain_one(plain):
    kind = [key for key in STORED if key.split()[0] == plain.split()[0]]
    assert [key for key in kind if same(STORED[key], STORED[plain])] == [plain]


def test_a_learning_rate_that_is_half_a_percent_off_is_noticed(monkeypatch):
    def plan(self, job, client, server):
        return usual(self, job.trained_with(lr=1.005 * job.train.lr), client, server)

    usual = FedProx.plan
    monkeypatch.setattr(FedProx, "plan", plan)
    assert not same(output_of(FedProx, Store.open()), STORED["method fedprox"])


def test_a_small_change_is_noticed_and_a_new_version_asks_for_new_references(monkeypatch):
    def said():
        return complaint("it", output_of(FedProx, Store.open()), STORED["method fedprox"])

    def plan(self, job, client, server):
        return job

    monkeypatch.setattr(FedProx, "plan", plan)
    assert "raise its `version`" in said()
    monkeypatch.setattr(FedProx, "version", FedProx.version + 1)
    assert "python -m tests.references" in said()
