"""Which samples each step of a job sees. It is drawn on the CPU, so it is the same everywhere."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedcore.core.job import Job
from fedcore.data.tensors import Tokens
from fedcore.util.randomness import stream


class StepBatch(NamedTuple):
    """The batches of one step. Each tensor has equally many slots for each job, in order."""

    sizes: list[int]  # the batch size of each job that still trains
    width: int | None  # of the longest text, if the samples are tokens
    positions: Tensor
    rows: Tensor
    labels: Tensor
    shares: Tensor
    views: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The number of jobs, and of slots for each."""
        return len(self.sizes), max(self.sizes)

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in self if isinstance(each, Tensor)]


@dataclass(frozen=True)
class Batches:
    """The batches of several jobs. Each tensor is (step, job, slot), and short ones are padded."""

    positions: Tensor
    rows: Tensor
    labels: Tensor
    views: Tensor | None
    shares: Tensor  # of each slot in its batch's mean; 0 for padding
    sizes: list[list[int]]  # for each step, the batch size of each job that still trains
    widths: list[int] | None = None  # for each step, if the samples are tokens

    def __iter__(self) -> Iterator[StepBatch]:
        tables = [self.positions, self.rows, self.labels, self.shares]
        if self.views is not None:
            tables.append(self.views)
        for step, sizes in enumerate(self.sizes):
            jobs, slots = len(sizes), max(sizes)
            tensors = [table[step, :jobs, :slots].reshape(-1) for table in tables]
            yield StepBatch(sizes, self.widths[step] if self.widths else None, *tensors)

    @classmethod
    def of(cls, jobs: Sequence[Job], device: torch.device) -> "Batches":
        """Draw them. The jobs share their source and settings, and the longest comes first."""
        train, source = jobs[0].train, jobs[0].samples.source
        slots = min(train.batch_size, max(len(job.samples) for job in jobs))
        table = np.zeros((3, jobs[0].steps, len(jobs), slots), np.int64)
        positions, rows, views = table
        positions.fill(-1)
        augments, counts = train.augment and source.views > 1, [len(job.samples) for job in jobs]
        for column, (job, count) in enumerate(zip(jobs, counts, strict=True)):
            if not (steps := job.steps):
                continue
            random, batches = stream(*job.key), job.batches
            epochs = range(math.ceil(steps / batches))
            order = np.full((len(epochs), batches * slots), -1)
            for epoch in epochs:
                order[epoch, :count] = random.permutation(count)[: batches * slots]
            positions[:steps, column] = chosen = order.reshape(-1, slots)[:steps]
            if augments:
                used = chosen >= 0
                views[:steps, column][used] = random.integers(source.views, size=used.sum())
        # Padding repeats a job's first sample, so no job ever meets another's.
        joined = positions.clip(min=0) + (np.cumsum(counts) - counts)[:, None]
        rows[:] = np.concatenate([job.samples.rows for job in jobs])[joined]
        labels = np.concatenate([job.samples.labels for job in jobs])[joined]
        sizes = (positions >= 0).sum(2)
        shares = (positions >= 0) / np.maximum(sizes, 1)[..., None]
        widths = None
        if isinstance(source, Tokens):
            widths = (source.lengths[rows] * (positions >= 0)).max((1, 2), initial=0).tolist()
        resident = torch.from_numpy(table).to(device)
        return cls(
            resident[0],
            resident[1],
            torch.from_numpy(labels).to(device),
            resident[2] if augments else None,
            torch.from_numpy(shares.astype(np.float32)).to(device),
            [[size for size in step if size] for step in sizes.tolist()],
            widths,
        )
