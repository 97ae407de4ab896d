"""Two baselines without federation: training on all the data, and training alone.

Neither sends anything, and neither holds clients out as unseen.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.job import Job
from fedcore.core.part import Baseline
from fedcore.core.state import Client, Server

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class GlobalTrain(Baseline):
    """Trains one model on all clients' training samples; on a graph, no edge is cut."""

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
