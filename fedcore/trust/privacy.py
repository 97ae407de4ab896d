"""Differential privacy: clipping and noise between a method's updates and the server."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from fedcore.component import Component
from fedcore.options import Count, NonNegative, Positive
from fedcore.randomness import normal_like

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.engine.job import Job
    from fedcore.engine.state import Server, Step, Update
    from fedcore.spec import Spec

# They send one model and nothing else, and weight it by the client's size.
_COVERED_PARTS = {
    *("fedavg", "fedprox", "fedopt", "moon", "fedrs", "fedlc", "fedntd"),
    *("fedbn", "ditto", "pfedme", "ft"),
}


@dataclass(frozen=True)
class Privacy(Component):
    kind = "privacy"

    def start(self, server: Server) -> Server:
        return server

    def plan(self, job: Job, server: Server) -> Job:
        return job

    def protect(self, update: Update, server: Server) -> Update:
        return update

    def broadcast(self, step: Step, server: Server) -> Step:
        """The aggregate, before the method's server step sees it."""
        return step

    def guarantee(self, spec: Spec) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class NoPrivacy(Privacy):
    name, title = "none", "No noise"


@dataclass(frozen=True)
class NbAfl(Privacy):
    """Clips each uploaded model, and adds Gaussian noise both ways (Wei et al., TIFS 2020)."""

    name, title = "nbafl", "NbAFL"

    epsilon: Positive = 20.0
    delta: Annotated[Positive, Field(lt=1)] = 0.01
    clip: Positive | None = None  # C; the norm of the initial shared weights unless given
    exposures: Count = 1  # L: how many of a client's uploads an observer may see
    mu: NonNegative = 0.1  # of its proximal term

    @property
    def c(self) -> float:
        return math.sqrt(2 * math.log(1.25 / self.delta))

    def upload_deviation(self, clip: float, smallest: int) -> float:
        return 2 * self.c * self.exposures * clip / (smallest * self.epsilon)

    def broadcast_deviation(self, clip: float, smallest: int, clients: int, rounds: int) -> float:
        uncovered = max(0, rounds**2 - self.exposures**2 * clients)
        return 2 * self.c * clip * math.sqrt(uncovered) / (smallest * clients * self.epsilon)

    def start(self, server: Server) -> Server:
        clip = self.clip or float(_shared(server.weights, server).norm())
        smallest = min(map(len, server.federation.clients))
        return server.remembering({"sensitivity": server.weights.new_tensor([clip, smallest])})

    def plan(self, job: Job, server: Server) -> Job:
        return job.pulled_to(server.weights, self.mu)

    def protect(self, update: Update, server: Server) -> Update:
        clip, smallest = server.memory["sensitivity"].tolist()
        model = _shared(server.weights + update.delta, server)
        model = model / (model.norm() / clip).clamp(min=1)
        noise = normal_like(model, server.key(update.client, "privacy"))
        model.add_(noise, alpha=self.upload_deviation(clip, smallest))
        return replace(update, delta=model - server.weights)

    def broadcast(self, step: Step, server: Server) -> Step:
        clip, smallest = server.memory["sensitivity"].tolist()
        rounds = server.federation.spec.train.rounds
        deviation = self.broadcast_deviation(clip, smallest, step.clients, rounds)
        noise = normal_like(step.delta, server.key("privacy"))
        return replace(step, delta=step.delta + deviation * noise)

    def check(self, spec: Spec) -> list[str]:
        gap = _gap(spec)
        return [f"No ε holds, as NbAFL does not cover {gap}."] if gap else []

    def guarantee(self, spec: Spec) -> dict[str, float]:
        return {} if _gap(spec) else {"epsilon": self.epsilon, "delta": self.delta}


def _shared(weights: Tensor, server: Server) -> Tensor:
    private = server.federation.private
    return weights.index_fill(0, private.weights, 0) if private else weights


def _gap(spec: Spec) -> str | None:
    if other := next((p for p in spec.method.parts if p.name not in _COVERED_PARTS), None):
        return f"what {other.title} sends"
    if spec.model.normalisation == "batch" and not spec.keeps_layers:
        return "BatchNorm's running statistics, which travel without noise"
    if spec.aggregator.full_name != "mean":
        return "any rule but the mean"
    return "attackers who leave out their noise" if spec.attack.tampers() else None
