"""A compression shrinks what a client uploads, and says how many bytes are left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from fedcore.core.component import Component

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.util.randomness import Key


@dataclass(frozen=True)
class Compression(Component):
    """The base class. It sees the whole flat update, without any layers that stay private."""

    kind = "compression"

    # Whether a client adds what its last message lost to its next update.
    error_feedback: ClassVar[bool] = False

    def decoded(self, update: Tensor, key: Key) -> Tensor:
        """Return what the server reads out of the compressed update."""
        raise NotImplementedError

    def message_bytes(self, weights: int) -> int:
        """Return the size of a compressed update of this many weights."""
        raise NotImplementedError


@dataclass(frozen=True)
class NoCompression(Compression):
    """Every weight is sent as it is."""

    name, title = "none", "Dense"
