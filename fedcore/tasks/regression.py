"""Regression: each sample has one number, such as a rating."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.losses import squared_errors
from fedcore.core.task import Task

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Regression(Task):
    """The one output is the predicted value, and the loss is its squared error."""

    name, title = "regression", "Regression"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return squared_errors(outputs, labels)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]
