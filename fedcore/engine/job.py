"""Local training as data: methods describe it, and the trainer decides how to run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from fedcore.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.data.samples import Samples
    from fedcore.randomness import Key
    from fedcore.spec import Train


class Batch(NamedTuple):
    """What a loss term sees of one step."""

    inputs: Tensor
    features: Tensor
    logits: Tensor
    labels: Tensor
    positions: Tensor  # in the job's samples, for looking up sample weights or targets


Loss = Callable[[Batch], "Tensor"]


def cross_entropy(batch: Batch) -> Tensor:
    return torch.nn.functional.cross_entropy(batch.logits, batch.labels)


@dataclass(frozen=True, eq=False)
class Job:
    samples: Samples
    weights: Tensor  # the trainable parameters to start from, flat
    statistics: Tensor  # normalisation statistics, flat
    train: Train
    key: Key  # batch order, augmentation and dropout follow from it
    losses: tuple[Loss, ...] = (cross_entropy,)  # summed
    pull: float = 0.0
    shift: Tensor | None = None  # each step adds pull * w + shift to the gradient
    frozen: Tensor | None = None  # True for each weight that must not move
    companions: tuple[Job, ...] = ()  # other models that the client trains this round

    def shifted_by(self, shift: Tensor) -> Job:
        return replace(self, shift=shift if self.shift is None else self.shift + shift)

    def pulled_to(self, anchor: Tensor, strength: float) -> Job:
        """Add (strength / 2) * ||w - anchor||^2 to the loss."""
        if not strength:
            return self
        return replace(self.shifted_by(anchor * -strength), pull=self.pull + strength)

    def with_loss(self, term: Loss) -> Job:
        return replace(self, losses=(*self.losses, term))

    def accompanied_by(self, other: Job) -> Job:
        return replace(self, companions=(*self.companions, other))


@dataclass(frozen=True, eq=False)
class Fit:
    """A job, done."""

    job: Job
    weights: Tensor
    statistics: Tensor
    steps: int
    velocity: Tensor | None  # the momentum buffer after the last step
    companions: tuple[Fit, ...] = ()

    @property
    def delta(self) -> Tensor:
        return self.weights - self.job.weights

    def mean_gradient(self) -> Tensor:
        """The mean of what the optimiser was given, with pull and shift. Needs a step."""
        # Summing v_t = rho * v_(t-1) + g_t over the steps gives this without tracking any g_t.
        rho = self.job.train.momentum
        total = self.delta * ((rho - 1) / self.job.train.lr)
        if self.velocity is not None:
            total += rho * self.velocity
        return total / self.steps


class Query(NamedTuple):
    """A model and the samples to run it on."""

    weights: Tensor
    statistics: Tensor
    samples: Samples


class Score(NamedTuple):
    accuracy: float  # percent
    loss: float  # mean cross-entropy
