"""FedNTD, which keeps clients from forgetting what the global model knows of other classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Job, Pass
from fedcore.core.losses import Batch, MeanLoss
from fedcore.core.part import Part
from fedcore.core.state import Client, Server
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class FedNtd(Part):
    """Not-true distillation (Lee et al., NeurIPS 2022).

    The local loss gains beta * tau^2 * KL(global || local). Both distributions are softmaxes at
    temperature tau over all classes but the sample's own.
    """

    name, title = "fedntd", "FedNTD"
    needs_classes = True

    beta: NonNegative = 1.0
    tau: Positive = 1.0

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        passes = {"global": Pass((server.weights, server.statistics))}
        return job.with_loss(MeanLoss(self.distil), passes)

    def distil(self, batch: Batch) -> Tensor:
        classes = torch.arange(batch.logits.shape[1], device=batch.labels.device)
        true = classes == batch.labels[:, None]
        student, teacher = (
            (logits / self.tau).masked_fill(true, -torch.inf).log_softmax(1)
            for logits in (batch.logits, batch.passes["global"].logits)
        )
        divergence = teacher.exp() * (teacher - student).masked_fill(true, 0)
        return self.beta * self.tau**2 * divergence.sum(1)
