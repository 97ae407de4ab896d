"""Files as earlier versions wrote them. Never rewrite a fixture; add one for each new format."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import fedcore
from fedcore import Result, UserError
from fedcore.core import result
from fedcore.core.component import DEFINED
from fedcore.data import store
from fedcore.data.store import Store
from fedcore.runs import tuning
from fedcore.runs.resolve import resolve
from fedcore.simulation import checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def first_versions(monkeypatch):
    """The fixtures' runs keep their names when a component's numbers change."""
    monkeypatch.setattr("fedcore.core.spec.ENGINE_VERSION", 1)
    for component in DEFINED:
        monkeypatch.setattr(component, "version", 1)


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def spec_of(folder):
    return json.loads((folder / "spec.json").read_text())


def test_each_format_has_a_fixture():
    formats = {"result": result, "checkpoint": checkpoint, "prepared": store, "search": tuning}
    for kind, module in formats.items():
        assert all((FIXTURES / f"{kind}-{k + 1}").is_dir() for k in range(module.FORMAT)), kind


def test_a_result_opens_whole_and_is_not_trained_again(copy):
    folder = copy("result-1")
    stored = json.loads((folder / "result.json").read_text()) | {"client_names": []}
    assert vars(Result.load(folder)) == stored == vars(fedcore.run(spec_of(folder), folder))
    assert set(fedcore.load_results(folder)["metric"]) == set(stored["metrics"])
    assert fedcore.load_model(folder).head.weight.shape == (10, 64)
    (folder / "result.json").unlink()
    assert vars(fedcore.run(spec_of(folder), folder)) == stored


@pytest.mark.parametrize("name", ["checkpoint-1", "checkpoint-2"])
def test_a_checkpoint_resumes(copy, name):
    folder = copy(name)
    before = torch.load(folder / "checkpoint.pt")["history"]
    resumed, unbroken = fedcore.run(spec_of(folder), folder), fedcore.run(spec_of(folder))
    assert len(before) == 2 and resumed.history[:2] == before
    losses = (
        [row.get("loss") or row["weighted-loss"] for row in r.history] for r in (resumed, unbroken)
    )
    assert next(losses) == pytest.approx(next(losses), rel=1e-4)  # it was begun on another machine


def test_prepared_data_and_a_partition_are_used_as_they_are(copy, monkeypatch):
    monkeypatch.setattr("fedcore.data.sources.find_local", lambda *_: None)  # the raw file is gone
    folder = copy("prepared-1")
    spec, old = resolve(spec_of(folder)), Store(folder)
    before = {path: path.read_bytes() for path in folder.rglob("*.npz")}
    data = old.prepare(spec.dataset)
    dealt, fresh = (each.partition(spec, data).clients for each in (old, Store.open()))
    assert {path: path.read_bytes() for path in folder.rglob("*.npz")} == before
    assert data.fingerprint == spec.dataset.fingerprint and data.train.inputs.shape == (
        1442,
        1,
        8,
        8,
    )
    assert [rows.tolist() for rows in dealt] == [rows.tolist() for rows in fresh]


def test_a_search_is_not_made_again(copy):
    folder = copy("search-1")
    assert tuning.tuned(resolve(spec_of(folder)), folder, None).train.lr == 0.3


def test_a_newer_format_is_refused_and_left_alone(copy):
    folder = copy("checkpoint-2")
    torch.save(torch.load(folder / "checkpoint.pt") | {"format": 99}, folder / "checkpoint.pt")
    with pytest.raises(UserError, match="format 99 is from a newer fedcore"):
        fedcore.run(spec_of(folder), folder)
    assert len(list((folder / "clients").iterdir())) > 0
