"""A step rule replaces the gradient that a local step hands to the optimiser."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.losses import Batch


class Probe(NamedTuple):
    """What one forward and backward pass found."""

    gradient: Tensor  # (models, weights)
    losses: Tensor  # one for each model
    batch: Batch  # equally many rows for each model, in order
    shares: Tensor  # (models, rows): each row's part in its batch's mean, which is 0 for padding


class LocalStep(Protocol):
    """One step of several clients at once. The first axis of every tensor is the client's model."""

    lr: float
    weights: Tensor
    state: dict[str, Tensor]  # the jobs' `state`, which a rule changes in place

    def probe(self, point: Tensor, is_main: bool = True, second_batch: bool = False) -> Probe:
        """Take the loss's gradient at any weights. Only a main pass moves BatchNorm's averages."""

    def sample_gradients(self) -> Iterator[Tensor]:
        """Yield the gradient of each sample by itself. It is zero where a batch has run out."""

    def noise(self) -> Tensor:
        """Return standard normal noise in the shape of `weights`, which is new in every step."""

    def move_to(self, weights: Tensor) -> None:
        """Set the models' weights, without the optimiser."""


def plain_gradient(step: LocalStep) -> Tensor:
    return step.probe(step.weights).gradient


class StepRule(NamedTuple):
    """Clients whose rules are equal train together, so `gradient` is best a method of the part."""

    gradient: Callable[[LocalStep], Tensor | None] = plain_gradient  # None skips the optimiser
    passes: int = 1  # over each batch, for the time that a device takes
    pairs: bool = False  # whether a step takes two batches; a last one left over serves as both
