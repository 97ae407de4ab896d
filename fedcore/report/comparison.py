"""Each row against a baseline: paired differences over the seeds, and average ranks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fedcore.report.table import Entry, Labels

CONFIDENCE = 0.95


class Difference(NamedTuple):
    mean: float
    pairs: int
    interval: tuple[float, float] | None  # Student's; None from one seed


def paired(entry: Entry, baseline: Entry) -> Difference | None:
    """Runs of one seed share their partition and initial weights, so these cancel."""
    from scipy.special import stdtrit

    if entry.mean is None or baseline.mean is None:
        return None
    pairs = zip(entry.by_seed, baseline.by_seed, strict=True)
    if not (gaps := [ours - theirs for ours, theirs in pairs if not math.isnan(ours - theirs)]):
        return None
    mean, count = fmean(gaps), len(gaps)
    if count == 1:
        return Difference(mean, count, None)
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev(gaps) / count**0.5
    return Difference(mean, count, (mean - reach, mean + reach))


def average_ranks(columns: Sequence[Mapping[Labels, Entry]]) -> dict[Labels, float]:
    """Over the columns in which every row has run. Ties share a rank, and divergence is last."""
    ran = ("completed", "diverged")
    rows = {row for column in columns for row, entry in column.items() if entry.status in ran}
    ranks: dict[Labels, list[float]] = {row: [] for row in rows}
    for column in (c for c in columns if all(c[row].status in ran for row in rows)):
        merits = {
            row: -math.inf if column[row].mean is None else column[row].merit() for row in rows
        }
        for row, own in merits.items():
            better = sum(m > own for m in merits.values())
            equal = sum(m == own for m in merits.values())
            ranks[row].append(better + (equal + 1) / 2)
    return {row: fmean(own) for row, own in ranks.items() if own}
