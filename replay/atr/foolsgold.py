"""FoolsGold as ATR-Bench's code has it (Sever/FoolsGoldSever.py)."""

from __future__ import annotations

from dataclasses import dataclass

from fedcore.plugin import Context, FoolsGold, Verdict, stream, torch


@dataclass(frozen=True)
class AtrFoolsGold(FoolsGold):
    """Updates are scaled to unit norm, and their weighted sum is not divided by the weights' sum.

    Of n clients, it compares only the first n coordinates. A history belongs to a place in the
    round's random order, so it mixes the updates of different clients.
    """

    name, title = "atr-foolsgold", "FoolsGold"
    replays = "ATR-Bench"

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        count = len(updates)
        scaled = updates / (updates.norm(dim=1, keepdim=True) + 1e-5)
        places = stream(*context.key).permutation(count).tolist()
        histories = {}
        for place, update in zip(places, scaled, strict=True):
            name = f"history of {count}/{place}"
            histories[name] = context.memory.get(name, 0) + update[:count]
        compared = torch.stack(list(histories.values())).double()
        credit = self.credit(compared @ compared.T).to(updates)
        shares = (credit / credit.sum()).nan_to_num(0)
        return Verdict(credit @ scaled, shares, memory=histories)
