"""The random noise attack as ATR-Bench's code has it (Attack/byzantine/utils.py)."""

from __future__ import annotations

from dataclasses import dataclass

from fedcore.plugin import Attack, Sight, torch, untrained


@dataclass(frozen=True)
class AtrRandomNoise(Attack):
    """There is no noise. In every round, the attackers send the run's initial model."""

    name, title = "atr-random-noise", "Random noise"
    replays = "ATR-Bench"

    @untrained
    def tamper(self, sight: Sight) -> torch.Tensor:
        assert sight.server
        initial = sight.server.federation.trainer.initial_weights
        return (initial - sight.server.weights).to(sight.own)
