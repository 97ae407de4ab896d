"""Trim Median as ATR-Bench's code has it (Sever/TrimmedMeanSever.py)."""

from __future__ import annotations

from dataclasses import dataclass

from server_momentum import WithMomentum, mean_near_median

from fedcore.plugin import Context, Verdict, torch


@dataclass(frozen=True)
class AtrTrimMedian(WithMomentum):
    """For each coordinate, it averages the half of the values that are nearest to the median."""

    name, title = "atr-trim-median", "Trim Median"

    def aggregate(self, updates: torch.Tensor, context: Context) -> Verdict:
        return mean_near_median(updates, max(1, len(updates) // 2))
