"""Learning-rate schedules. Each is that of `torch.optim.lr_scheduler`, stepped once a round."""

import math
from dataclasses import dataclass

from fedcore.core.settings import Schedule
from fedcore.util.options import Count, PositiveShare


@dataclass(frozen=True)
class Cosine(Schedule):
    """The rate follows half a cosine wave, and would reach 0 one round after the last."""

    name = "cosine"
    plans_by_rounds = True

    def factor(self, round: int, rounds: int) -> float:
        return (1 + math.cos(math.pi * round / rounds)) / 2


@dataclass(frozen=True)
class Exponential(Schedule):
    """The rate is multiplied by `gamma` after each round."""

    name = "exponential"

    gamma: PositiveShare = 0.99

    def factor(self, round: int, rounds: int) -> float:
        return self.gamma**round


@dataclass(frozen=True)
class Stepwise(Schedule):
    """The rate is multiplied by `gamma` after every `step_size` rounds."""

    name = "step"

    step_size: Count | None = None  # a third of the rounds unless given
    gamma: PositiveShare = 0.1

    @property
    def plans_by_rounds(self) -> bool:
        return self.step_size is None or super().plans_by_rounds

    def factor(self, round: int, rounds: int) -> float:
        return self.gamma ** (round // (self.step_size or math.ceil(rounds / 3)))
