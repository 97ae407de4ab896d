"""Attackers who replace their updates. mu and sigma are the benign mean and deviation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fedcore.lazy import torch
from fedcore.options import NonNegative
from fedcore.randomness import normal_like
from fedcore.trust.attack import Attack, Sight
from fedcore.trust.geometry import distances_to, squared_distances

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class RandomNoise(Attack):
    """Each coordinate is drawn from N(0, std^2), afresh for each attacker and round."""

    name, title = "random-noise", "Random noise"

    std: NonNegative = 0.1

    def tamper(self, sight: Sight) -> Tensor:
        return self.std * normal_like(sight.own, sight.key)


@dataclass(frozen=True)
class Camouflaged(Attack):
    """mu - gamma * direction, with the largest gamma that passes for a benign update."""

    direction: Literal["std", "sign", "unit"] = "std"

    def passes(self, pairwise: Tensor) -> Callable[[Tensor], Tensor]:
        """The test on an update's squared distances to the benign ones, given theirs."""
        raise NotImplementedError

    def tamper(self, sight: Sight) -> Tensor:
        mean = sight.mean()
        if self.direction == "std":
            direction = sight.std()
        elif self.direction == "sign":
            direction = mean.sign()
        else:
            direction = torch.nn.functional.normalize(mean, dim=0)
        passes = self.passes(squared_distances(sight.benign).cpu())
        # Each squared distance is a quadratic in gamma, so the search never touches the updates.
        constant = distances_to(sight.benign, mean).square().cpu()
        linear = -2 * ((mean - sight.benign) @ direction).double().cpu()
        quadratic = float(direction.double().square().sum())
        best, gamma, step = 0.0, 10.0, 5.0
        while step > 1e-5:
            if passes(constant + linear * gamma + quadratic * gamma**2):
                best, gamma = gamma, gamma + step
            else:
                gamma -= step
            step /= 2
        return mean - best * direction


@dataclass(frozen=True)
class MinSum(Camouflaged):
    """Its summed squared distance to the benign updates stays within a benign update's own.

    Shejwalkar and Houmansadr, NDSS 2021. Their text takes the largest sum, their code the smallest.
    """

    name, title = "min-sum", "Min-Sum"

    bound: Literal["smallest", "largest"] = "smallest"

    def passes(self, pairwise: Tensor) -> Callable[[Tensor], Tensor]:
        sums = pairwise.sum(1)
        limit = sums.min() if self.bound == "smallest" else sums.max()
        return lambda distances: distances.sum() <= limit
