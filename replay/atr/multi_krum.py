"""Multi-Krum as ATR-Bench's code has it (Sever/MultiKrumSever.py)."""

from __future__ import annotations

from dataclasses import dataclass

from server_momentum import WithMomentum, distances_between

from fedcore.plugin import Context, Verdict, stream, torch

KEPT = 5


@dataclass(frozen=True)
class AtrMultiKrum(WithMomentum):
    """A score sums the distances to all other clients, however many of them attack.

    The first two clients of the round's random order get each other's scores.
    """

    name, title = "atr-multi-krum", "Multi-Krum"

    def aggregate(self, updates: torch.Tensor, context: Context) -> Verdict:
        scores = distances_between(updates).sum(1)
        first_two = stream(*context.key).permutation(len(updates))[:2].tolist()
        scores[first_two] = scores[first_two[::-1]]
        kept = torch.zeros_like(scores)
        kept[scores.argsort(stable=True)[:KEPT]] = 1
        return Verdict.weighted(updates, kept)
