"""Sageflow as ATR-Bench's code has it (Sever/SageFlowSever.py)."""

from __future__ import annotations

from dataclasses import dataclass

from fedcore.plugin import Aggregator, Context, Verdict, torch


@dataclass(frozen=True)
class AtrSageflow(Aggregator):
    """The server scores the global model in each client's place, and ignores their sizes.

    All clients then get one weight, but for the noise of the server's augmentation. That noise is
    left out here, so this variant needs no data on the server.
    """

    name, title = "atr-sageflow", "Sageflow"
    replays = "ATR-Bench"

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        return Verdict.weighted(updates, torch.ones_like(context.weights))
