"""The two ends between which federation lies. Neither sends anything, and no client is unseen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from fedcore.engine.job import Job
from fedcore.engine.state import Client, Server
from fedcore.errors import NotApplicableError
from fedcore.methods.part import Part, Stage

if TYPE_CHECKING:
    from torch import nn

    from fedcore.models.networks import Classifier
    from fedcore.spec import Spec


@dataclass(frozen=True)
class Baseline(Part):
    stage, personal = Stage.MODELS, True
    pools: ClassVar[bool] = False

    def check(self, spec: Spec) -> list[str]:
        idle = {"mean", "none", "equal", "ft", self.name}
        parts = (part for part in spec.method.parts if part is not spec.method.round_choice)
        others = (*parts, spec.aggregator, spec.attack, spec.privacy, spec.devices)
        if other := next((each for each in others if each.full_name not in idle), None):
            raise NotApplicableError(
                f"method: {self.name} sends nothing, so {other.full_name} has no meaning; remove it"
            )
        return super().check(spec)


@dataclass(frozen=True)
class GlobalTrain(Baseline):
    """One model on all clients' training samples; on a graph, with no edge cut."""

    name, title = "global-train", "Global-Train"
    pools = True

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        assert server.federation.pooled
        return replace(job, samples=server.federation.pooled)


@dataclass(frozen=True)
class Isolated(Baseline):
    """Every client trains its own model in every round, and stops on its own validation loss."""

    name, title = "isolated", "Isolated"

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        return [network]
