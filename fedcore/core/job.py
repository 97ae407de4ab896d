"""Local training as data: methods describe it, and the trainer decides how to run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fedcore.core.losses import Loss, MeanLoss, sample_losses
from fedcore.util.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.local_step import StepRule
    from fedcore.core.samples import Edit, Samples
    from fedcore.core.settings import Train
    from fedcore.util.randomness import Key


class Pass(NamedTuple):
    """Another forward pass over each batch, for a loss term to use."""

    frozen: tuple[Tensor, Tensor] | None = None  # weights and statistics, or else the trained ones
    edit: Edit | None = None


class Tether(NamedTuple):
    """pFedMe's inner loop: several steps on each batch, pulled to an anchor that then follows."""

    steps: int
    strength: float
    follows: float  # the share of the distance that the anchor moves after each batch


@dataclass(frozen=True, eq=False)
class Job:
    """One model's local training. Its methods return a changed copy."""

    samples: Samples
    weights: Tensor  # the trainable parameters to start from, flat
    statistics: Tensor  # normalisation statistics, flat
    train: Train
    key: Key  # batch order, augmentation and dropout follow from it
    losses: tuple[Loss, ...] = (MeanLoss.of_logits(sample_losses),)  # the first is the main one
    passes: Mapping[str, Pass] = field(default_factory=dict)
    pull: float = 0.0
    shift: Tensor | None = None  # each step adds pull * w + shift to the gradient
    frozen: Tensor | None = None  # True for each weight that must not move
    companions: tuple[Job, ...] = ()  # other models that the client trains this round
    tether: Tether | None = None  # with one, the fit's weights are the anchor's
    first: Job | None = None  # an earlier phase; this job starts from the model that it ends with
    then: Callable[[Fit], Job | None] | None = None  # makes a later phase, if one is needed
    rule: StepRule | None = None
    state: Mapping[str, Tensor] = field(default_factory=dict)  # what the rule starts with
    poisson: bool = False  # whether each sample joins each batch by itself, at random
    clips_frozen: bool = True  # whether the frozen weights' gradients count in `train.clip`

    @property
    def batches(self) -> int:
        """The number of batches in an epoch."""
        whole, rest = divmod(len(self.samples.rows), self.train.batch_size)
        return whole + 1 if rest and not self.train.drop_last else whole

    @property
    def steps(self) -> int:
        batches = self.batches
        if not batches:
            return 0
        return self.train.steps or self.train.epochs * batches

    @property
    def workload(self) -> int:
        """The number of samples that pass through a model, those of the companions included."""
        batch, (epochs, rest) = self.train.batch_size, divmod(self.steps, self.batches or 1)
        own = epochs * min(len(self.samples), self.batches * batch) + rest * batch
        repeats = self.tether.steps if self.tether else 1
        passes = self.rule.passes if self.rule else 1
        others = filter(None, (self.first, *self.companions))
        return own * repeats * passes + sum(other.workload for other in others)

    def trained_with(self, **settings: Any) -> Job:
        return replace(self, train=replace(self.train, **settings))

    def shifted_by(self, shift: Tensor) -> Job:
        """Return the job with this vector added to the gradient of every step."""
        return replace(self, shift=shift if self.shift is None else self.shift + shift)

    def pulled_to(self, anchor: Tensor, strength: float) -> Job:
        """Return the job with (strength / 2) * ||w - anchor||^2 added to its loss."""
        if not strength:
            return self
        return replace(self.shifted_by(anchor * -strength), pull=self.pull + strength)

    def with_loss(self, term: Loss, passes: Mapping[str, Pass] | None = None) -> Job:
        """Return the job with one more loss term, and the forward passes that the term needs."""
        return replace(self, losses=(*self.losses, term), passes={**self.passes, **(passes or {})})

    def with_logits(self, adjust: Callable[[Tensor], Tensor]) -> Job:
        """Return the job with `adjust` applied to the logits that its main loss sees."""
        main, *rest = self.losses
        return replace(self, losses=(lambda b: main(b._replace(logits=adjust(b.logits))), *rest))

    def with_class_values(self, adjust: Callable[[Tensor, Tensor], Tensor], values: Tensor) -> Job:
        """Return the job with `adjust(logits, values)` as the logits that its main loss sees.

        Unlike `with_logits`, this lets one call serve a cohort whose clients have other values.
        """
        main, *rest = self.losses
        if not isinstance(main, MeanLoss):
            return self.with_logits(lambda logits: adjust(logits, values))
        return replace(self, losses=(main.with_logits(adjust, values[None]), *rest))

    def with_main_loss_times(self, factor: float) -> Job:
        main, *rest = self.losses
        if isinstance(main, MeanLoss):
            return replace(self, losses=(main.times(factor), *rest))
        return replace(self, losses=(lambda batch: factor * main(batch), *rest))

    def freezing(self, mask: Tensor) -> Job:
        """Return the job without training for the weights where `mask` is True."""
        frozen = mask if self.frozen is None else self.frozen | mask
        return replace(self, frozen=frozen, clips_frozen=False)

    def stepping_by(self, rule: StepRule, **state: Tensor) -> Job:
        """Return the job with this rule for its steps, and with tensors for the rule to keep."""
        return replace(self, rule=rule, state={**self.state, **state})

    def accompanied_by(self, other: Job) -> Job:
        return replace(self, companions=(*self.companions, other))


@dataclass(frozen=True, eq=False)
class Fit:
    """The weights and statistics that local training ended with."""

    job: Job
    weights: Tensor
    statistics: Tensor
    steps: int
    velocity: Tensor | None  # the momentum buffer after the last step
    companions: tuple[Fit, ...] = ()
    state: Mapping[str, Tensor] = field(default_factory=dict)  # as the job's rule left it
    first: Fit | None = None  # of the job's earlier phase

    @property
    def delta(self) -> Tensor:
        return self.weights - self.job.weights

    def companion(self, purpose: str) -> Fit:
        """Return the fit of the companion job whose key ends with this word."""
        (fit,) = (each for each in self.companions if each.job.key[-1] == purpose)
        return fit

    def mean_gradient(self) -> Tensor:
        """Return the mean gradient over the steps, with pull and shift. It needs a step of SGD."""
        if self.job.train.optimizer != "sgd":
            raise UserError(
                "train.optimizer: this method reads its gradients off the steps of SGD; use sgd"
            )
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
    loss: float  # mean
