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
from fedcore.util.arrays import Array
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

    def one_by_one(self) -> Iterator["StepBatch"]:
        """Yield a step for each slot, in which every job has one row, be it only padding."""
        tables = [
            each.unflatten(0, self.shape).transpose(0, 1).contiguous() for each in self.tensors
        ]
        whole = self.shares.new_ones(len(self.sizes))
        for row in zip(*tables, strict=True):
            yield StepBatch([1] * len(self.sizes), self.width, *row)._replace(shares=whole)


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
            tensors = [table[step, :jobs, :slots].flatten(0, 1) for table in tables]
            yield StepBatch(sizes, self.widths[step] if self.widths else None, *tensors)

    @classmethod
    def of(cls, jobs: Sequence[Job], device: torch.device, second: bool = False) -> "Batches":
        """Draw them. The jobs share their source and settings, and the longest comes first.

        If a step takes a pair of batches, these are the first ones, or else the `second`.
        """
        train, source = jobs[0].train, jobs[0].samples.source
        counts = [len(job.samples) for job in jobs]
        drawn = [_drawn(job, min(train.batch_size, max(counts))) for job in jobs]
        if jobs[0].rule and jobs[0].rule.pairs:
            drawn = [_one_of_each_pair(each, second) for each in drawn]
        slots = max(each.shape[2] for each in drawn)
        table = np.zeros((3, drawn[0].shape[1], len(jobs), slots), np.int64)
        positions, rows, _ = table
        positions.fill(-1)
        is_training = np.zeros(positions.shape[:2], bool)
        for column, each in enumerate(drawn):
            _, steps, own_slots = each.shape
            table[::2, :steps, column, :own_slots] = each
            is_training[:steps, column] = True
        # Padding repeats a job's first sample, so no job ever meets another's.
        joined = positions.clip(min=0) + (np.cumsum(counts) - counts)[:, None]
        rows[:] = np.concatenate([job.samples.rows for job in jobs])[joined]
        labels = np.concatenate([job.samples.labels for job in jobs])[joined]
        sizes = np.maximum((positions >= 0).sum(2), is_training)  # a Poisson batch may be empty
        shares = (positions >= 0) / np.maximum(sizes, 1)[..., None]
        widths = None
        if isinstance(source, Tokens):
            widths = (source.lengths[rows] * (positions >= 0)).max((1, 2), initial=1).tolist()
        resident = torch.from_numpy(table).to(device)
        return cls(
            resident[0],
            resident[1],
            torch.from_numpy(labels).to(device),
            resident[2] if _augments(jobs[0]) else None,
            torch.from_numpy(shares.astype(np.float32)).to(device),
            [[size for size in step if size] for step in sizes.tolist()],
            widths,
        )


def _augments(job: Job) -> bool:
    return job.train.augment and job.samples.source.views > 1


def _drawn(job: Job, slots: int) -> Array:
    """Return a (2, steps, slots) array of positions and their views. Padding is at position -1."""
    if not (steps := job.steps):
        return np.zeros((2, 0, slots), np.int64)
    random = stream(*job.key)
    chosen = _poisson(job, steps, random) if job.poisson else _shuffled(job, steps, slots, random)
    drawn = np.zeros((2, *chosen.shape), np.int64)
    drawn[0] = chosen
    if _augments(job):
        used = chosen >= 0
        drawn[1][used] = random.integers(job.samples.source.views, size=used.sum())
    return drawn


def _shuffled(job: Job, steps: int, slots: int, random: np.random.Generator) -> Array:
    count, batches = len(job.samples), job.batches
    order = np.full((math.ceil(steps / batches), batches * slots), -1)
    for epoch in order:
        epoch[:count] = random.permutation(count)[: batches * slots]
    return order.reshape(-1, slots)[:steps]


def _poisson(job: Job, steps: int, random: np.random.Generator) -> Array:
    count = len(job.samples)
    batches = [
        np.flatnonzero(random.random(count) < job.train.batch_size / count) for _ in range(steps)
    ]
    chosen = np.full((steps, max(1, *map(len, batches))), -1)
    for row, batch in zip(chosen, batches, strict=True):
        row[: len(batch)] = batch
    return chosen


def _one_of_each_pair(drawn: Array, second: bool) -> Array:
    steps = drawn.shape[1]
    return drawn[:, np.minimum(np.arange(0, steps, 2) + second, steps - 1)]
