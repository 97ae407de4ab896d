"""CRFL as ATR-Bench's code has it (Sever/CRFLSever.py)."""

from dataclasses import dataclass

from fedcore.plugin import Crfl, Natural, NonNegative, Positive


@dataclass(frozen=True)
class AtrCrfl(Crfl):
    """The bound starts at 10 and grows by 2 a round. The noisy model is scored, with no vote."""

    name, title = "atr-crfl", "CRFL"
    replays = "ATR-Bench"

    votes: Natural = 0
    ramp: tuple[Positive, NonNegative] | None = (10.0, 2.0)
