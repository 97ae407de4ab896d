"""For variants that reuse what a model computed while it was in training mode."""

from __future__ import annotations

from collections import deque

from fedcore.plugin import Batch, Fit, Job, torch


class Recorder:
    """A loss term that is zero, and keeps the features, logits and labels of the last batches."""

    def __init__(self, count: int) -> None:
        self.batches: deque[Batch] = deque(maxlen=count)

    def __call__(self, batch: Batch) -> torch.Tensor:
        features, logits = batch.features.detach(), batch.logits.detach()
        self.batches.append(
            batch._replace(inputs=None, features=features, logits=logits, passes={})
        )
        return logits.new_zeros((), requires_grad=True)


def recorded(fit: Fit) -> list[Batch]:
    """What the recorder among this fit's loss terms has kept."""
    (recorder,) = (term for term in fit.job.losses if isinstance(term, Recorder))
    return list(recorder.batches)


def recording_last_epoch(job: Job) -> Job:
    return job.with_loss(Recorder(job.batches))


def last_epoch_prototypes(fit: Fit, classes: int) -> dict[str, torch.Tensor]:
    """What a client sends: each class's mean features in the last epoch, and which it has seen."""
    batches = recorded(fit)
    features = torch.cat([batch.features for batch in batches])
    labels = torch.cat([batch.labels for batch in batches])
    members = torch.nn.functional.one_hot(labels, classes).T.to(features)
    counts = members.sum(1, keepdim=True)
    means = members @ features / counts.clamp(min=1)
    return {"prototypes": means, "prototype weights": counts.sign()}
