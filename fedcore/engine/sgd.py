"""The one local training loop: SGD on the models of several jobs at once."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.engine.job import Batch, Fit, Job, cross_entropy
from fedcore.engine.paths import Models, PlainPath, unflatten
from fedcore.engine.schedule import Schedule, step_count


def train_together(jobs: Sequence[Job], path: PlainPath) -> list[Fit]:
    """Jobs share all that `Trainer` groups them by, and come longest first.

    Nothing in the loop reads a value back from the device.
    """
    train, like = jobs[0].train, list(path.parameters.values())
    weights = _by_parameter([job.weights for job in jobs], like)
    velocities = [torch.zeros_like(tensor) for tensor in weights] if train.momentum else []
    shifts = _by_parameter([job.shift for job in jobs], like)
    frozen = _by_parameter([job.frozen for job in jobs], like)
    statistics = torch.stack([job.statistics for job in jobs])
    schedule = Schedule.of(jobs, statistics.device)
    mixed = train.mixed_precision and statistics.is_cuda

    active = 0
    for step, sizes in enumerate(schedule.sizes):
        if len(sizes) != active:  # jobs that have finished drop off the end
            active = len(sizes)
            current, velocity, shift, still = (
                [tensor[:active] for tensor in each]
                for each in (weights, velocities, shifts, frozen)
            )
            leaves = [tensor.detach().requires_grad_() for tensor in current]
            models = Models(leaves, unflatten(statistics[:active], path.statistics.values()))
        with torch.autocast("cuda", torch.bfloat16) if mixed else nullcontext():
            loss = _loss(jobs, schedule, step, path, models)
        gradient = [
            g.contiguous() for g in torch.autograd.grad(loss, leaves, materialize_grads=True)
        ]
        decay = train.weight_decay + jobs[0].pull
        if train.clip:
            gradient = _clipped(gradient, train.clip)
        if shift:
            gradient = list(torch._foreach_add(gradient, shift))
        if still:
            decayed, decay = torch._foreach_add(gradient, current, alpha=decay), 0
            gradient = [g.masked_fill_(mask, 0) for g, mask in zip(decayed, still, strict=True)]
        # torch.optim's own kernel, without the seconds that its first optimiser takes to import.
        torch._fused_sgd_(
            current, gradient, velocity, weight_decay=decay, momentum=train.momentum, lr=train.lr,
            dampening=0, nesterov=False, maximize=False, is_first_step=False,
        )  # fmt: skip

    last = _by_job(velocities) if velocities else [None] * len(jobs)
    done = zip(jobs, _by_job(weights), statistics.unbind(), last, strict=True)
    return [Fit(job, w, s, step_count(job), v) for job, w, s, v in done]


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    if logits.shape[0] >= 256 and logits.shape[1] < 16:  # too few classes to fill a vector
        return F.cross_entropy(logits.T[None], labels[None], reduction="none")[0]
    return F.cross_entropy(logits, labels, reduction="none")


def _clipped(gradient: list[Tensor], bound: float) -> list[Tensor]:
    norms = torch.stack([g.reshape(len(g), -1).norm(dim=1) for g in gradient]).norm(dim=0)
    factors = bound / norms.clamp(min=bound)
    return [g * factors.view(-1, *[1] * (g.ndim - 1)) for g in gradient]


def _loss(
    jobs: Sequence[Job], schedule: Schedule, step: int, path: PlainPath, models: Models
) -> Tensor:
    """The sum of the active jobs' losses: its gradient by a job's weights is that job's own."""
    sizes, samples = schedule.sizes[step], jobs[0].samples
    active, slots = len(sizes), max(sizes)

    def now(table: Tensor) -> Tensor:
        return table[step, :active, :slots].reshape(-1)

    views = None if schedule.views is None else now(schedule.views)
    inputs, labels = samples.source.take(now(schedule.rows), views), now(schedule.labels)
    if samples.edit:
        inputs = samples.edit(inputs, now(schedule.positions))
    features, logits = path.forward(models, inputs, training=True)
    if all(job.losses == (cross_entropy,) for job in jobs):
        return cross_entropies(logits, labels) @ now(schedule.shares)
    together = (inputs, features, logits, labels, now(schedule.positions))
    terms = [
        term(Batch(*(tensor[row * slots : row * slots + size] for tensor in together)))
        for row, size in enumerate(sizes)
        for term in jobs[row].losses
    ]
    return torch.stack(terms).sum()


def _by_parameter(rows: list[Tensor | None], like: list[Tensor]) -> list[Tensor]:
    """Flat rows as one (jobs, *shape) tensor a parameter: zeros if absent, nothing if all are."""
    example = next((row for row in rows if row is not None), None)
    if example is None:
        return []
    if all(row is example for row in rows):
        matrix = example.expand(len(rows), -1)
    else:
        matrix = torch.stack([torch.zeros_like(example) if row is None else row for row in rows])
    return [view.clone(memory_format=torch.contiguous_format) for view in unflatten(matrix, like)]


def _by_job(tensors: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.cat([tensor.view(len(tensor), -1) for tensor in tensors], dim=1).unbind()
