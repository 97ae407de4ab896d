"""MOON, which adds a contrastive loss between the features of three models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Fit, Job, Pass
from fedcore.core.losses import Batch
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
        return job.with_loss(self.contrast, passes)

    def contrast(self, batch: Batch) -> Tensor:
        towards = torch.cosine_similarity(batch.features, batch.passes["global"].features)
        away = torch.cosine_similarity(batch.features, batch.passes["previous"].features)
        return self.mu * torch.nn.functional.softplus((away - towards) / self.tau).mean()

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        model = {"previous weights": fit.weights, "previous statistics": fit.statistics}
        return update.keeping(model)
