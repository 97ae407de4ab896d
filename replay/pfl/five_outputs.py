"""The network that pFL-Bench's stored settings give Pubmed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.plugin import Gin

if TYPE_CHECKING:
    from fedcore.plugin import Classifier


@dataclass(frozen=True)
class PflFiveOutputs(Gin):
    """It has five outputs for the three classes, so an untrained one can score below a third."""

    name, title = "pfl-gin", "GIN"
    replays = "pFL-Bench"

    def build(self, shape: tuple[int, ...], classes: int) -> Classifier:
        return super().build(shape, max(5, classes))
