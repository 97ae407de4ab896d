"""Rules that weight whole updates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.options import Natural, Positive
from fedcore.trust.aggregator import Aggregator, Context, Verdict
from fedcore.trust.geometry import distances_to

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Mean(Aggregator):
    """sum_k p_k * update_k. No defence."""

    name, title = "mean", "Mean"
    streams = True

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return Verdict.weighted(updates, context.weights)


@dataclass(frozen=True)
class Rfa(Aggregator):
    """The geometric median, by smoothed Weiszfeld steps from the mean (Pillutla et al., 2022)."""

    name, title = "rfa", "RFA"

    iterations: Natural = 3
    smoothing: Positive = 1e-5

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        verdict = Verdict.weighted(updates, context.weights)
        for _ in range(self.iterations):
            distances = distances_to(updates, verdict.delta).clamp(min=self.smoothing)
            verdict = Verdict.weighted(updates, context.weights / distances)
        return verdict
