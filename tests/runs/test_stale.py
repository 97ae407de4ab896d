"""Runs whose numbers the first release's engine got wrong. Never rewrite these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import fedcore
from fedcore import Result, UserError
from fedcore.data.store import Store
from fedcore.models.networks import Perceptron, Wrapped
from fedcore.plugin import Part
from fedcore.runs.resolve import resolve
from fedcore.runs.stale import earlier_fault, fault_of_result
from tests.helpers import small


@pytest.fixture
def spec(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/engine-1", tmp_path / "runs")
    monkeypatch.chdir(tmp_path / "runs")
    return json.loads(Path("spec.json").read_text())


@pytest.mark.parametrize("folder", ["finished", "stopped"])
def test_a_run_that_trained_frozen_weights_is_reported_and_left_alone(spec, folder):
    before = Path(folder, "checkpoint.pt").read_bytes()
    with pytest.raises(UserError, match=r"stale run.*trained its model's frozen weights"):
        fedcore.run(spec, folder)
    assert Path(folder, "checkpoint.pt").read_bytes() == before


def test_what_it_stored_still_opens(spec):
    result = Result.load(Path("finished"))
    assert fault_of_result(result, Store.open()) == "trained its model's frozen weights"
    loaded = nn.utils.parameters_to_vector(fedcore.load_model("finished").parameters())
    assert loaded.equal(torch.load("finished/checkpoint.pt")["model"]["weights"])


def test_the_same_spec_trains_and_reopens_in_a_new_folder(spec):
    assert fedcore.run(spec, "new").weights_sha256 == fedcore.run(spec, "new").weights_sha256


def test_an_altered_layer_is_stale_only_if_a_fast_back_end_ran_it():
    network, spec = Perceptron([4, 3], 2), resolve(small())
    assert earlier_fault(spec, network, "fused") is None
    network.head.register_forward_hook(lambda layer, inputs, output: 2 * output)
    assert earlier_fault(spec, network, "fused").startswith("ignored a change")
    assert earlier_fault(spec, network, "plain") is None


def test_a_wrapped_model_is_stale_only_if_a_part_used_its_head():
    class KeepHead(Part):
        name = "keep-head"

        def private(self, network):
            return [network.head]

    network = Wrapped(nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2)))
    assert earlier_fault(resolve(small()), network, "plain") is None
    keeping = resolve(small(method="keep-head"))
    assert earlier_fault(keeping, network, "plain") == "did not find its model's head"
