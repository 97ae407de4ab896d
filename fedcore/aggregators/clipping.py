"""Rules that clip the norm of the updates or of the model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.aggregators.averaging import Mean
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.core.state import Server
from fedcore.util.geometry import distances_to, norms
from fedcore.util.lazy import torch
from fedcore.util.options import Bound, Count, Natural, NonNegative, Positive
from fedcore.util.randomness import Key, normal_like

if TYPE_CHECKING:
    from torch import Tensor


def clipping_factors(lengths: Tensor, bound: float) -> Tensor:
    """Return min(1, bound / length) for each length."""
    return bound / lengths.clamp(min=bound)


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
