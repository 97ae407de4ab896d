"""RLR as ATR-Bench's code has it (Sever/RLRSever.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fedcore.plugin import Context, Rlr, Verdict, stream, torch


@dataclass(frozen=True)
class AtrRlr(Rlr):
    """Each update gets the weight of a random client, as only the weights are shuffled."""

    name, title = "atr-rlr", "RLR"
    replays = "ATR-Bench"

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        order = stream(*context.key).permutation(len(updates)).tolist()
        return super().combine(updates, replace(context, weights=context.weights[order]))
