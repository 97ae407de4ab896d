"""MOON, which adds a contrastive loss between the features of three models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Fit, Job, Pass
from fedcore.core.losses import Batch, MeanLoss
from fedcore.core.part import Part
from fedcore.core.state import Client, Server, Update
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Moon(Part):
    """Pulls features towards the global model's, and away from the client's previous model's.

    With g and p the cosines of the features with those two, the local loss gains

        -mu * log(exp(g / tau) / (exp(g / tau) + exp(p / tau))).

    A client that has no previous model trains without the term (Li et al., CVPR 2021).
    """

    name, title = "moon", "MOON"
    shapes_features = True

    mu: NonNegative = 1.0
    tau: Positive = 0.5

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "previous weights" not in client.memory:
            return job
        previous = client.memory["previous weights"], client.memory["previous statistics"]
        passes = {"global": Pass((server.weights, server.statistics)), "previous": Pass(previous)}
        return job.with_loss(MeanLoss(self.contrast), passes)

    def contrast(self, batch: Batch) -> Tensor:
        local, towards, away = (
            torch.nn.functional.normalize(outputs.features, eps=1e-8)
            for outputs in (batch, batch.passes["global"], batch.passes["previous"])
        )
        gaps = (local * (away - towards)).sum(1)  # p - g
        return self.mu * torch.nn.functional.softplus(gaps / self.tau)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        model = {"previous weights": fit.weights, "previous statistics": fit.statistics}
        return update.keeping(model)
