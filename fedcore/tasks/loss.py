"""The metric that every task has: the mean of its own loss."""

from dataclasses import dataclass

import numpy as np

from fedcore.core.task import Metric, Predictions
from fedcore.util.arrays import Array, group_means


@dataclass(frozen=True)
class TestLoss(Metric):
    name, title, better, digits = "loss", "Loss", "lower", 3

    def by_group(self, predictions: Predictions, sizes: Array) -> Array:
        # NaN would read as a group without samples, and this one's model has diverged.
        return np.nan_to_num(group_means(predictions.losses, sizes), nan=np.inf, posinf=np.inf)
