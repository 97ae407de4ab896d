"""What leaves a run for other programs: its model, and TensorBoard's log."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import fedcore
from fedcore import UserError
from tests.helpers import NORMALISED, command, personal, played, small, start
from tests.project import ROOT


def test_an_exported_model_and_its_description_give_the_runs_own_predictions(tmp_path):
    visits = ROOT / "examples/visits.csv"
    dataset = {
        "name": "table",
        "path": str(visits),
        "label": "outcome",
        "ignore": "hospital",
        "test": str(visits),
    }
    result = fedcore.run({"dataset": dataset, "train": {"rounds": 2}}, tmp_path)
    assert command("export", tmp_path, "--out", tmp_path / "model.pt").returncode == 0
    weights, about = (
        torch.load(tmp_path / "model.pt"),
        json.loads((tmp_path / "model.pt.json").read_text()),
    )

    frame = pd.read_csv(visits)

    def feature(column, equals=None, mean=None, deviation=None):
        if mean is not None:
            return ((frame[column] - mean) / deviation).fillna(0)
        return frame[column].isna() if equals is None else frame[column] == equals

    inputs = torch.tensor(np.stack([feature(**each) for each in about["inputs"]], 1)).float()
    hidden = (inputs @ weights["body.1.weight"].T + weights["body.1.bias"]).relu()
    predicted = np.take(
        about["classes"], (hidden @ weights["head.weight"].T + weights["head.bias"]).argmax(1)
    )
    assert 100 * (predicted == frame["outcome"]).mean() == pytest.approx(
        result.history[-1]["accuracy"]
    )


def test_each_of_several_models_is_exported_with_its_statistics(tmp_path):
    spec = personal(method="fedem", model=NORMALISED, train={"rounds": 1})
    fedcore.run(spec, tmp_path)
    found, trained = fedcore.load_model(tmp_path, 2), played(start(spec)).models[2].server
    assert torch.equal(torch.nn.utils.parameters_to_vector(found.parameters()), trained.weights)
    assert torch.equal(found.state_dict()["body.1.running_mean"], trained.statistics[:4])
    with pytest.raises(UserError, match="the run has 3"):
        fedcore.load_model(tmp_path, 3)


def test_what_cannot_be_exported(tmp_path):
    with pytest.raises(UserError, match="no finished run"):
        fedcore.load_model(tmp_path)
    fedcore.run(personal(method="isolated"), tmp_path)
    with pytest.raises(UserError, match="shared no model"):
        fedcore.load_model(tmp_path)


def test_tensorboard_reads_the_history(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    result = fedcore.run(small(), tmp_path, tensorboard=True)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("accuracy")
    assert [each.step for each in logged] == [1, 2, 3]
    assert [each.value for each in logged] == pytest.approx([r["accuracy"] for r in result.history])
