"""Multi-label classification: each sample has any number of labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.task import Task
from fedcore.tasks.scores import FOR_TWO_CLASSES
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.dataset import Dataset


@dataclass(frozen=True)
class MultiLabel(Task):
    """Each output is the logit of one label, and the loss is their mean binary cross-entropy."""

    name, title = "multi-label", "Multi-label"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        entropy = torch.nn.functional.binary_cross_entropy_with_logits
        return entropy(outputs, labels, reduction="none").mean(1)

    def predict(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).to(outputs)

    def probabilities(self, outputs: Array) -> Array:
        return torch.from_numpy(outputs).double().sigmoid().numpy()

    def fitting_metrics(self, dataset: Dataset) -> tuple[str, ...]:
        return FOR_TWO_CLASSES
