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
    """The mean without the f largest and the f smallest values (Yin et al., ICML 2018)."""

    name, title = "trimmed-mean", "Trimmed mean"
    aliases = ("trim-median",)

    def most_attackers(self, n: int) -> int:
        return (n - 1) // 2

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return _trimmed(updates, self.tolerated(updates, context))


@dataclass(frozen=True)
class Median(Aggregator):
    """The middle value, or the mean of the middle two (Yin et al., ICML 2018)."""

    name, title = "median", "Median"

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        return _trimmed(updates, (len(updates) - 1) // 2)


@dataclass(frozen=True)
class Rlr(Aggregator):
    """The weighted mean, negated where |sum of signs| < threshold (Ozdayi et al., AAAI 2021)."""

    name, title = "rlr", "RLR"
    weighs = True

    threshold: Natural = 4
    server_lr: Positive = 1.0

    def check_cohort(self, n: int, f: int) -> list[str]:
        if self.threshold > n:
            raise UserError(
                f"aggregator.threshold: {n} clients a round cannot agree by {self.threshold}, so "
                "every step would be reversed; lower it"
            )
        return []

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        mean = Verdict.weighted(updates, context.weights)
        agreement = torch.cat([block.sign().sum(0).abs_() for block in column_blocks(updates)])
        agreed = agreement >= min(self.threshold, len(updates))  # updates may have been dropped
        return Verdict(self.server_lr * mean.delta.where(agreed, -mean.delta), mean.shares)


def sorted_columns(block: Tensor) -> Tensor:
    if block.is_cuda:
        return block.sort(dim=0).values
    ordered = block.T.contiguous().clone()
    ordered.numpy().sort(axis=1)  # NumPy's vectorised sort is several times faster than torch's
    return ordered.T


def _trimmed(updates: Tensor, trim: int) -> Verdict:
    pieces, shares = [], updates.new_zeros(len(updates), dtype=torch.float64)
    for block in column_blocks(updates):
        kept = sorted_columns(block)[trim : len(updates) - trim]
        pieces.append(kept.mean(0, dtype=torch.float64).to(updates))
        inside = ((block >= kept[0]) & (block <= kept[-1])).float()
        shares += (inside / inside.sum(0)).sum(1)  # tied clients split a coordinate equally
    return Verdict(torch.cat(pieces), shares / shares.sum(), rejects=False)
