"""FedDecorr, which keeps the features from collapsing into a few dimensions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Job
from fedcore.core.losses import Batch, JointLoss
from fedcore.core.part import Part
from fedcore.core.state import Client, Server
from fedcore.util.options import NonNegative

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class FedDecorr(Part):
    """Adds beta * (the mean square of ZᵀZ off its diagonal) / N (Shi et al., ICLR 2023).

    Z holds the N samples' features, each standardised over the batch.
    """

    name, title = "feddecorr", "FedDecorr"
    shapes_features = True

    beta: NonNegative = 0.1

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.with_loss(JointLoss(self._loss)) if self.beta else job

    def _loss(self, batch: Batch, present: Tensor) -> Tensor:
        features, present = batch.features.view(*present.shape, -1), present[..., None]
        count, width = present.sum(1, keepdim=True), features.shape[2]
        centred = (features - (present / count).mT @ features) * present
        squares = centred.square().sum(1, keepdim=True)
        inverse_variance = (squares / (count - 1).clamp(min=1) + 1e-8).reciprocal()
        # ZZᵀ has the same sum of squares as ZᵀZ, and is far smaller.
        whole = ((centred * inverse_variance) @ centred.mT).square().sum((1, 2))
        diagonal = (squares * inverse_variance).square().sum((1, 2))
        return (whole - diagonal) * (self.beta / max(1, width * (width - 1)) / count.flatten())
