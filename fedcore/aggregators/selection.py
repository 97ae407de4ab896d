"""Rules that keep some updates and discard the rest. Ties go to the lowest client id."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.aggregators.coordinatewise import sorted_columns
from fedcore.core.aggregator import Context, CountingAggregator, Verdict
from fedcore.util.errors import UserError
from fedcore.util.geometry import column_blocks, krum_scores, squared_distances
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Positive, share_of
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor


def mask_of_lowest(scores: Tensor, count: int) -> Tensor:
    """Return 1 for each of the `count` lowest scores, and 0 for the others."""
    return scores.new_zeros(len(scores)).index_fill_(0, scores.argsort(stable=True)[:count], 1)


@dataclass(frozen=True)
class Krum(CountingAggregator):
    """Picks the update with the lowest Krum score (Blanchard et al., NeurIPS 2017).

    The score is the sum of the squared distances to the n - f - 2 nearest other updates.
    """

    name, title = "krum", "Krum"
    averages = selects_by_distance = screens = True

    def updates_kept(self) -> int:
        return 1

    def most_attackers(self, n: int) -> int:
        return n - 3

    def caveat(self, n: int, f: int) -> str | None:
        if n >= 2 * f + 3:
            return None
        return f"{self.title} is outside its guarantee (n ≥ 2f + 3) at n = {n}, f = {f}."

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        scores = krum_scores(squared_distances(updates), self.tolerated(updates, context))
        return Verdict.weighted(updates, mask_of_lowest(scores, self.updates_kept()))


@dataclass(frozen=True)
class MultiKrum(Krum):
    """Averages the m updates with the lowest Krum scores (Blanchard et al., NeurIPS 2017)."""

    name, title = "multi-krum", "Multi-Krum"

    m: Count = 5

    def updates_kept(self) -> int:
        return self.m

    def check_cohort(self, n: int, f: int) -> list[str]:
        caveats = super().check_cohort(n, f)
        if self.m > n:
            raise UserError(f"aggregator.m: cannot keep {self.m} of {n} updates; lower it")
        return caveats


@dataclass(frozen=True)
class Bulyan(CountingAggregator):
    """Selects updates with Krum, then trims each coordinate (El Mhamdi et al., ICML 2018).

    Krum picks n - 2f updates, one at a time. In each coordinate, the result is the mean of the
    n - 4f of their values that lie nearest to their median.
    """

    name, title = "bulyan", "Bulyan"
    selects_by_distance = screens = True

    def most_attackers(self, n: int) -> int:
        return (n - 3) // 4

    def check_cohort(self, n: int, f: int) -> list[str]:
        f = f if self.f is None else self.f
        most = self.most_attackers(n)
        if most < 0:
            return super().check_cohort(n, f)
        note = f"Bulyan needs n ≥ 4f + 3, so at n = {n} it assumes f = {most} where there are {f}."
        return [note] if f > most else []

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        f = self.tolerated(updates, context)
        chosen = sorted(repeated_krum(squared_distances(updates), f, len(updates) - 2 * f))
        count, pieces = len(chosen) - 2 * f, []
        shares = updates.new_zeros(len(updates), dtype=torch.float64)
        for block in column_blocks(updates):
            values = block[chosen].double()
            middle = sorted_columns(values)[(len(chosen) - 1) // 2 : len(chosen) // 2 + 1].mean(0)
            gaps = (values - middle).abs_()
            limit = sorted_columns(gaps)[count - 1]
            inside, tied = gaps < limit, gaps == limit
            # Ties at the limit fill the places that are left, in the clients' order.
            inside |= tied & (tied.cumsum(0) <= count - inside.sum(0))
            pieces.append(((values * inside).sum(0) / count).to(updates))
            shares[chosen] += inside.sum(1)
        selected = torch.tensor([row in chosen for row in range(len(updates))])
        return Verdict(torch.cat(pieces), shares / shares.sum(), selected=selected)


def repeated_krum(distances: Tensor, f: int, count: int) -> list[int]:
    """Return the indices of `count` Krum winners, each removed before the next is chosen.

    `distances` holds the (n, n) squared distances between the updates.
    """
    ordered, order = distances.cpu().clone().fill_diagonal_(torch.inf).sort(dim=1)
    left = torch.ones(len(distances), dtype=torch.bool)
    winners: list[int] = []
    for remaining in range(len(distances), len(distances) - count, -1):
        present = left[order]
        nearest = present & (present.cumsum(1) <= max(1, remaining - f - 2))
        candidates = left.nonzero()[:, 0]
        scores = ordered.where(nearest, 0).sum(1)
        winners.append(int(candidates[scores[candidates].argmin()]))
        left[winners[-1]] = False
    return winners


@dataclass(frozen=True)
class Dnc(CountingAggregator):
    """Divide and conquer: drops spectral outliers (Shejwalkar and Houmansadr, NDSS 2021).

    Each iteration samples some coordinates, centres them, and marks the c * f updates that lie
    farthest along the top singular vector. The updates that were never marked are averaged.
    """

    name, title = "dnc", "DnC"
    averages = screens = True

    coordinates: Count = 1000
    c: Positive = 1.0
    iterations: Count = 1

    def most_attackers(self, n: int) -> int:
        return max(f for f in range(n + 1) if share_of(self.c, f) < n)

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        n, d = updates.shape
        random = stream(*context.key)
        kept = updates.new_ones(n, dtype=torch.float64)
        for _ in range(self.iterations):
            columns = random.choice(d, min(d, self.coordinates), replace=False)
            sample = updates[:, torch.from_numpy(columns)].double()
            sample -= sample.mean(0)
            direction = torch.linalg.svd(sample, full_matrices=False).Vh[0]
            dropped = share_of(self.c, self.tolerated(updates, context))
            kept *= mask_of_lowest((sample * direction).sum(1).square(), n - dropped)
        return Verdict.weighted(updates, kept)
