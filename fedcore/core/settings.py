"""The sections of a spec that name no component: `train`, `measure` and `tune`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from numpy.random import Generator
from pydantic import BeforeValidator, Field, PlainValidator

from fedcore.core.component import Component, in_use
from fedcore.util.limits import MOST_TRIALS
from fedcore.util.options import (
    Count,
    NonNegative,
    Options,
    Positive,
    PositiveShare,
    ProperShare,
    Seed,
)

_LEAST_RATE = 1e-30  # some methods divide by the rate


@dataclass(frozen=True)
class Schedule(Component):
    """How the clients' learning rate changes from round to round. This one keeps it constant."""

    kind = "schedule"
    name = "constant"

    def factor(self, round: int, rounds: int) -> float:
        """Return what `train.lr` is multiplied by in this round, which is counted from 0."""
        return 1.0


def _as_schedule(given: Any) -> Schedule:
    return given if isinstance(given, Schedule) else Schedule.parse(given)


@dataclass(frozen=True)
class Sampler(Component):
    """How a round's clients are chosen. This one draws a fixed number, without replacement."""

    kind = "sampler"
    name, title = "uniform", "Uniform"

    def draw(self, order: list[int], size: int, rate: float, random: Generator) -> list[int]:
        """Return some of the available clients, which are given in a random order.

        `rate` is `train.sample_rate`, and `size` is that share of the participants.
        """
        return order[:size]


def _as_sampler(given: Any) -> Sampler:
    return given if isinstance(given, Sampler) else Sampler.parse(given)


@dataclass(frozen=True)
class Train(Options):
    rounds: Count = 100
    epochs: Count = 1
    steps: Count | None = None  # local steps a round, in place of `epochs`
    batch_size: Count = 64
    lr: Positive = 0.01
    momentum: ProperShare = 0.0
    weight_decay: NonNegative = 0.0
    clip: Positive | None = None  # bound on the norm of the loss gradient
    sample_rate: PositiveShare = 1.0
    augment: bool = False
    drop_last: bool = False  # skip an epoch's last batch when it is short
    mixed_precision: bool = False  # bfloat16 forward passes in training; CUDA only
    unseen: ProperShare | None = None  # the share of clients that never train
    eval_every: Count | None = None  # rounds
    patience: Count | None = None  # evaluations worse than the best before the run stops
    eval_samples: Count | None = None  # for a quick trial: score a fixed sample of about this many
    optimizer: Annotated[
        Literal["sgd", "adam", "adamw"], BeforeValidator(lambda name: str(name).lower())
    ] = "sgd"
    schedule: Annotated[Schedule, PlainValidator(_as_schedule)] = Schedule()
    sampler: Annotated[Sampler, PlainValidator(_as_sampler)] = Sampler()
    stop_on: str | None = None  # the validation metric that stops and tunes, in place of the loss

    def in_round(self, round: int) -> "Train":
        """Return these settings with the learning rate that the schedule gives this round."""
        # Clients that are scored after the last round still have its rate.
        factor = self.schedule.factor(min(round, self.rounds - 1), self.rounds)
        return self if factor == 1 else replace(self, lr=max(_LEAST_RATE, self.lr * factor))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"schedule": self.schedule.to_dict(), "sampler": self.sampler.to_dict()}

    def identity(self) -> dict[str, Any]:
        """Return what a run's name takes from these settings. Later defaults stay out of it."""
        identity = in_use(vars(self))
        identity |= {"schedule": self.schedule.identity(), "sampler": self.sampler.identity()}
        if self.optimizer == "sgd":
            del identity["optimizer"]
        if self.schedule == Schedule():
            del identity["schedule"]
        if self.sampler == Sampler():
            del identity["sampler"]
        return identity


@dataclass(frozen=True)
class Measure(Options):
    """What else to work out after the last round. Each protocol has a use for some of these."""

    contribution: bool = False  # leave-one-out even if the cohort is large
    shapley: bool = False
    permutations: Count | None = None  # sample this many, even if exact values are affordable
    self_consistency: bool = False  # the accuracy of the commonest of several sampled answers
    canaries: bool = False  # the secrets' exposure, even if none was planted
    validation: bool = False  # the accuracy on the validation problems
    target: Annotated[Positive, Field(le=100)] | None = (
        None  # count rounds and bytes to this accuracy
    )


@dataclass(frozen=True)
class Tune(Options):
    """A search for settings on validation data."""

    trials: Annotated[Count, Field(le=MOST_TRIALS)] = 10  # at most; FedAvg's whole grid has as many
    seed: Seed = 1  # of the trials, whatever the seed of the run that takes the winner
    space: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None
