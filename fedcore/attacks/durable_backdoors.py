"""Backdoors that plan their own training, so that they take hold sooner or last longer."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from fedcore.attacks.backdoors import Backdoor
from fedcore.core.attack import Sight
from fedcore.core.job import Job
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.state import Client, Server, Vectors
from fedcore.util.geometry import clipping_factors, mask_of_largest, norms
from fedcore.util.lazy import torch
from fedcore.util.options import Positive, Share, share_of

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class ModelReplacement(Backdoor):
    """Scales the backdoored update so that it survives averaging (Bagdasaryan et al., 2020).

    The attackers train on alpha * loss + (1 - alpha) * ||w_k - w||.
    """

    name, title = "model-replacement", "Model replacement"

    alpha: Share = 0.7
    scale: Positive | None = None  # unless given, 1 / the attackers' share of the cohort's weights
    bound: Positive | None = None  # on the norm of what is sent

    def plan_training(self, job: Job, attacker: Client, server: Server) -> Job:
        if self.alpha == 1:
            return job
        usual = job.rule or StepRule()
        rule = usual._replace(gradient=partial(self._gradient, usual))
        return job.stepping_by(rule, received=server.weights)

    def _gradient(self, usual: StepRule, step: LocalStep) -> Tensor | None:
        away = torch.nn.functional.normalize(step.weights - step.state["received"])
        gradient = usual.gradient(step)
        return None if gradient is None else away.lerp(gradient, self.alpha)

    def tamper(self, sight: Sight) -> Tensor:
        scaled = sight.own * (self.scale or 1 / sight.weight)
        if self.bound is None:
            return scaled
        return scaled * clipping_factors(norms(scaled), self.bound).to(scaled)[:, None]


@dataclass(frozen=True)
class Neurotoxin(Backdoor):
    """Hides the backdoor in weights that honest training leaves alone (Zhang et al., ICML 2022).

    The attackers freeze the `share` of the weights that the last global step moved most.
    """

    name, title = "neurotoxin", "Neurotoxin"

    share: Share = 0.05

    def observe_step(self, before: Server, after: Server) -> Vectors:
        if not self.acts_in(before.round + 2):  # the next round, counted from 1
            return {}
        moved = (after.weights - before.weights).abs()
        return {"attack/busiest": mask_of_largest(moved, share_of(self.share, len(moved)))}

    def plan_training(self, job: Job, attacker: Client, server: Server) -> Job:
        busiest = server.memory.get("attack/busiest")
        return job if busiest is None else job.freezing(busiest)
