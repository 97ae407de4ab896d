"""COPA-DA as ATR-Bench's code has it (Local/COPALocal.py, Sever/COPADASever.py)."""

from dataclasses import dataclass, replace

from foreign_heads import ForeignHeads
from target_passes import run_on_target

from fedcore.plugin import Server, Update


@dataclass(frozen=True)
class AtrCopaDa(ForeignHeads):
    """The heads are averaged, and no model trains on the pseudo-labels.

    The clients' models compute those labels in training mode. So all that adapts to the target
    is their normalisation statistics.
    """

    name, title = "atr-copa-da", "COPA-DA"
    replays = "ATR-Bench"
    reads_target = True

    def survey(self, updates: list[Update], server: Server) -> tuple[list[Update], Server]:
        pairs = zip(updates, run_on_target(updates, server), strict=True)
        return [replace(update, statistics=fit.statistics) for update, fit in pairs], server
