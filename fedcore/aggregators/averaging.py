"""Rules that return a weighted average of whole updates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.util.geometry import distances_to, gram
from fedcore.util.lazy import torch
from fedcore.util.options import Natural, Positive

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Mean(Aggregator):
    """Returns sum(p_k * update_k), which is no defence."""

    name, title = "mean", "Mean"
    streams = weighs = averages = True

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return Verdict.weighted(updates, context.weights)


@dataclass(frozen=True)
class Rfa(Aggregator):
    """Approximates the weighted geometric median (Pillutla et al., 2022).

    It starts from the mean. Each Weiszfeld iteration averages again, with the weights
    p_k / max(smoothing, distance of update k from the last average).
    """

    name, title = "rfa", "RFA"
    weighs = averages = True

    iterations: Natural = 3
    smoothing: Positive = 1e-5

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        verdict = Verdict.weighted(updates, context.weights)
        for _ in range(self.iterations):
            distances = distances_to(updates, verdict.delta).clamp(min=self.smoothing)
            verdict = Verdict.weighted(updates, context.weights / distances)
        return verdict


@dataclass(frozen=True)
class FoolsGold(Aggregator):
    """Lowers the weight of clients that keep sending similar updates (Fung et al., RAID 2020).

    A client's history is the sum of its updates. With a = 1 - its largest cosine with another
    history, scaled so that the largest a is 1, its weight is logit(a) + 0.5, clamped to [0, 1].
    """

    name, title = "foolsgold", "FoolsGold"
    averages = screens = tracks_clients = True

    epsilon: Positive = 1e-5

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        names = [f"foolsgold/{client}" for client in context.clients]
        rows = zip(names, updates, strict=True)
        histories = {name: update + context.memory.get(name, 0) for name, update in rows}
        verdict = Verdict.weighted(updates, self.credit(gram(list(histories.values()))))
        return replace(verdict, memory=histories)

    def credit(self, products: Tensor) -> Tensor:
        """Return each client's weight, given the (n, n) inner products of the histories."""
        lengths = products.diagonal().sqrt()
        cosines = (products / lengths.outer(lengths)).nan_to_num_(0, 0, 0).fill_diagonal_(0)
        closest = cosines.amax(1) + self.epsilon
        # Pardoning: a client that only resembles a group of colluders is suspected less than they.
        pardoned = cosines * (closest[:, None] / closest).clamp(max=1)
        credit = (1 - pardoned.amax(1)).clamp(0, 1)
        if credit.max() < 1e-12:  # all histories point the same way, up to rounding
            return torch.zeros_like(credit)
        credit /= credit.max()
        credit[credit == 1] = 0.99
        return ((credit / (1 - credit) + self.epsilon).log() + 0.5).clamp(0, 1)
