"""COPA-DG as ATR-Bench's code has it (Local/COPALocal.py, Sever/COPADGSever.py)."""

from dataclasses import dataclass

from foreign_heads import ForeignHeads


@dataclass(frozen=True)
class AtrCopaDg(ForeignHeads):
    """The heads are averaged, and no ensemble predicts.

    The server leaves out the weights named `cls`, but the code's ResNets list the same head as
    `linear` too.
    """

    name, title = "atr-copa-dg", "COPA-DG"
    replays = "ATR-Bench"
