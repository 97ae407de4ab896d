"""Min-Sum as ATR-Bench's code has it (Attack/byzantine/utils.py)."""

from __future__ import annotations

from dataclasses import dataclass

from fedcore.plugin import MinSum, Sight, torch, untrained


@dataclass(frozen=True)
class AtrMinSum(MinSum):
    """The crafted update is sent as the attackers' model, which is therefore close to zero."""

    name, title = "atr-min-sum", "Min-Sum"
    replays = "ATR-Bench"

    @untrained
    def tamper(self, sight: Sight) -> torch.Tensor:
        assert sight.server
        return super().tamper(sight) - sight.server.weights.to(sight.own)
