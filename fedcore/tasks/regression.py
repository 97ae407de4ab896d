"""Regression: each sample has one number, such as a rating or a measurement."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.losses import squared_errors
from fedcore.core.task import Metric, Predictions, Task
from fedcore.util.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.dataset import Dataset


@dataclass(frozen=True)
class Regression(Task):
    """The one output is the predicted value, and the loss is its squared error."""

    name, title = "regression", "Regression"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return squared_errors(outputs, labels)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def on(self, dataset: Dataset) -> Task:
        return ScaledRegression(*dataset.target_scale) if dataset.target_scale else self

    def fitting_metrics(self, dataset: Dataset) -> tuple[str, ...]:
        return ("rmse", "mae", "r2")


@dataclass(frozen=True)
class ScaledRegression(Regression):
    """The network learns standardised targets, and predictions are in the target's own units."""

    mean: float
    deviation: float

    def predictions(
        self, outputs: Tensor, labels: Array, for_loss: Tensor | None = None
    ) -> Predictions:
        *scaled, losses = super().predictions(outputs, labels, for_loss)
        given, predicted, targets = (self.mean + self.deviation * x.astype(float) for x in scaled)
        return Predictions(given, predicted, targets, self.deviation**2 * losses.astype(float))


@dataclass(frozen=True)
class OfRegression(Metric):
    tasks, pools, digits = ("regression",), True, 3


@dataclass(frozen=True)
class Rmse(OfRegression):
    name, title, better = "rmse", "RMSE", "lower"
    meaning = "the root of the mean squared error, in the target's units"

    def value(self, predictions: Predictions) -> float:
        return float(np.sqrt(np.square(_errors(predictions)).mean()))


@dataclass(frozen=True)
class Mae(OfRegression):
    name, title, better = "mae", "MAE", "lower"
    meaning = "the mean absolute error, in the target's units"

    def value(self, predictions: Predictions) -> float:
        return float(np.abs(_errors(predictions)).mean())


@dataclass(frozen=True)
class R2(OfRegression):
    name, title = "r2", "R²"
    meaning = "the share of the target's variance that is explained"
    undefined = "the test samples all have the same target"

    def value(self, predictions: Predictions) -> float:
        labels = predictions.labels.astype(float)
        if labels.min() == labels.max():
            return np.nan
        return float(1 - np.square(_errors(predictions)).mean() / labels.var())


def _errors(predictions: Predictions) -> Array:
    return predictions.predicted.astype(float) - predictions.labels
