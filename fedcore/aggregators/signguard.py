"""SignGuard, which screens updates by their norms and by their shares of each sign."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fedcore.aggregators.clipping import clipped_average
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.geometry import norms
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive, PositiveShare, share_of
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor

_ROUNDING = 1e-7  # scikit-learn can put equal points this far apart


@dataclass(frozen=True)
class SignGuard(Aggregator):
    """Averages the updates that pass two filters, clipped to the median norm M.

    Their norm must lie between `lower` * M and `upper` * M. And their shares of positive, zero and
    negative entries, in a random `fraction` of the weights, must lie in the largest cluster
    (Xu et al., ICDCS 2022).
    """

    name, title = "signguard", "SignGuard"
    screens = True

    lower: NonNegative = 0.1
    upper: Positive = 3.0
    fraction: PositiveShare = 0.1

    def check_cohort(self, n: int, f: int) -> list[str]:
        if self.lower >= self.upper:
            raise UserError(
                "aggregator.lower: the lower bound must be below `aggregator.upper`; lower it"
            )
        return []

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        lengths, size = norms(updates).cpu(), updates.shape[1]
        median = float(lengths.quantile(0.5))
        is_usual = (self.lower * median < lengths) & (lengths < self.upper * median)
        width = max(1, share_of(self.fraction, size))
        start = int(stream(*context.key).integers(size - width + 1))
        signs = updates[:, start : start + width].sign()
        counts = torch.stack([(signs == sign).sum(1) for sign in (1, 0, -1)], dim=1)
        shares = counts.cpu().numpy() / width
        is_typical = torch.from_numpy(_largest_cluster(shares / (shares.max(0) + 1e-8)))
        return clipped_average(updates, is_usual & is_typical, median)


def _largest_cluster(points: Array) -> Array:
    from sklearn.cluster import MeanShift, estimate_bandwidth

    if (bandwidth := estimate_bandwidth(points, quantile=0.5)) > _ROUNDING:
        clustering = MeanShift(bandwidth=bandwidth, bin_seeding=True, cluster_all=False)
        with warnings.catch_warnings(action="ignore"):  # it says when it seeds with every point
            groups = clustering.fit_predict(points)
    else:
        _, groups = np.unique(points, axis=0, return_inverse=True)
    return groups == np.bincount(groups[groups >= 0], minlength=1).argmax()
