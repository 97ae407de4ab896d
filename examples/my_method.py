from dataclasses import replace

import numpy as np
import torch

from fedcore.plugin import Batch, Client, Job, Part, Server, sample_losses


class Balanced(Part):
    """Each client weights its samples so that every class it holds counts the same."""

    name, title = "balanced", "Balanced"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        labels = client.samples.labels
        rarity = 1 / np.bincount(labels)[labels]
        weights = server.weights.new_tensor(rarity / rarity.mean())

        def loss(batch: Batch) -> torch.Tensor:
            return (weights[batch.positions] * sample_losses(batch.logits, batch.labels)).mean()

        return replace(job, losses=(loss, *job.losses[1:]))
