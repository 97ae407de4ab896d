"""Rules that clip the norm of the updates or of the model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.aggregators.averaging import Mean
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.core.state import Server
from fedcore.util.geometry import clipping_factors, distances_to, norms
from fedcore.util.lazy import torch
from fedcore.util.options import Bound, Count, Natural, NonNegative, Positive
from fedcore.util.randomness import Key, normal_like

if TYPE_CHECKING:
    from torch import Tensor


def clipped_average(updates: Tensor, weights: Tensor, bound: float) -> Verdict:
    """Return the weighted average of the updates, each clipped to this norm. All may weigh 0."""
    weights = weights.to(updates.device, torch.float64)
    pulls = (weights / weights.sum()).nan_to_num(0) * clipping_factors(norms(updates), bound)
    shares = (pulls / pulls.sum()).nan_to_num(0)
    return Verdict(pulls.to(updates) @ updates, shares, selected=weights > 0)


@dataclass(frozen=True)
class NormClipping(Aggregator):
    """Clips each update to the norm `bound`, and averages (Sun et al., 2019)."""

    name, title = "norm-clipping", "Norm clipping"
    weighs = True

    bound: Positive = 3.0

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return clipped_average(updates, context.weights, self.bound)


@dataclass(frozen=True)
class WeakDp(NormClipping):
    """Norm clipping, and then N(0, sigma^2) on each weight. It claims no ε (Sun et al., 2019)."""

    name, title = "weak-dp", "Weak DP"

    sigma: NonNegative = 0.025

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        verdict = super().combine(updates, context)
        verdict.delta.add_(normal_like(verdict.delta, context.key), alpha=self.sigma)
        return verdict


@dataclass(frozen=True)
class CentredClipping(Aggregator):
    """Clips the updates around the last round's aggregate v (Karimireddy et al., ICML 2021).

    Each iteration adds to v the mean of update_k - v, each clipped to the norm tau.
    """

    name, title = "centred-clipping", "Centred clipping"
    aliases = ("centered-clipping",)

    tau: Positive = 10.0
    iterations: Count = 1

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        centre = context.memory.get(self.name, torch.zeros_like(updates[0]))
        for _ in range(self.iterations):
            pulls = clipping_factors(distances_to(updates, centre), self.tau) / len(updates)
            centre = (pulls.to(updates) @ updates).add_(centre, alpha=1 - float(pulls.sum()))
        return Verdict(centre, pulls / pulls.sum(), memory={self.name: centre})


@dataclass(frozen=True)
class Crfl(Mean):
    """Averages, then clips the global model and adds noise to it (Xie et al., ICML 2021).

    The model is clipped to the norm rho. Except in the last round, each weight then gets noise from
    N(0, sigma^2). Predictions are the majority vote of `votes` copies with such noise.
    """

    name, title = "crfl", "CRFL"
    plans_by_rounds = True
    averages = False  # it clips the model and adds noise afterwards

    rho: Bound = 15.0
    sigma: NonNegative = 0.01
    votes: Natural = 100
    ramp: tuple[Positive, NonNegative] | None = None  # rho at first, and its growth a round

    def settle(self, weights: Tensor, round: int, rounds: int, key: Key) -> Tensor:
        bound = self.rho
        if self.ramp:
            start, growth = self.ramp
            bound = min(bound or math.inf, start + growth * round)
        if bound:
            weights = weights * clipping_factors(norms(weights[None]), bound).to(weights)
        return weights if round + 1 == rounds else weights + self.sigma * normal_like(weights, key)

    def voters(self, server: Server) -> Iterator[Tensor]:
        for vote in range(self.votes if self.sigma else 0):
            noise = normal_like(server.weights, server.key("vote", vote))
            yield server.weights + self.sigma * noise
