"""The one local training loop: SGD on the models of several jobs at once."""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from fedcore.core.job import Batch, Fit, Job, Outputs, sample_losses, task_loss
from fedcore.training.backends import Models, PlainBackend, unflatten
from fedcore.training.batches import Batches
from fedcore.training.device import has_bfloat16
from fedcore.training.flop_meter import FlopMeter


def train_together(
    jobs: Sequence[Job], path: PlainBackend, meter: FlopMeter | None = None
) -> list[Fit]:
    """Jobs share all that `Trainer` groups them by, and come longest first.

    Nothing in the loop reads a value back from the device.
    """
    train, like = jobs[0].train, list(path.parameters.values())
    weights = _by_parameter([job.weights for job in jobs], like)
    velocities = [torch.zeros_like(tensor) for tensor in weights] if train.momentum else []
    shifts = _by_parameter([job.shift for job in jobs], like)
    frozen = _by_parameter([job.frozen for job in jobs], like)
    tether = jobs[0].tether
    anchors = [tensor.clone() for tensor in weights] if tether else []
    statistics = torch.stack([job.statistics for job in jobs])
    teachers = {name: _frozen(jobs, name, path) for name in jobs[0].passes}
    schedule = Batches.of(jobs, statistics.device)
    mixed = train.mixed_precision and has_bfloat16(statistics.device)

    active, repeats = 0, tether.steps if tether else 1
    for (step, sizes), repeat in product(enumerate(schedule.sizes), range(repeats)):
        if len(sizes) != active:  # jobs that have finished drop off the end
            active = len(sizes)
            current, velocity, shift, still, anchor = (
                [tensor[:active] for tensor in each]
                for each in (weights, velocities, shifts, frozen, anchors)
            )
            leaves = [tensor.detach().requires_grad_() for tensor in current]
            models = Models(leaves, unflatten(statistics[:active], path.statistics.values()))
        loss = _loss(jobs, schedule, step, path, models, teachers, meter, mixed)
        gradient = [
            g.contiguous() for g in torch.autograd.grad(loss, leaves, materialize_grads=True)
        ]
        decay = train.weight_decay + jobs[0].pull
        if train.clip:
            gradient = _clipped(gradient, train.clip)
        if shift:
            gradient = list(torch._foreach_add(gradient, shift))
        if tether:
            gradient = list(torch._foreach_add(gradient, anchor, alpha=-tether.strength))
            decay += tether.strength
        if still:
            decayed, decay = torch._foreach_add(gradient, current, alpha=decay), 0
            gradient = [g.masked_fill_(mask, 0) for g, mask in zip(decayed, still, strict=True)]
        # torch.optim's own kernel, without the seconds that its first optimiser takes to import.
        torch._fused_sgd_(
            current, gradient, velocity, weight_decay=decay, momentum=train.momentum, lr=train.lr,
            dampening=0, nesterov=False, maximize=False, is_first_step=False,
        )  # fmt: skip
        if tether and repeat + 1 == repeats:
            torch._foreach_lerp_(anchor, current, tether.follows)

    last = _by_job(velocities) if velocities else [None] * len(jobs)
    done = zip(jobs, _by_job(anchors or weights), statistics.unbind(), last, strict=True)
    return [Fit(job, w, s, job.steps, v) for job, w, s, v in done]


def _clipped(gradient: list[Tensor], bound: float) -> list[Tensor]:
    norms = torch.stack([g.reshape(len(g), -1).norm(dim=1) for g in gradient]).norm(dim=0)
    factors = bound / norms.clamp(min=bound)
    return [g * factors.view(-1, *[1] * (g.ndim - 1)) for g in gradient]


def _frozen(jobs: Sequence[Job], name: str, path: PlainBackend) -> Models | None:
    """The jobs' frozen models for one of their passes, if it has such."""
    pairs = [pair for job in jobs if (pair := job.passes[name].frozen)]
    if not pairs:
        return None
    models = path.bind(*(torch.stack(rows) for rows in zip(*pairs, strict=True)))
    return models._replace(parameters=[tensor.contiguous() for tensor in models.parameters])


def _loss(
    jobs: Sequence[Job],
    schedule: Batches,
    step: int,
    path: PlainBackend,
    models: Models,
    teachers: dict[str, Models | None],
    meter: FlopMeter | None,
    mixed: bool,
) -> Tensor:
    """The sum of the active jobs' losses: its gradient by a job's weights is that job's own."""
    sizes, samples = schedule.sizes[step], jobs[0].samples
    active, slots = len(sizes), max(sizes)

    def now(table: Tensor) -> Tensor:
        return table[step, :active, :slots].reshape(-1)

    def by_job(tensor: Tensor) -> list[Tensor]:
        pieces = zip(tensor.split(slots) if active > 1 else [tensor], sizes, strict=True)
        return [piece if size == slots else piece[:size] for piece, size in pieces]

    def forward(models: Models, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        if meter:
            meter.note(inputs, [job.samples.client for job in jobs], sizes, training)
        if not mixed:
            return path.forward(models, inputs, training)
        # Only the network runs in bfloat16. Augmentation and the loss terms keep float32.
        with torch.autocast("cuda", torch.bfloat16):
            features, logits = path.forward(models, inputs, training)
        return features.float(), logits.float()

    views = None if schedule.views is None else now(schedule.views)
    inputs, labels = samples.source.take(now(schedule.rows), views), now(schedule.labels)
    if samples.edit:
        inputs = samples.edit(inputs, now(schedule.positions))
    features, logits = forward(models, inputs, training=True)
    usual = all(job.losses[0] is task_loss for job in jobs)  # then one call serves them all
    terms = [(sample_losses(logits, labels) * now(schedule.shares)).sum()] if usual else []
    if usual and all(len(job.losses) == 1 for job in jobs):
        return terms[0]

    passes, positions = {}, now(schedule.positions)
    for name, teacher in teachers.items():
        edit = jobs[0].passes[name].edit
        runs = Models(*([t[:active] for t in each] for each in teacher)) if teacher else models
        outputs = forward(runs, edit(inputs, positions) if edit else inputs, not teacher)
        passes[name] = list(map(Outputs, *map(by_job, outputs)))
    together = map(by_job, (inputs, features, logits, labels, positions))
    for row, own in enumerate(zip(*together, strict=True)):
        batch = Batch._make((*own, {name: outputs[row] for name, outputs in passes.items()}))
        terms += [term(batch) for term in jobs[row].losses[usual:]]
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
