"""Bulyan as ATR-Bench's code has it (Sever/BulyanSever.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

from server_momentum import WithMomentum, distances_between, mean_near_median

from fedcore.plugin import Context, Verdict, torch


@dataclass(frozen=True)
class AtrBulyan(WithMomentum):
    """It assumes one attacker in an even cohort and none in an odd one.

    A score sums the distances to all remaining clients, and the last step averages one value
    fewer than the definition does.
    """

    name, title = "atr-bulyan", "Bulyan"

    def aggregate(self, updates: torch.Tensor, context: Context) -> Verdict:
        attackers = 1 if len(updates) % 2 == 0 else 0
        distances = distances_between(updates)
        remaining, chosen = list(range(len(updates))), list[int]()
        while len(chosen) < max(1, len(updates) - 2 * attackers):
            scores = distances[remaining][:, remaining].sum(1)
            chosen.append(remaining.pop(int(scores.argmin())))
        verdict = mean_near_median(updates[chosen], max(1, len(chosen) - 2 * attackers - 1))
        shares = verdict.shares.new_zeros(len(updates))
        shares[chosen] = verdict.shares
        return replace(verdict, shares=shares)
