"""Rules that keep some updates and discard the rest. Ties go to the lowest client id."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.errors import UserError
from fedcore.options import Count
from fedcore.trust.aggregator import Context, CountingAggregator, Verdict
from fedcore.trust.geometry import squared_distances

if TYPE_CHECKING:
    from torch import Tensor


def krum_scores(distances: Tensor, f: int) -> Tensor:
    """Each update's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(distances) - f - 2)
    return distances.sort(dim=1).values[:, 1 : neighbours + 1].sum(1)


def lowest(scores: Tensor, count: int) -> Tensor:
    """Weights of 1 for the `count` lowest scores and 0 for the others."""
    return scores.new_zeros(len(scores)).index_fill_(0, scores.argsort(stable=True)[:count], 1)


@dataclass(frozen=True)
class Krum(CountingAggregator):
    """The update with the lowest Krum score (Blanchard et al., NeurIPS 2017)."""

    name, title = "krum", "Krum"

    def kept(self) -> int:
        return 1

    def most_attackers(self, n: int) -> int:
        return n - 3

    def caveat(self, n: int, f: int) -> str | None:
        if n >= 2 * f + 3:
            return None
        return f"{self.title} is outside its guarantee (n ≥ 2f + 3) at n = {n}, f = {f}."

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        scores = krum_scores(squared_distances(updates), context.f)
        return Verdict.weighted(updates, lowest(scores, self.kept()))


@dataclass(frozen=True)
class MultiKrum(Krum):
    """The mean of the m updates with the lowest Krum scores (Blanchard et al., NeurIPS 2017)."""

    name, title = "multi-krum", "Multi-Krum"

    m: Count = 5

    def kept(self) -> int:
        return self.m

    def check_cohort(self, n: int, f: int) -> list[str]:
        caveats = super().check_cohort(n, f)
        if self.m > n:
            raise UserError(f"aggregator.m: cannot keep {self.m} of {n} updates; lower it")
        return caveats
