"""Classification: each sample belongs to one class."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.losses import cross_entropies
from fedcore.core.task import Metric, Predictions, Task
from fedcore.tasks.scores import FOR_CLASSES, FOR_TWO_CLASSES, softmax
from fedcore.util.arrays import Array, group_means, group_numbers

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.dataset import Dataset

_MOST_RANKED = 100  # classes; with more, sorting the samples by each would slow every round


@dataclass(frozen=True)
class Classification(Task):
    """The outputs are logits, and the loss is their cross-entropy."""

    name, title = "classification", "Classification"
    metrics = ("accuracy", "loss")

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return cross_entropies(outputs, labels)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1)

    def probabilities(self, outputs: Array) -> Array:
        return softmax(outputs)

    def fitting_metrics(self, dataset: Dataset) -> tuple[str, ...]:
        if dataset.classes > _MOST_RANKED:
            return ("macro-f1", "balanced-accuracy", "calibration-error")
        return FOR_TWO_CLASSES if dataset.classes == 2 else FOR_CLASSES


@dataclass(frozen=True)
class Accuracy(Metric):
    name, title, unit = "accuracy", "Accuracy", "percent"
    tasks = ("classification",)

    def by_group(self, predictions: Predictions, sizes: Array) -> Array:
        return group_means(100 * (predictions.predicted == predictions.labels), sizes)


@dataclass(frozen=True)
class MacroF1(Metric):
    """The mean F1 score over the classes that a group holds or is predicted to hold."""

    name, title, unit = "macro-f1", "Macro F1", "percent"
    tasks = ("classification", "multi-label")

    def by_group(self, predictions: Predictions, sizes: Array) -> Array:
        predicted, labels = predictions.predicted, predictions.labels
        if labels.ndim > 1:  # every label counts, and one that nobody mentions scores 0
            starts = np.cumsum(sizes) - sizes
            both = np.add.reduceat(predicted * labels, starts, dtype=float)
            either = np.add.reduceat(predicted + labels, starts, dtype=float)
            return 100 * (2 * both / either.clip(min=1)).mean(1)
        classes = max(predicted.max(), labels.max()) + 1
        offsets = group_numbers(sizes) * classes

        def count_by_class(named: Array, weights: Array | None = None) -> Array:
            return np.bincount(offsets + named, weights, len(sizes) * classes).reshape(-1, classes)

        hits = count_by_class(labels, predicted == labels)
        mentions = count_by_class(labels) + count_by_class(predicted)
        return 100 * ((2 * hits / mentions.clip(min=1)).sum(1) / (mentions > 0).sum(1))
