"""The losses of single samples, and the batch that a loss term sees."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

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


@dataclass(frozen=True)
class MeanLoss:
    """A loss term that averages one loss for each sample.

    The training loop recognises it, and computes it for a whole cohort in one call.
    """

    of_samples: SampleLosses

    def __call__(self, batch: Batch) -> Tensor:
        return self.of_samples(batch.logits, batch.labels).mean()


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
