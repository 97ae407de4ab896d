"""FLAME, which clusters the models, clips the updates, and adds noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fedcore.aggregators.clipping import clipped_average
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.util.arrays import Array
from fedcore.util.geometry import gram, norms, products_with
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative
from fedcore.util.randomness import normal_like

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Flame(Aggregator):
    """Averages the majority cluster of the models (Nguyen et al., USENIX Security 2022).

    With S the median norm of all updates, each is clipped to S, and the average gets noise from
    N(0, (noise * S)²).
    """

    name, title = "flame", "FLAME"
    screens = True

    noise: NonNegative = 0.001

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        products = gram(updates)
        if context.server:  # those of the models w + update, which are never made
            weights = context.server.weights.to(updates)
            along = products_with(updates, weights)
            products += along[:, None] + along + weights.double().square().sum()
        lengths = products.diagonal().sqrt()
        cosines = (products / lengths.outer(lengths)).nan_to_num(0, 0, 0)
        accepted = majority_cluster((1 - cosines).clamp(min=0).cpu().numpy())
        bound = float(norms(updates).quantile(0.5))
        verdict = clipped_average(updates, torch.from_numpy(accepted), bound)
        verdict.delta.add_(normal_like(verdict.delta, context.key), alpha=self.noise * bound)
        return verdict


def majority_cluster(distances: Array) -> Array:
    """Link the nearest pairs until a group holds more than half, and return who is in it.

    This is what HDBSCAN finds with the paper's settings.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    count = len(distances)
    if count == 1:
        return np.ones(1, bool)
    links = linkage(distances[np.triu_indices(count, 1)], "single")
    height = links[links[:, 3] > count // 2, 2].min()  # the columns are the distance and the size
    groups = fcluster(links, height, "distance")
    return groups == np.bincount(groups).argmax()
