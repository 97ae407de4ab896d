"""Rules that weight whole updates."""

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
    """sum_k p_k * update_k. No defence."""

    name, title = "mean", "Mean"
    streams = weighs = True

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return Verdict.weighted(updates, context.weights)


@dataclass(frozen=True)
class Rfa(Aggregator):
    """The geometric median, by smoothed Weiszfeld steps from the mean (Pillutla et al., 2022)."""

    name, title = "rfa", "RFA"
    weighs = True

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
    """Lowers the weight of clients whose summed updates point alike (Fung et al., RAID 2020)."""

    name, title = "foolsgold", "FoolsGold"

    epsilon: Positive = 1e-5

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        names = [f"foolsgold/{client}" for client in context.clients]
        rows = zip(names, updates, strict=True)
        histories = {name: update + context.memory.get(name, 0) for name, update in rows}
        verdict = Verdict.weighted(updates, self.credit(gram(list(histories.values()))))
        return replace(verdict, memory=histories)

    def credit(self, products: Tensor) -> Tensor:
        lengths = products.diagonal().sqrt()
        cosines = (products / lengths.outer(lengths)).nan_to_num_(0, 0, 0).fill_diagonal_(0)
        closest = cosines.amax(1) + self.epsilon
        pardoned = cosines * (closest[:, None] / closest).clamp(max=1)
        credit = (1 - pardoned.amax(1)).clamp(0, 1)
        if credit.max() < 1e-12:  # all alike, but for rounding
            return torch.zeros_like(credit)
        credit /= credit.max()
        credit[credit == 1] = 0.99
        return ((credit / (1 - credit) + self.epsilon).log() + 0.5).clamp(0, 1)
