"""Attackers who adapt to the honest updates, or who try the rule before they answer.

mu and sigma are the mean and the standard deviation of the honest updates, in each coordinate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from fedcore.attacks.model_poisoning import Direction, direction_of, largest_gamma
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack, Sight, Tampered, untrained
from fedcore.util.geometry import distances_to, gram
from fedcore.util.lazy import torch
from fedcore.util.options import Count

if TYPE_CHECKING:
    from torch import Tensor

_SELECTING_RULES = ("krum", "multi-krum", "bulyan", "dnc")


@dataclass(frozen=True)
class Mimic(Attack):
    """All attackers copy one honest client's update (Karimireddy et al., ICLR 2022).

    It is the client farthest along the direction in which the honest updates vary most. They stay
    with it for as long as it takes part.
    """

    name, title = "mimic", "Mimic"

    @untrained
    def tamper(self, sight: Sight) -> Tampered:
        clients = list(sight.benign_clients or range(len(sight.benign)))
        victim = int(sight.server.memory.get("attack/victim", -1)) if sight.server else -1
        if victim not in clients:
            _, directions = torch.linalg.eigh(gram(sight.benign - sight.mean()).cpu())
            victim = clients[int(directions[:, -1].abs().argmax())]
        memory = {"attack/victim": sight.own.new_tensor(victim)}
        return Tampered(sight.benign[clients.index(victim)].clone(), memory)


@dataclass(frozen=True)
class LineSearch(Attack):
    """Searches a line for the update that moves the rule's result farthest from mu."""

    evaluations: Annotated[Count, Field(le=1000)] = 20

    def most_harmful(self, sight: Sight, origin: Tensor, line: Tensor) -> tuple[float, Tensor]:
        """Return the greatest harm found at origin + x * line, and that update.

        x starts at 0 and the step at 10. The step doubles until a trial fails, and then shrinks.
        """
        mean = sight.mean()

        def harm_at(x: float) -> float:
            return float(distances_to(sight.try_rule(origin + x * line).delta[None], mean))

        best, harm, step, growth = 0.0, harm_at(0), 10.0, 2.0
        for _ in range(self.evaluations - 1):
            is_finite = (origin + (best + step) * line).isfinite().all()
            if is_finite and (tried := harm_at(best + step)) > harm:
                best, harm = best + step, tried
            else:
                growth = 0.8
            step *= growth
        return harm, origin + best * line


@dataclass(frozen=True)
class OptimalIpm(LineSearch):
    """Sends -x * mu, with the most harmful x (Allouah et al., AISTATS 2023)."""

    name, title = "optimal-ipm", "Optimal IPM"

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        mean = sight.mean()
        return self.most_harmful(sight, torch.zeros_like(mean), -mean)[1]


@dataclass(frozen=True)
class OptimalLie(LineSearch):
    """Sends mu ± x * sigma, with the most harmful x and sign (Allouah et al., AISTATS 2023)."""

    name, title = "optimal-lie", "Optimal LIE"

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        mean, std = sight.mean(), sight.std()
        found = (self.most_harmful(sight, mean, line) for line in (-std, std))
        return max(found, key=lambda each: each[0])[1]


@dataclass(frozen=True)
class AgrTailored(LineSearch):
    """Sends mu - gamma * direction, tailored to the rule (Shejwalkar and Houmansadr, NDSS 2021).

    Against a rule that selects updates, gamma is the largest at which it selects as many attackers
    as it can. Against any other, it is the most harmful.
    """

    name, title = "agr-tailored", "AGR-tailored"

    direction: Direction = "plus-std"
    goal: Literal["selection", "harm"] | None = None  # it follows from the rule unless given

    def against(self, aggregator: Aggregator) -> Attack:
        if self.goal or not self.ratio:
            return super().against(aggregator)
        selects = aggregator.full_name in _SELECTING_RULES
        return replace(self, goal="selection" if selects else "harm")

    @untrained
    def tamper(self, sight: Sight) -> Tensor:
        mean, direction = sight.mean(), direction_of(sight, self.direction)
        if self.goal != "selection":
            return self.most_harmful(sight, mean, -direction)[1]

        def is_selected(gamma: float) -> bool:
            chosen, attackers = sight.try_rule(mean - gamma * direction).chosen(), len(sight.own)
            return sum(chosen[-attackers:]) == min(attackers, sum(chosen))

        return mean - largest_gamma(is_selected) * direction
