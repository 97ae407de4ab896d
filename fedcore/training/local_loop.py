"""The one local training loop. It trains the models of several jobs at once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fedcore.core.job import Fit, Job
from fedcore.training.backends import Models, PlainBackend, flat_matrix, unflatten
from fedcore.training.batches import Batches, StepBatch
from fedcore.training.cuda_graphs import CudaGraphs, TakeStep, is_capturable
from fedcore.training.flop_meter import FlopMeter
from fedcore.training.objective import Objective
from fedcore.training.optimizers import OPTIMIZERS, Optimizer
from fedcore.training.ruled_step import RuledSteps


class _Stacked(NamedTuple):
    """The jobs' vectors, as one (jobs, *shape) tensor for each parameter. A list may be empty."""

    weights: list[Tensor]
    shifts: list[Tensor]
    frozen: list[Tensor]
    anchors: list[Tensor]

    def first(self, count: int) -> "_Stacked":
        return _Stacked(*([tensor[:count] for tensor in tensors] for tensors in self))


def train_together(
    jobs: Sequence[Job],
    backend: PlainBackend,
    meter: FlopMeter | None = None,
    graphs: CudaGraphs | None = None,
) -> list[Fit]:
    """Return a fit for each job. The jobs share their settings, and the longest comes first.

    Nothing in the loop reads a value back from the device.
    """
    training = _Training(jobs, backend, meter)
    batches = Batches.of(jobs, jobs[0].statistics.device)
    take_step: TakeStep = training.take_step
    if graphs and not any(training.objective.own_terms) and is_capturable(jobs[0]):
        take_step = graphs.replaying(take_step, training.state, batches)
    for batch in batches:
        take_step(batch)
        if not jobs[0].rule:  # a rule's passes are noted as it makes them
            training.note_passes(batch, training.repeats)
    return training.fits()


class _Training:
    """The models of several jobs while they train. A step changes their tensors in place."""

    def __init__(self, jobs: Sequence[Job], backend: PlainBackend, meter: FlopMeter | None) -> None:
        self._jobs, self._backend, self._meter = jobs, backend, meter
        self._stacked = _stack(jobs, backend)
        rows = torch.stack([job.statistics for job in jobs])
        self._statistics = [t.contiguous() for t in unflatten(rows, backend.statistics.values())]
        self._optimizer = OPTIMIZERS[jobs[0].train.optimizer](jobs[0].train, self._stacked.weights)
        self.repeats = jobs[0].tether.steps if jobs[0].tether else 1
        self._views: dict[int, tuple[_Stacked, Models]] = {}
        self.objective = Objective(jobs, backend)
        self._ruled: RuledSteps | None = None
        if jobs[0].rule:
            trained = Models(self._stacked.weights, self._statistics)
            self._ruled = RuledSteps(jobs, backend, self.objective, trained, self.note_passes)

    @property
    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        stacked = self._stacked
        return [*stacked.weights, *stacked.anchors, *self._statistics, *self._optimizer.state]

    def take_step(self, batch: StepBatch) -> None:
        # Jobs that have finished drop off the end.
        current, (leaves, statistics) = self._first(len(batch.sizes))
        for _ in range(self.repeats):
            if self._ruled:
                gradients = self._ruled.gradients(batch)
            else:
                models = Models(self._backend.from_memory_order(leaves), statistics)
                gradients = _gradients(self.objective.loss(batch, models), leaves)
            if gradients:
                _step(self._jobs[0], self._optimizer, current, gradients)
        if tether := self._jobs[0].tether:
            torch._foreach_lerp_(current.anchors, current.weights, tether.follows)

    def note_passes(self, batch: StepBatch, times: int = 1) -> None:
        if self._meter:
            clients = [job.samples.client for job in self._jobs]
            for inputs, trains in self.objective.forwards[batch.shape] * times:
                self._meter.note(inputs, clients, batch.sizes, trains)

    def fits(self) -> list[Fit]:
        def by_job(parameters: list[Tensor]) -> tuple[Tensor, ...]:
            return flat_matrix(self._backend.from_memory_order(parameters)).unbind()

        weights = by_job(self._stacked.anchors or self._stacked.weights)
        statistics: Sequence[Tensor] = [job.statistics for job in self._jobs]
        velocities: Sequence[Tensor | None] = [None] * len(weights)
        if self._statistics:
            statistics = flat_matrix(self._statistics).unbind()
        if self._optimizer.velocities:
            velocities = by_job(self._optimizer.velocities)
        states = self._ruled.final_states() if self._ruled else [{}] * len(weights)
        return [
            Fit(job, weights[row], statistics[row], job.steps, velocities[row], (), states[row])
            for row, job in enumerate(self._jobs)
        ]

    def _first(self, count: int) -> tuple[_Stacked, Models]:
        """Return views of the first few jobs' tensors, and the same as models to run."""
        if count not in self._views:
            current = self._stacked.first(count)
            leaves = [tensor.detach().requires_grad_() for tensor in current.weights]
            statistics = [tensor[:count] for tensor in self._statistics]
            self._views[count] = current, Models(leaves, statistics)
        return self._views[count]


def _gradients(loss: Tensor, leaves: list[Tensor]) -> list[Tensor]:
    """Return contiguous gradients that share no memory, so that a step may change them in place."""
    gradients, seen = [], set()
    for gradient in torch.autograd.grad(loss, leaves, materialize_grads=True):
        storage = gradient.untyped_storage()
        gradients.append(gradient.contiguous() if storage not in seen else _copy(gradient))
        seen.add(storage)
    return gradients


def _step(job: Job, optimizer: Optimizer, current: _Stacked, gradients: list[Tensor]) -> None:
    """Clip the loss's gradients, add the job's penalties to them, and move the weights."""
    weights, decay, pull = current.weights, job.train.weight_decay, job.pull
    if job.train.clip:
        if not job.clips_frozen:
            for gradient, mask in zip(gradients, current.frozen, strict=True):
                gradient.masked_fill_(mask, 0)
        _clip(gradients, job.train.clip)
    if current.shifts:
        torch._foreach_add_(gradients, current.shifts)
    if job.tether:
        torch._foreach_add_(gradients, current.anchors, alpha=-job.tether.strength)
        pull += job.tether.strength
    if not optimizer.decouples_decay:
        decay += pull  # the kernel adds decay * w to the gradient, which saves a pass
    elif pull:
        torch._foreach_add_(gradients, weights, alpha=pull)

    before = [tensor.clone() for tensor in weights] if current.frozen else []
    optimizer.step(weights, gradients, decay)
    for index, mask in enumerate(current.frozen):
        torch.where(mask, before[index], weights[index], out=weights[index])
        if optimizer.velocities:
            optimizer.velocities[index][: len(mask)].masked_fill_(mask, 0)


def _clip(gradients: list[Tensor], bound: float) -> None:
    """Scale each model's gradient down to a norm of at most `bound`."""
    rows = [each.view(len(each), -1) for each in gradients]
    if len(rows[0]) == 1:  # one call then serves all the tensors
        norms = torch.stack(torch._foreach_norm(rows)).norm()
    else:
        norms = torch.stack([each.norm(dim=1, keepdim=True) for each in rows]).norm(dim=0)
    if norms.is_cpu and (norms <= bound).all():  # a GPU would have to be waited for
        return
    factors = bound / norms.clamp(min=bound)
    if factors.ndim:
        for each in rows:
            each.mul_(factors)
    else:
        torch._foreach_mul_(rows, factors)


def _stack(jobs: Sequence[Job], backend: PlainBackend) -> _Stacked:
    weights = _by_parameter([job.weights for job in jobs], backend)
    return _Stacked(
        weights=weights,
        shifts=_by_parameter([job.shift for job in jobs], backend),
        frozen=_by_parameter([job.frozen for job in jobs], backend),
        anchors=[tensor.clone() for tensor in weights] if jobs[0].tether else [],
    )


def _by_parameter(rows: list[Tensor | None], backend: PlainBackend) -> list[Tensor]:
    """Copy flat rows into one tensor for each parameter. An absent row counts as zeros."""
    example = next((row for row in rows if row is not None), None)
    if example is None:
        return []
    if all(row is example for row in rows):
        matrix = example.expand(len(rows), -1)
    else:
        matrix = torch.stack([torch.zeros_like(example) if row is None else row for row in rows])
    views = unflatten(matrix, backend.parameters.values())
    return list(map(_copy, backend.to_memory_order(views)))


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
