"""The losses of single samples, and the batch that a loss term sees."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor


class Outputs(NamedTuple):
    """What a network gives for a batch: the head's inputs, and the head's outputs."""

    features: Tensor
    logits: Tensor


class Batch(NamedTuple):
    """What a loss term sees of one training step."""

    inputs: Tensor
    features: Tensor
    logits: Tensor
    labels: Tensor
    positions: Tensor  # in the job's samples, for looking up sample weights or targets
    passes: Mapping[str, Outputs]  # of the job's further forward passes, by name


Loss = Callable[[Batch], "Tensor"]
SampleLosses = Callable[["Tensor", "Tensor"], "Tensor"]  # from outputs and labels


@dataclass(frozen=True, eq=False)
class MeanLoss:
    """A loss term that is the mean of `function(batch, *shared, *own)`, a loss for each sample.

    If all clients have the same function and `shared` arguments, the training loop calls it once
    with all of their samples. A GPU may repeat its operations without calling it again. So it
    must treat each sample by itself, and keep no state.

    `own` holds the tables that differ between clients. A table has a row for each of the job's
    samples, or one row that serves them all. The function gets the rows of the batch's samples.
    """

    function: Callable[..., Tensor]
    shared: tuple[Any, ...] = ()
    own: tuple[Tensor, ...] = ()

    @classmethod
    def of_logits(cls, losses: SampleLosses) -> MeanLoss:
        """Return the term that averages `losses(logits, labels)`."""
        return cls(_of_logits, (losses,))

    def __call__(self, batch: Batch) -> Tensor:
        rows = [table if len(table) == 1 else table[batch.positions] for table in self.own]
        return self.function(batch, *self.shared, *rows).mean()

    def times(self, factor: float) -> MeanLoss:
        return MeanLoss(_scaled, (factor, self.function, self.shared), self.own)

    def with_logits(self, adjust: Callable[[Tensor, Tensor], Tensor], table: Tensor) -> MeanLoss:
        """Return the term with `adjust(logits, rows of the table)` in place of the logits."""
        return MeanLoss(_adjusted, (adjust, self.function, self.shared), (table, *self.own))

    def is_like(self, other: Loss) -> bool:
        """Return whether the two terms differ in their `own` tables at most."""
        if not isinstance(other, MeanLoss):
            return False
        return _is_same((self.function, self.shared), (other.function, other.shared))


@dataclass(frozen=True)
class JointLoss:
    """A loss term that depends on all samples of a client's batch together.

    `function(batch, present)` returns one loss for each client. The batch has equally many rows for
    each, and `present` is (clients, rows), with 0 for padding and else 1. As for `MeanLoss`, one
    call serves all clients whose terms are equal, and it may keep no state.
    """

    function: Callable[[Batch, Tensor], Tensor]

    def __call__(self, batch: Batch) -> Tensor:
        return self.function(batch, batch.logits.new_ones(1, len(batch.logits))).sum()


def _of_logits(batch: Batch, losses: SampleLosses) -> Tensor:
    return losses(batch.logits, batch.labels)


def _scaled(batch: Batch, factor: float, function: Any, shared: Any, *own: Tensor) -> Tensor:
    return factor * function(batch, *shared, *own)


def _adjusted(
    batch: Batch, adjust: Any, function: Any, shared: Any, rows: Tensor, *own: Tensor
) -> Tensor:
    return function(batch._replace(logits=adjust(batch.logits, rows)), *shared, *own)


def _is_same(one: object, other: object) -> bool:
    """Compare numbers and functions by value. Anything else must be the very same object."""
    if one is other:
        return True
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    by_value = all(isinstance(each, int | float) or callable(each) for each in (one, other))
    return by_value and one == other


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    cross_entropy = torch.nn.functional.cross_entropy
    # Few classes do not fill the processor's vectors, so the samples go along that axis.
    if logits.shape[0] >= 256 and logits.shape[1] < 16:
        return cross_entropy(logits.T[None], labels[None], reduction="none")[0]
    return cross_entropy(logits, labels, reduction="none")


def squared_errors(outputs: Tensor, labels: Tensor) -> Tensor:
    return (outputs[:, 0] - labels).square()


def sample_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Return cross-entropies, or squared errors if the labels are floats.

    This is for code that has no spec. In a run, `spec.task.losses` serves any task.
    """
    if labels.is_floating_point():
        return squared_errors(logits, labels)
    return cross_entropies(logits, labels)
