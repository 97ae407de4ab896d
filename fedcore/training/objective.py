"""The loss of one training step, for the models of several jobs at once."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor

from fedcore.core.job import Job
from fedcore.core.losses import Batch, JointLoss, Loss, MeanLoss, Outputs
from fedcore.data.tensors import Tokens
from fedcore.training.backends import Models, PlainBackend
from fedcore.training.batches import StepBatch
from fedcore.training.device import has_bfloat16

# It returns equally many values for each job, whose sum is that job's loss.
_ForCohort = Callable[[Batch, StepBatch], Tensor]


class Objective:
    def __init__(self, jobs: Sequence[Job], backend: PlainBackend) -> None:
        self._jobs, self._backend = jobs, backend
        self._mixed = jobs[0].train.mixed_precision and has_bfloat16(jobs[0].statistics.device)
        self._teachers = {name: self._teacher(name) for name in jobs[0].passes}
        self._cohort_terms, self.own_terms = _sorted_terms(jobs)
        # For each shape of step, the inputs of its forward passes and whether each one trains.
        self.forwards: dict[tuple[int, int], list[tuple[Any, bool]]] = {}

    def loss(self, step: StepBatch, models: Models) -> Tensor:
        """Return the sum of the jobs' losses. Its gradient by a job's weights is that job's own."""
        batch = self._batch(step, models)
        terms = [term(batch, step).sum() for term in self._cohort_terms]
        terms += chain(*self._own_losses(batch, step))
        return terms[0] if len(terms) == 1 else torch.stack(terms).sum()

    def job_losses(self, step: StepBatch, models: Models) -> tuple[Tensor, Batch]:
        """Return each job's loss, and what the loss terms saw."""
        batch, jobs = self._batch(step, models), len(step.sizes)
        terms = [term(batch, step).view(jobs, -1).sum(1) for term in self._cohort_terms]
        if own := self._own_losses(batch, step):
            terms.append(torch.stack([sum(each, step.shares.new_zeros(())) for each in own]))
        return sum(terms[1:], terms[0]), batch

    def _own_losses(self, batch: Batch, step: StepBatch) -> list[list[Tensor]]:
        if not any(self.own_terms):
            return []
        pairs = zip(_by_job(batch, step.sizes), self.own_terms, strict=False)
        return [[term(own) for term in own_terms] for own, own_terms in pairs]

    def _batch(self, step: StepBatch, models: Models) -> Batch:
        samples = self._jobs[0].samples
        if isinstance(samples.source, Tokens):
            inputs = samples.source.take(step.rows, width=step.width)
        else:
            inputs = samples.source.take(step.rows, step.views)
        if samples.edit:
            inputs = samples.edit(inputs, step.positions)
        self.forwards[step.shape] = []
        outputs = self._forward(models, inputs, step, training=True)
        passes = {name: self._pass(name, models, inputs, step) for name in self._teachers}
        return Batch(inputs, *outputs, step.labels, step.positions, passes)

    def _forward(self, models: Models, inputs: Tensor, step: StepBatch, training: bool) -> Outputs:
        self.forwards[step.shape].append((inputs, training))
        shares = step.shares if min(step.sizes) < max(step.sizes) else None
        if not self._mixed:
            return Outputs(*self._backend.forward(models, inputs, training, shares))
        # Only the network runs in bfloat16. Augmentation and the loss terms keep float32.
        with torch.autocast("cuda", torch.bfloat16):
            features, logits = self._backend.forward(models, inputs, training, shares)
        return Outputs(features.float(), logits.float())

    def _pass(self, name: str, models: Models, inputs: Tensor, step: StepBatch) -> Outputs:
        """Run one of the jobs' further passes."""
        teacher, edit = self._teachers[name], self._jobs[0].passes[name].edit
        if teacher:
            models = Models(*([tensor[: len(step.sizes)] for tensor in each] for each in teacher))
        if edit:
            inputs = edit(inputs, step.positions)
        return self._forward(models, inputs, step, training=teacher is None)

    def _teacher(self, name: str) -> Models | None:
        """Return the jobs' frozen models for one of their passes, if that pass has such."""
        pairs = [pair for job in self._jobs if (pair := job.passes[name].frozen)]
        if not pairs:
            return None
        models = self._backend.bind(*map(torch.stack, zip(*pairs, strict=True)))
        return Models(*([tensor.contiguous() for tensor in tensors] for tensors in models))


class _CohortTerm:
    """One call in place of the alike mean losses of several jobs."""

    def __init__(self, terms: list[MeanLoss]) -> None:
        self._term = terms[0]
        self._tables = list(map(_JoinedTable, zip(*(term.own for term in terms), strict=True)))

    def __call__(self, batch: Batch, step: StepBatch) -> Tensor:
        rows = [table.rows_for(step) for table in self._tables]
        return self._term.function(batch, *self._term.shared, *rows) * step.shares


def _joint(term: JointLoss, batch: Batch, step: StepBatch) -> Tensor:
    return term.function(batch, step.shares.view(step.shape).sign())


class _JoinedTable:
    """The jobs' tables, one below the other."""

    def __init__(self, tables: Sequence[Tensor]) -> None:
        self._rows = torch.cat(list(tables))
        ends = list(accumulate(map(len, tables)))
        bounds = torch.tensor([[0, *ends[:-1]], [end - 1 for end in ends]])
        self._first, self._last = bounds.to(self._rows.device)[..., None]

    def rows_for(self, step: StepBatch) -> Tensor:
        first, last = self._first[: len(step.sizes)], self._last[: len(step.sizes)]
        # Padding has the position -1, and a table of one row serves every position.
        places = (first + step.positions.view(step.shape)).clamp(first, last)
        return self._rows.index_select(0, places.view(-1))


def _sorted_terms(jobs: Sequence[Job]) -> tuple[list[_ForCohort], list[list[Loss]]]:
    """Return the terms that one call computes for all jobs, and each job's other terms."""
    cohort_terms, served = list[_ForCohort](), set()
    for place, terms in enumerate(zip(*(job.losses for job in jobs), strict=False)):
        if isinstance(terms[0], MeanLoss) and all(map(terms[0].is_like, terms)):
            cohort_terms.append(_CohortTerm(list(terms)))
            served.add(place)
        elif isinstance(terms[0], JointLoss) and all(term == terms[0] for term in terms):
            cohort_terms.append(partial(_joint, terms[0]))
            served.add(place)
    own = [[term for place, term in enumerate(job.losses) if place not in served] for job in jobs]
    return cohort_terms, own


def _by_job(batch: Batch, sizes: list[int]) -> list[Batch]:
    passes = {
        name: list(map(Outputs, _split(features, sizes), _split(logits, sizes)))
        for name, (features, logits) in batch.passes.items()
    }
    pieces = zip(*(_split(tensor, sizes) for tensor in batch[:-1]), strict=True)
    return [
        Batch._make((*own, {name: outputs[row] for name, outputs in passes.items()}))
        for row, own in enumerate(pieces)
    ]


def _split(tensor: Tensor, sizes: list[int]) -> list[Tensor]:
    """Return each job's rows, without the padding of a short batch."""
    if len(sizes) == 1:
        return [tensor]
    slots = max(sizes)
    pieces = zip(tensor.split(slots), sizes, strict=True)
    return [piece if size == slots else piece[:size] for piece, size in pieces]
