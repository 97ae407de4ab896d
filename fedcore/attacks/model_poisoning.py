"""Attackers who replace their updates. mu and sigma are the benign mean and deviation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

from fedcore.core.attack import Attack, Sight, untrained
from fedcore.util.geometry import distances_to, products_with, squared_distances
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Real, share_of
from fedcore.util.randomness import normal_like

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.spec import Spec


@dataclass(frozen=True)
class RandomNoise(Attack):
    """Each coordinate is drawn from N(0, std^2), afresh for each attacker and round."""

    name, title = "random-noise", "Random noise"

    std: NonNegative = 0.1

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return self.std * normal_like(sight.own, sight.key)


@dataclass(frozen=True)
class SendNan(Attack):
    """A broken client: every coordinate is NaN."""

    name, title = "nan", "NaN"

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return torch.full_like(sight.own[0], torch.nan)


@dataclass(frozen=True)
class SignFlipping(Attack):
    """Each attacker's own update, times -scale (Li et al., AAAI 2019)."""

    name, title = "sign-flipping", "Sign flipping"

    scale: NonNegative = 1.0

    def tamper(self, sight: Sight) -> Tensor:
        return -self.scale * sight.own


@dataclass(frozen=True)
class Ipm(Attack):
    """-epsilon * mu: inner-product manipulation (Xie et al., UAI 2019)."""

    name, title = "ipm", "IPM"

    epsilon: NonNegative = 2.0

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return -self.epsilon * sight.mean()


@dataclass(frozen=True)
class Lie(Attack):
    """mu + z * sigma: "a little is enough" (Baruch et al., NeurIPS 2019)."""

    name, title = "lie", "LIE"

    z: Real | None = None  # by the paper's formula unless given

    def deviations(self, n: int, f: int) -> float:
        if self.z is not None:
            return self.z
        supporters = max(1, n // 2 + 1 - f)  # honest clients needed for a majority
        return NormalDist().inv_cdf(1 - supporters / (n - f)) if supporters < n - f else 0.0

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return sight.mean() + self.deviations(sight.cohort, len(sight.own)) * sight.std()

    def check(self, spec: Spec) -> list[str]:
        n, f = spec.cohort_size, share_of(self.ratio, spec.cohort_size)
        note = f"LIE's z is 0 at n = {n}, f = {f}, so the attackers send the honest mean."
        return super().check(spec) + [note] * (self.deviations(n, f) == 0)


@dataclass(frozen=True)
class Camouflaged(Attack):
    """mu - gamma * direction, with the largest gamma that passes for a benign update."""

    # The authors subtract sigma from gradients, which adds it to updates: that is `plus-std`.
    direction: Literal["std", "plus-std", "sign", "unit"] = "std"

    def passes(self, pairwise: Tensor) -> Callable[[Tensor], Tensor]:
        """The test on an update's squared distances to the benign ones, given theirs."""
        raise NotImplementedError

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        mean = sight.mean()
        if self.direction == "std":
            direction = sight.std()
        elif self.direction == "plus-std":
            direction = -sight.std()
        elif self.direction == "sign":
            direction = mean.sign()
        else:
            direction = torch.nn.functional.normalize(mean, dim=0)
        passes = self.passes(squared_distances(sight.benign).cpu())
        # Each squared distance is a quadratic in gamma, so the search never touches the updates.
        constant = distances_to(sight.benign, mean).square().cpu()
        linear = (
            2
            * (products_with(sight.benign, direction) - products_with(mean[None], direction)).cpu()
        )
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


@dataclass(frozen=True)
class MinMax(Camouflaged):
    """No benign update is farther from it than the two farthest are from each other.

    Shejwalkar and Houmansadr, NDSS 2021.
    """

    name, title = "min-max", "Min-Max"

    def passes(self, pairwise: Tensor) -> Callable[[Tensor], Tensor]:
        limit = pairwise.max()
        return lambda distances: distances.max() <= limit
