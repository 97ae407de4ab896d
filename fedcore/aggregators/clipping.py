"""Rules that bound a norm."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.aggregators.averaging import Mean
from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.util.geometry import distances_to, norms
from fedcore.util.lazy import torch
from fedcore.util.options import Bound, Count, Natural, NonNegative, Positive
from fedcore.util.randomness import Key, normal_like

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.state import Server


def shrinkage(lengths: Tensor, bound: float) -> Tensor:
    """The factors that bring vectors of these lengths within the bound."""
    return bound / lengths.clamp(min=bound)


@dataclass(frozen=True)
class CentredClipping(Aggregator):
    """v + mean of (update - v) clipped to tau, from the last aggregate v.

    Karimireddy et al., ICML 2021.
    """

    name, title = "centred-clipping", "Centred clipping"
    aliases = ("centered-clipping",)

    tau: Positive = 10.0
    iterations: Count = 1

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        centre = context.memory.get(self.name, torch.zeros_like(updates[0]))
        for _ in range(self.iterations):
            pulls = shrinkage(distances_to(updates, centre), self.tau) / len(updates)
            centre = (pulls.to(updates) @ updates).add_(centre, alpha=1 - float(pulls.sum()))
        return Verdict(centre, pulls / pulls.sum(), memory={self.name: centre})


@dataclass(frozen=True)
class Crfl(Mean):
    """Clips the global model and adds noise; noisy copies vote (Xie et al., ICML 2021)."""

    name, title = "crfl", "CRFL"

    rho: Bound = 15.0
    sigma: NonNegative = 0.01
    votes: Natural = 100
    ramp: tuple[Positive, NonNegative] | None = None  # rho at first, and its growth a round

    def settle(self, weights: Tensor, round: int, rounds: int, key: Key) -> Tensor:
        bounds = [self.rho, self.ramp and self.ramp[0] + self.ramp[1] * round]
        if bound := min(filter(None, bounds), default=None):
            weights = weights * shrinkage(norms(weights[None]), bound).to(weights)
        return weights if round + 1 == rounds else weights + self.sigma * normal_like(weights, key)

    def voters(self, server: Server) -> Iterator[Tensor]:
        for vote in range(self.votes if self.sigma else 0):
            yield server.weights + self.sigma * normal_like(
                server.weights, server.key("vote", vote)
            )
