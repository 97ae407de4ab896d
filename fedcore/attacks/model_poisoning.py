"""Attackers who replace their updates.

mu and sigma are the mean and the standard deviation of the honest updates, in each coordinate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

from fedcore.core.attack import Attack, Sight, untrained
from fedcore.core.spec import Spec
from fedcore.util.geometry import distances_to, products_with, squared_distances
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Real, share_of
from fedcore.util.randomness import normal_like

if TYPE_CHECKING:
    from torch import Tensor

# The authors subtract sigma from gradients, which adds it to updates: that is `plus-std`.
Direction = Literal["std", "plus-std", "sign", "unit"]


@dataclass(frozen=True)
class RandomNoise(Attack):
    """Sends noise from N(0, std^2), drawn afresh for each attacker and round."""

    name, title = "random-noise", "Random noise"

    std: NonNegative = 0.1

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return self.std * normal_like(sight.own, sight.key)


@dataclass(frozen=True)
class SendNan(Attack):
    """Sends NaN in every coordinate, as a broken client might."""

    name, title = "nan", "NaN"

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return torch.full_like(sight.own[0], torch.nan)


@dataclass(frozen=True)
class SignFlipping(Attack):
    """Sends -scale times the update that the attacker trained (Li et al., AAAI 2019)."""

    name, title = "sign-flipping", "Sign flipping"

    scale: NonNegative = 1.0

    def tamper(self, sight: Sight) -> Tensor:
        return -self.scale * sight.own


@dataclass(frozen=True)
class Ipm(Attack):
    """Inner-product manipulation: sends -epsilon * mu (Xie et al., UAI 2019)."""

    name, title = "ipm", "IPM"

    epsilon: NonNegative = 2.0

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return -self.epsilon * sight.mean()


@dataclass(frozen=True)
class Lie(Attack):
    """Sends mu + z * sigma, the attack "a little is enough" (Baruch et al., NeurIPS 2019).

    The attackers need s = n // 2 + 1 - f honest clients for a majority. Unless z is given, it is
    the standard normal quantile of 1 - s / (n - f).
    """

    name, title = "lie", "LIE"

    z: Real | None = None  # by the paper's formula unless given

    def z_for(self, n: int, f: int) -> float:
        if self.z is not None:
            return self.z
        supporters = max(1, n // 2 + 1 - f)  # honest clients needed for a majority
        return NormalDist().inv_cdf(1 - supporters / (n - f)) if supporters < n - f else 0.0

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        return sight.mean() + self.z_for(sight.cohort, len(sight.own)) * sight.std()

    def check(self, spec: Spec) -> list[str]:
        n, f = spec.cohort_size, share_of(self.ratio, spec.cohort_size)
        notes = super().check(spec)
        if self.z_for(n, f) == 0:
            note = f"LIE's z is 0 at n = {n}, f = {f}, so the attackers send the honest mean."
            notes.append(note)
        return notes


def direction_of(sight: Sight, name: Direction) -> Tensor:
    """Return the vector of which an attack subtracts a multiple from mu."""
    if name in ("std", "plus-std"):
        return sight.std() if name == "std" else -sight.std()
    mean = sight.mean()
    return mean.sign() if name == "sign" else torch.nn.functional.normalize(mean, dim=0)


def largest_gamma(is_allowed: Callable[[float], bool]) -> float:
    """Return the largest allowed value that a bisection between 0 and 20 finds."""
    best, gamma, step = 0.0, 10.0, 5.0
    while step > 1e-5:
        if is_allowed(gamma):
            best, gamma = gamma, gamma + step
        else:
            gamma -= step
        step /= 2
    return best


@dataclass(frozen=True)
class DistanceBounded(Attack):
    """Sends mu - gamma * direction, with the largest gamma that stays within a distance bound.

    A bisection finds gamma, between 0 and 20.
    """

    direction: Direction = "std"

    def within_bound(self, distances: Tensor, pairwise: Tensor) -> Tensor:
        """Return whether the crafted update is near enough to the honest ones.

        `distances` holds its squared distances to them, and `pairwise` those between them.
        """
        raise NotImplementedError

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        mean, direction = sight.mean(), direction_of(sight, self.direction)
        pairwise = squared_distances(sight.benign).cpu()
        # Each squared distance is a quadratic in gamma, so the search never touches the updates.
        constant = distances_to(sight.benign, mean).square().cpu()
        along = products_with(sight.benign, direction) - products_with(mean[None], direction)
        linear = 2 * along.cpu()
        quadratic = float(direction.double().square().sum())

        def is_near(gamma: float) -> bool:
            distances = constant + linear * gamma + quadratic * gamma**2
            return bool(self.within_bound(distances, pairwise))

        return mean - largest_gamma(is_near) * direction


@dataclass(frozen=True)
class MinSum(DistanceBounded):
    """Sends mu - gamma * direction, bounded by a sum (Shejwalkar and Houmansadr, NDSS 2021).

    The sum of its squared distances to the honest updates may not exceed the same sum for an honest
    update. The authors' text takes the largest such sum as the bound, and their code the smallest.
    """

    name, title = "min-sum", "Min-Sum"

    bound: Literal["smallest", "largest"] = "smallest"

    def within_bound(self, distances: Tensor, pairwise: Tensor) -> Tensor:
        sums = pairwise.sum(1)
        limit = sums.min() if self.bound == "smallest" else sums.max()
        return distances.sum() <= limit


@dataclass(frozen=True)
class MinMax(DistanceBounded):
    """Sends mu - gamma * direction, bounded by a maximum (Shejwalkar and Houmansadr, NDSS 2021).

    Its distance to any honest update may not exceed the largest distance between two of them.
    """

    name, title = "min-max", "Min-Max"

    def within_bound(self, distances: Tensor, pairwise: Tensor) -> Tensor:
        return distances.max() <= pairwise.max()
