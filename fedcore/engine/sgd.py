"""The one local training loop: SGD on a (jobs, weights) matrix."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.engine.job import Batch, Fit, Job, cross_entropy
from fedcore.engine.paths import PlainPath, unflatten
from fedcore.engine.schedule import Schedule, step_count


def train_together(jobs: Sequence[Job], path: PlainPath) -> list[Fit]:
    """Jobs share all that `Trainer` groups them by, and come longest first.

    Nothing in the loop reads a value back from the device.
    """
    train, decay = jobs[0].train, jobs[0].train.weight_decay + jobs[0].pull
    weights = torch.stack([job.weights for job in jobs])
    statistics = torch.stack([job.statistics for job in jobs])
    shifts = _stack_given([job.shift for job in jobs])
    frozen = _stack_given([job.frozen for job in jobs])
    velocities = torch.zeros_like(weights) if train.momentum else None
    gradients = torch.empty_like(weights)
    schedule = Schedule.of(jobs, weights.device)
    mixed = train.mixed_precision and weights.is_cuda

    active = 0
    for step, sizes in enumerate(schedule.sizes):
        if len(sizes) != active:  # jobs that have finished drop off the end
            active = len(sizes)
            current, gradient = weights[:active], gradients[:active]
            parameters = path.bind(current, statistics[:active], training=True)
            pieces = unflatten(gradient, path.parameters)
        with torch.autocast(weights.device.type, torch.bfloat16, enabled=mixed):
            loss = _loss(jobs, schedule, step, path)
        derivatives = torch.autograd.grad(loss, parameters, materialize_grads=True)
        for piece, derivative in zip(pieces, derivatives, strict=True):
            piece.copy_(derivative)
        if train.clip:
            gradient *= train.clip / gradient.norm(dim=1, keepdim=True).clamp(min=train.clip)
        if decay:
            gradient.add_(current, alpha=decay)
        if shifts is not None:
            gradient += shifts[:active]
        if frozen is not None:
            gradient.masked_fill_(frozen[:active], 0)
        direction = gradient
        if velocities is not None:
            direction = velocities[:active]
            torch.add(gradient, direction, alpha=train.momentum, out=direction)
        current.sub_(direction, alpha=train.lr)

    last = [None] * len(jobs) if velocities is None else velocities.unbind()
    done = zip(jobs, weights.unbind(), statistics.unbind(), last, strict=True)
    return [Fit(job, w, s, step_count(job), velocity) for job, w, s, velocity in done]


def _loss(jobs: Sequence[Job], schedule: Schedule, step: int, path: PlainPath) -> Tensor:
    """The sum of the active jobs' losses: its gradient by a job's weights is that job's own."""
    sizes, samples = schedule.sizes[step], jobs[0].samples
    active, slots = len(sizes), max(sizes)

    def now(table: Tensor) -> Tensor:
        return table[step, :active, :slots].reshape(-1)

    views = None if schedule.views is None else now(schedule.views)
    inputs, labels = samples.source.take(now(schedule.rows), views), now(schedule.labels)
    if samples.edit:
        inputs = samples.edit(inputs, now(schedule.positions))
    features, logits = path.forward(inputs)
    if all(job.losses == (cross_entropy,) for job in jobs):
        return F.cross_entropy(logits, labels, reduction="none") @ now(schedule.shares)
    together = (inputs, features, logits, labels, now(schedule.positions))
    terms = [
        term(Batch(*(tensor[row * slots : row * slots + size] for tensor in together)))
        for row, size in enumerate(sizes)
        for term in jobs[row].losses
    ]
    return torch.stack(terms).sum()


def _stack_given(rows: list[Tensor | None]) -> Tensor | None:
    """The rows as a matrix with zeros for the absent ones; None if all are absent."""
    example = next((row for row in rows if row is not None), None)
    if example is None:
        return None
    return torch.stack([torch.zeros_like(example) if row is None else row for row in rows])
