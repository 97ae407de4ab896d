"""For variants whose frozen models stay in training mode, as ATR-Bench's code leaves them."""

from __future__ import annotations

from dataclasses import replace

from fedcore.plugin import Batch, Job, Outputs, Server, torch


def with_frozen_models_in_training_mode(job: Job, server: Server) -> Job:
    """The job's last loss term sees frozen models that normalise by each batch's statistics."""
    if not len(server.statistics):  # both modes are then the same, and the job's passes are faster
        return job
    path, (*others, term) = server.federation.trainer.path, job.losses
    models = {}
    for name, each in job.passes.items():
        weights, statistics = each.frozen
        # Training mode changes the running statistics, so it gets a copy of them.
        models[name] = path.bind(weights[None], statistics.clone()[None])

    def loss(batch: Batch) -> torch.Tensor:
        with torch.no_grad():
            passes = {
                name: Outputs(*path.forward(model, batch.inputs, training=True))
                for name, model in models.items()
            }
        return term(batch._replace(passes=passes))

    return replace(job, losses=(*others, loss), passes={})
