"""Rules that treat each coordinate on its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.aggregator import Aggregator, Context, CountingAggregator, Verdict
from fedcore.util.errors import UserError
from fedcore.util.geometry import column_blocks
from fedcore.util.lazy import torch
from fedcore.util.options import Natural, Positive

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class TrimmedMean(CountingAggregator):
    """Averages each coordinate without its f largest and f smallest values.

    See Yin et al., ICML 2018.
    """

    name, title = "trimmed-mean", "Trimmed mean"
    aliases = ("trim-median",)

    def most_attackers(self, n: int) -> int:
        return (n - 1) // 2

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return _trimmed_mean(updates, self.tolerated(updates, context))


@dataclass(frozen=True)
class Median(Aggregator):
    """Takes each coordinate's middle value, or the mean of the middle two.

    See Yin et al., ICML 2018.
    """

    name, title = "median", "Median"

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return _trimmed_mean(updates, (len(updates) - 1) // 2)


@dataclass(frozen=True)
class Rlr(Aggregator):
    """Robust learning rate: reverses the coordinates on which the clients disagree.

    The result is server_lr times the weighted mean, negated in each coordinate where
    |sum of the updates' signs| < threshold (Ozdayi et al., AAAI 2021).
    """

    name, title = "rlr", "RLR"
    weighs = True

    threshold: Natural = 4
    server_lr: Positive = 1.0

    def check_cohort(self, n: int, f: int) -> list[str]:
        if self.threshold > n:
            raise UserError(
                f"aggregator.threshold: {self.threshold} is more than the {n} clients of a round, "
                "so every step would be reversed; lower it"
            )
        return []

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        mean = Verdict.weighted(updates, context.weights)
        agreement = torch.cat([block.sign().sum(0).abs_() for block in column_blocks(updates)])
        agreed = agreement >= min(self.threshold, len(updates))  # updates may have been dropped
        return Verdict(self.server_lr * mean.delta.where(agreed, -mean.delta), mean.shares)


def sorted_columns(block: Tensor) -> Tensor:
    """Return a copy of the matrix with each column in ascending order."""
    if block.is_cuda:
        return block.sort(dim=0).values
    ordered = block.T.contiguous().clone()
    ordered.numpy().sort(axis=1)  # NumPy's vectorised sort is several times faster than torch's
    return ordered.T


def _trimmed_mean(updates: Tensor, trim: int) -> Verdict:
    """Average each column without `trim` values at either end.

    A client's share in the verdict is its share of the values that were kept.
    """
    pieces, shares = [], updates.new_zeros(len(updates), dtype=torch.float64)
    for block in column_blocks(updates):
        kept = sorted_columns(block)[trim : len(updates) - trim]
        pieces.append(kept.mean(0, dtype=torch.float64).to(updates))
        inside = ((block >= kept[0]) & (block <= kept[-1])).float()
        shares += (inside / inside.sum(0)).sum(1)  # tied clients split a coordinate equally
    return Verdict(torch.cat(pieces), shares / shares.sum(), rejects=False)
