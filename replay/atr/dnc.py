"""DnC as ATR-Bench's code has it (Sever/DncSever.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fedcore.plugin import Context, Count, Dnc, Verdict, torch


@dataclass(frozen=True)
class AtrDnc(Dnc):
    """Updates are scaled to unit norm before they are scored, and are averaged that way too."""

    name, title = "atr-dnc", "DnC"
    replays = "ATR-Bench"

    coordinates: Count = 10_000

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        scaled = updates / (updates.norm(dim=1, keepdim=True) + 1e-5)
        return replace(super().combine(scaled, context), averages=False)
