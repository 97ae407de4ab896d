"""Tasks and metrics as components."""

import math

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, f1_score

import fedcore
from fedcore import UserError
from fedcore.plugin import Examples, Metric, OwnData, Predictions, Regression
from fedcore.runs.resolve import resolve
from fedcore.tasks.classification import MacroF1
from tests.helpers import personal, played, small, start


@pytest.fixture
def balanced():
    class Balanced(Metric):
        name, title, unit = "balanced", "Balanced accuracy", "percent"
        tasks = ("classification",)

        def value(self, predictions):
            right = predictions.predicted == predictions.labels
            classes = np.unique(predictions.labels)
            return 100 * np.mean([right[predictions.labels == each].mean() for each in classes])


def test_macro_f1_is_scikit_learns_for_each_group():
    random, sizes = np.random.default_rng(0), np.array([30, 1, 9])
    predicted, labels = random.integers(5, size=(2, 40))
    groups = (slice(0, 30), slice(30, 31), slice(31, 40))
    expected = [100 * f1_score(labels[rows], predicted[rows], average="macro") for rows in groups]
    found = MacroF1().by_group(Predictions(predicted, predicted, labels, labels), sizes)
    assert found == pytest.approx(expected)


def test_ratings_are_a_regression_task_with_the_squared_error():
    task = resolve({"dataset": "movielens-1m"}).task
    found = task.predictions(torch.tensor([[3.5], [1.0]]), np.array([4, 3], np.float32))
    assert task.name == "regression"
    assert found.predicted.tolist() == [3.5, 1] and found.losses.tolist() == [0.25, 4]


def test_a_plugins_metric_scores_the_global_model(balanced):
    spec = small(metrics="balanced")
    result, server = fedcore.run(spec), played(start(spec), 3).server
    test = server.federation.test
    predicted = server.federation.trainer.predict([server.query(test)])[0].argmax(1)
    values = [row["balanced"] for row in result.history]
    assert values[-1] == pytest.approx(100 * balanced_accuracy_score(test.labels, predicted))
    assert result.metrics["balanced"] == pytest.approx(np.mean(values))
    assert result.weights_sha256 == fedcore.run(small()).weights_sha256


def test_a_plugins_metric_scores_each_client(balanced):
    result = fedcore.run(personal(metrics=["balanced"]))
    values, sizes, unseen = (
        np.array(result.per_client[name]) for name in ("balanced", "test-size", "unseen")
    )
    for name, group in (("balanced", unseen == 0), ("unseen-balanced", unseen == 1)):
        assert result.metrics[name] == pytest.approx(np.average(values[group], None, sizes[group]))


def test_asking_for_a_metric_that_every_run_has_renames_nothing(balanced):
    assert resolve(small(metrics=["accuracy", "loss"])).name == resolve(small()).name
    assert resolve(small(metrics="balanced")).name != resolve(small()).name


def test_a_metric_of_another_task_is_refused(balanced):
    with pytest.raises(UserError, match="balanced is for classification, and the task of"):
        resolve({"dataset": "movielens-1m", "metrics": "balanced"})


@pytest.mark.parametrize("make_spec", [small, personal])
def test_a_metric_without_a_value_gets_a_warning(make_spec):
    class Never(Metric):
        name = "never"

        def value(self, predictions):
            return math.nan

    result = fedcore.run(make_spec(metrics="never"))
    assert "never" not in result.metrics
    assert "The metric never has no finite value on these samples." in result.provenance["warnings"]


def test_a_plugins_task_gives_the_loss_that_is_trained_and_reported():
    class Distance(Regression):
        name = "distance"

        def losses(self, outputs, labels):
            return (outputs[:, 0] - labels).abs()

    class Skewed(OwnData):
        name, task_name = "skewed", "distance"

        def load(self):
            return Examples(np.zeros((400, 1)), np.array([0, 0, 0, 1] * 100))

    train = {"rounds": 30, "steps": 20, "lr": 0.01, "momentum": 0}
    spec = small(dataset="skewed", model="linear", partition="iid", train=train)
    # The median, 0, is off by the share of ones. The mean, 0.25, would be off by about 0.37.
    ones = start(spec).server.federation.test.labels.mean()
    scores = fedcore.run(spec).metrics
    assert scores["loss"] == pytest.approx(ones, abs=0.01) == scores["mae"]
    assert "accuracy" not in scores
