"""A component whose numbers change must change its `version`, or tables would go stale."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from fedcore.data.store import Store
from fedcore.methods.fedprox import FedProx
from tests.conftest import REAL_DATA
from tests.references import COMPONENTS, PATH, complaint, output_of, same

STORED = json.loads(PATH.read_text())
HEAVY = ("resnet", "bert", "gin", "mf", "louvain", "user", "item")


@pytest.mark.parametrize(
    "key",
    [
        pytest.param(k, marks=[pytest.mark.slow] * c.name.startswith(HEAVY))
        for k, c in COMPONENTS.items()
    ],
)
def test_its_numbers_are_those_of_its_version(key):
    store = replace(Store.open(), data_dir=REAL_DATA and Path(REAL_DATA).expanduser())
    if not (found := output_of(COMPONENTS[key], store)):
        pytest.skip("needs real data, a path or a name")
    assert complaint(key, found, STORED.get(key)) is None


@pytest.mark.parametrize("plain", ["method fedavg", "aggregator mean", "attack none"])
def test_the_references_tell_each_component_from_the_plain_one(plain):
    kind = [key for key in STORED if key.split()[0] == plain.split()[0]]
    assert [key for key in kind if same(STORED[key], STORED[plain])] == [plain]


def test_a_small_change_is_noticed_and_a_new_version_asks_for_new_references(monkeypatch):
    def said():
        return complaint("it", output_of(FedProx, Store.open()), STORED["method fedprox"])

    def plan(self, job, client, server):
        return job

    monkeypatch.setattr(FedProx, "plan", plan)
    assert "raise its `version`" in said()
    monkeypatch.setattr(FedProx, "version", FedProx.version + 1)
    assert "python -m tests.references" in said()
