"""The loss of one training step, for the models of several jobs at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedcore.core.job import Job
from fedcore.core.losses import Batch, MeanLoss, Outputs
from fedcore.training.backends import Models, PlainBackend
from fedcore.training.batches import Batches
from fedcore.training.device import has_bfloat16
from fedcore.training.flop_meter import FlopMeter


class Objective:
    def __init__(self, jobs: Sequence[Job], backend: PlainBackend, meter: FlopMeter | None) -> None:
        self._jobs, self._backend, self._meter = jobs, backend, meter
        device = jobs[0].statistics.device
        self.batches = Batches.of(jobs, device)
        self._mixed = jobs[0].train.mixed_precision and has_bfloat16(device)
        self._teachers = {name: self._teacher(name) for name in jobs[0].passes}
        # If all jobs start with the same mean loss, one call serves them all.
        main = jobs[0].losses[0]
        is_shared = all(job.losses[0] == main for job in jobs)
        self._shared = main if is_shared and isinstance(main, MeanLoss) else None
        self._own_terms = [job.losses[1:] if self._shared else job.losses for job in jobs]

    def loss(self, step: int, models: Models) -> Tensor:
        """Return the sum of the jobs' losses. Its gradient by a job's weights is that job's own."""
        batches, samples = self.batches, self._jobs[0].samples
        sizes = batches.sizes[step]
        active, slots = len(sizes), max(sizes)

        def now(table: Tensor) -> Tensor:
            return table[step, :active, :slots].reshape(-1)

        views = None if batches.views is None else now(batches.views)
        inputs, labels = samples.source.take(now(batches.rows), views), now(batches.labels)
        if samples.edit:
            inputs = samples.edit(inputs, now(batches.positions))
        features, logits = self._forward(models, inputs, sizes, training=True)
        terms = []
        if self._shared:
            terms.append((self._shared.of_samples(logits, labels) * now(batches.shares)).sum())
        if not any(self._own_terms):
            return terms[0]

        positions = now(batches.positions)
        passes = {
            name: self._pass(name, models, inputs, positions, sizes) for name in self._teachers
        }
        by_job = [_split(each, sizes) for each in (inputs, features, logits, labels, positions)]
        for row, own in enumerate(zip(*by_job, strict=True)):
            batch = Batch._make((*own, {name: outputs[row] for name, outputs in passes.items()}))
            terms += [term(batch) for term in self._own_terms[row]]
        return torch.stack(terms).sum()

    def _forward(self, models: Models, inputs: Tensor, sizes: list[int], training: bool) -> Outputs:
        if self._meter:
            self._meter.note(inputs, [job.samples.client for job in self._jobs], sizes, training)
        if not self._mixed:
            return Outputs(*self._backend.forward(models, inputs, training))
        # Only the network runs in bfloat16. Augmentation and the loss terms keep float32.
        with torch.autocast("cuda", torch.bfloat16):
            features, logits = self._backend.forward(models, inputs, training)
        return Outputs(features.float(), logits.float())

    def _pass(
        self, name: str, models: Models, inputs: Tensor, positions: Tensor, sizes: list[int]
    ) -> list[Outputs]:
        """Run one of the jobs' further passes, and return each job's outputs."""
        teacher, edit = self._teachers[name], self._jobs[0].passes[name].edit
        if teacher:
            models = Models(*([tensor[: len(sizes)] for tensor in each] for each in teacher))
        if edit:
            inputs = edit(inputs, positions)
        features, logits = self._forward(models, inputs, sizes, training=teacher is None)
        return list(map(Outputs, _split(features, sizes), _split(logits, sizes)))

    def _teacher(self, name: str) -> Models | None:
        """Return the jobs' frozen models for one of their passes, if that pass has such."""
        pairs = [pair for job in self._jobs if (pair := job.passes[name].frozen)]
        if not pairs:
            return None
        models = self._backend.bind(*map(torch.stack, zip(*pairs, strict=True)))
        return models._replace(parameters=[tensor.contiguous() for tensor in models.parameters])


def _split(tensor: Tensor, sizes: list[int]) -> list[Tensor]:
    """Return each job's rows, without the padding of a short batch."""
    if len(sizes) == 1:
        return [tensor]
    slots = max(sizes)
    pieces = zip(tensor.split(slots), sizes, strict=True)
    return [piece if size == slots else piece[:size] for piece, size in pieces]
