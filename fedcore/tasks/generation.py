"""Generation: the model writes a trace and an answer for each question."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.task import Metric, Predictions, Task
from fedcore.util.arrays import Array, group_means

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Generation(Task):
    """The loss is the cross-entropy of the traces' tokens, and each token counts the same.

    A metric's `Predictions` hold texts: the `outputs` that the model wrote, the answers
    `predicted` in them, and the right answers as `labels`.
    """

    name, title = "generation", "Generation"
    metrics = ("answer-accuracy", "loss")

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        sums, lengths = outputs.unbind(1)
        return sums / lengths.mean()


@dataclass(frozen=True)
class AnswerAccuracy(Metric):
    name, title, unit = "answer-accuracy", "Accuracy", "percent"
    meaning = "right answers after the last round, decoded greedily"
    tasks = ("generation",)

    def by_group(self, predictions: Predictions, sizes: Array) -> Array:
        return group_means(100 * (predictions.predicted == predictions.labels), sizes)
