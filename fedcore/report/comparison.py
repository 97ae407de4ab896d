"""The difference between a cell and a baseline, paired by seed, with its confidence interval."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """The mean difference between a cell and the baseline's, over the seeds that both have."""

    mean: float
    pairs: int
    interval: tuple[float, float] | None  # from Student's t; None for one seed


def paired_difference(values: Sequence[float], baseline: Sequence[float]) -> Difference | None:
    """Compare two cells' values seed by seed. Return None if no seed has both.

    Runs of one seed share their partition and initial weights, so the effects of these cancel.
    """
    from scipy.special import stdtrit

    pairs = zip(values, baseline, strict=False)  # a cell with no mean has no values
    gaps = [ours - theirs for ours, theirs in pairs if not math.isnan(ours - theirs)]
    if not gaps:
        return None
    mean, count = fmean(gaps), len(gaps)
    if count == 1:
        return Difference(mean, count, None)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev(gaps) / count**0.5
    return Difference(mean, count, (mean - margin, mean + margin))
