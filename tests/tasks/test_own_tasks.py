"""Regression, several labels, and the metrics of a clinical report, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression

import fedcore
from fedcore import UserError
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.part import Part
from fedcore.core.task import Metric, Task
from fedcore.data.store import Store
from fedcore.runs.partition_table import partition_table
from fedcore.runs.resolve import resolve


def predictions(task, outputs, labels):
    return Task.parse(task).predictions(torch.tensor(outputs, dtype=torch.float32), labels)


def value(name, found):
    return Metric.parse(name).value(found)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_metrics_of_classes(classes):
    draws = np.random.default_rng(classes)
    labels = draws.integers(classes, size=200)
    logits = np.round(draws.normal(size=(200, classes)) + np.eye(classes)[labels])  # with ties
    found = predictions("classification", logits, labels)
    chances = Task.parse("classification").probabilities(found.outputs)
    np.testing.assert_allclose(chances, torch.tensor(logits).softmax(1))
    truth, scores = (labels, chances[:, 1]) if classes == 2 else (np.eye(classes)[labels], chances)
    average = "binary" if classes == 2 else "macro"
    negatives = metrics.multilabel_confusion_matrix(labels, found.predicted)[:, 0]
    cleared = negatives[:, 0] / negatives.sum(1)
    expected = {
        "auroc": metrics.roc_auc_score(truth, scores),
        "auprc": metrics.average_precision_score(truth, scores),
        "macro-f1": 100 * metrics.f1_score(labels, found.predicted, average="macro"),
        "balanced-accuracy": 100 * metrics.balanced_accuracy_score(labels, found.predicted),
        "sensitivity": 100 * metrics.recall_score(labels, found.predicted, average=average),
        "specificity": 100 * (cleared[1] if classes == 2 else cleared.mean()),
    }
    assert {name: value(name, found) for name in expected} == pytest.approx(expected)

    event, chance = (
        (labels, scores) if classes == 2 else (found.predicted == labels, chances.max(1))
    )
    frequencies, means = calibration_curve(event, chance, n_bins=10)
    counts = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], chance))
    gap = np.average(np.abs(frequencies - means), weights=counts[counts > 0])
    assert value("calibration-error", found) == pytest.approx(gap)


def test_the_metrics_of_several_labels_and_of_regression():
    draws = np.random.default_rng(0)
    labels = (draws.random((99, 3)) < 0.3).astype(np.float32)
    found = predictions("multi-label", draws.normal(size=(99, 3)) + labels, labels)
    chances = 1 / (1 + np.exp(-found.outputs.astype(float)))
    expected = {
        "auroc": metrics.roc_auc_score(labels, chances),
        "auprc": metrics.average_precision_score(labels, chances),
        "macro-f1": 100 * metrics.f1_score(labels, chances > 0.5, average="macro"),
        "sensitivity": 100 * metrics.recall_score(labels, chances > 0.5, average="macro"),
        "specificity": 100 * metrics.recall_score(1 - labels, chances < 0.5, average="macro"),
        "loss": metrics.log_loss(labels.ravel(), chances.ravel()),
    }
    assert {name: value(name, found) for name in expected} == pytest.approx(expected)

    targets = draws.normal(size=50).astype(np.float32)
    found = predictions("regression", (targets + draws.normal(size=50))[:, None], targets)
    theirs = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    ours = [value(name, found) for name in ("rmse", "mae", "r2")]
    assert ours == pytest.approx([each(targets, found.predicted) for each in theirs], rel=1e-5)


def test_one_class_has_no_auroc():
    found = predictions("classification", [[0, 1], [1, 0]], np.array([1, 1]))
    assert np.isnan([value("auroc", found), value("specificity", found)]).all()
    assert value("sensitivity", found) == 50


def test_linear_regression_over_sites_comes_close_to_least_squares():
    frame = load_diabetes(as_frame=True, scaled=False).frame
    frame["site"] = np.arange(len(frame)) % 4
    train, test = frame[:340], frame[340:]
    dataset = {
        "data": train,
        "test": test,
        "label": "target",
        "client": "site",
        "task": "regression",
    }
    result = fedcore.run({"dataset": dataset, "model": "linear", "train": {"rounds": 30}})
    inputs = list(frame)[:10]
    exact = LinearRegression().fit(train[inputs], train["target"]).predict(test[inputs])
    rmse = metrics.root_mean_squared_error(test["target"], exact)
    assert result.metrics["rmse"] == pytest.approx(rmse, rel=0.03) and rmse > 50
    assert result.history[-1]["loss"] == pytest.approx(result.history[-1]["rmse"] ** 2, rel=1e-4)
    assert len(result.per_client["r2"]) == 4


def patients(count=240):
    draws = np.random.default_rng(0)
    frame = pd.DataFrame(draws.normal(size=(count, 3)), columns=["a", "b", "c"])
    frame["site"] = np.take(["west", "east", "north", "south"], np.arange(count) % 4)
    frame["days"] = 1000 + 30 * frame["a"] + draws.normal(size=count)
    frame["fever"] = np.where(frame["b"] + draws.normal(size=count) / 2 > 0, "yes", "no")
    frame["cough"] = (frame["c"] > 0.5).astype(int)
    return frame


TASKS = {
    "classification": {"label": "fever", "ignore": ["days", "cough"]},
    "regression": {"label": "days", "ignore": ["fever", "cough"]},
    "multi-label": {"label": ["fever", "cough"], "ignore": "days"},
}


def on_patients(task, **changes):
    dataset = {"data": patients(), "client": "site", "task": task} | TASKS[task]
    train = {"rounds": 6, "epochs": 1, "lr": 0.1, "batch_size": 16, "sample_rate": 1}
    given = {"dataset": dataset, "model": {"name": "mlp", "hidden": [8]}} | changes
    return given | {"train": train | changes.get("train", {})}


EVERYONE = {"unseen": 0, "eval_every": 1}


@pytest.mark.parametrize("method", ["fedavg", "isolated", "fedavg-ft", "fedem", "global-train"])
@pytest.mark.parametrize("task", TASKS)
def test_predicting_the_test_rows_gives_back_the_reported_metrics(tmp_path, task, method):
    given = on_patients(task, protocol="pfl", method=method, keep_personal=True)
    given["train"] |= EVERYONE | {"lr": 0.7}  # so high that the best round is not always the last
    result = fedcore.run(given, tmp_path)
    rows = partition_table(resolve(result.spec), Store.open()).query("split == 'test'")
    test = patients().iloc[rows["sample"]]
    found = fedcore.predict(tmp_path, test.drop(columns=["days", "fever", "cough"]))

    def theirs(own):
        if task == "regression":
            return metrics.root_mean_squared_error(own["days"], found["predicted"][own.index])
        if task == "classification":
            return metrics.roc_auc_score(own["fever"], found["probability yes"][own.index])
        truth = np.c_[own["fever"] == "yes", own["cough"]]
        return metrics.roc_auc_score(
            truth, found.loc[own.index, ["probability fever", "probability cough"]]
        )

    name = "rmse" if task == "regression" else "auroc"
    assert result.metrics[name] == pytest.approx(theirs(test), rel=1e-4)
    by_site = [theirs(test[test["site"] == site]) for site in result.client_names]
    assert result.per_client[name] == pytest.approx(by_site, rel=1e-4)


@pytest.mark.parametrize(("metric", "best"), [("auroc", max), ("calibration-error", min)])
def test_the_chosen_metric_picks_the_round_and_stops(metric, best):
    train = EVERYONE | {"stop_on": metric.upper(), "rounds": 40, "patience": 3, "lr": 0.5}
    result = fedcore.run(on_patients("classification", protocol="pfl", train=train))
    values = [row[f"validation-{metric}"] for row in result.history]
    assert result.metrics["best-round"] == values.index(best(values)) + 1
    assert result.metrics["stopped-early"] and len(values) < 40
    with pytest.raises(UserError, match="needs `protocol: pfl`"):
        fedcore.run(on_patients("classification", train={"stop_on": metric}))


def test_the_chosen_metric_tunes(tmp_path):
    pytest.importorskip("optuna")
    space = {"train.lr": [1e-4, 0.1]}
    given = on_patients("regression", protocol="pfl", tune={"space": space})
    given["train"] = EVERYONE | {"rounds": 4, "stop_on": "r2"}
    result = fedcore.run(given, tmp_path)
    scores = pd.read_json(tmp_path / "search/search.json", typ="series")["trials"]
    assert result.spec["train"]["lr"] == 0.1 and 0 < max(each["score"] for each in scores) < 1


@pytest.mark.parametrize("task", ["regression", "multi-label"])
def test_images_in_arrays_and_in_a_table_of_file_names_learn_the_task(tmp_path, task):
    greys = np.random.default_rng(0).integers(256, size=60, dtype=np.uint8)
    targets = pd.DataFrame(
        {"a": greys / 10} if task == "regression" else {"a": greys > 99, "b": greys > 150}
    )
    for k, grey in enumerate(greys):
        Image.new("L", (8, 8), int(grey)).save(tmp_path / f"{k}.png")
    table = {"data": targets.assign(file=[f"{k}.png" for k in range(60)]), "label": list(targets)}
    table |= {"image": "file", "images": tmp_path, "size": 8}
    arrays = {"x": np.ones((60, 8, 8), np.uint8) * greys[:, None, None], "y": targets.to_numpy()}
    given = {"model": "linear", "partition": {"clients": 2}, "train": {"rounds": 15, "lr": 0.002}}
    for dataset in (table, arrays):
        result = fedcore.run(given | {"dataset": dataset | {"task": task}})
        assert result.metrics["r2" if task == "regression" else "auroc"] > 0.95


COMPONENTS = [
    (base.kind, name) for base in (Part, Aggregator, Attack) for name in base.registered()
] + [("privacy", "dp-sgd"), ("privacy", "nbafl"), ("compression", "top-k")]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "multi-label"])
def test_every_component_runs_the_task_or_says_why_not(task):
    ran = 0
    for kind, name in COMPONENTS:
        given = on_patients(
            task, protocol="pfl", partition={"name": "dirichlet", "clients": 10, "min_size": 4}
        )
        try:
            result = fedcore.run(
                given | {kind: name, "train": {"rounds": 2, "sample_rate": 1, "unseen": 0}}
            )
        except UserError as error:
            assert "; " in str(error), name
        else:
            assert result.status == "diverged" or "weighted-loss" in result.metrics, name
            ran += 1
    assert ran > 50
