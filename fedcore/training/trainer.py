"""Runs the jobs and queries that methods, rules and metrics hand over."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from fedcore.core.decoder import Decoder
from fedcore.core.job import Fit, Job, Query, Score
from fedcore.core.losses import SampleLosses, sample_losses
from fedcore.core.network import Classifier, trainable_parameters
from fedcore.core.samples import Source
from fedcore.core.trainer import Decoding, Fallbacks, Prompt
from fedcore.training.backends import PlainBackend, choose_backend, flatten
from fedcore.training.backends.plain import replacing
from fedcore.training.cuda_graphs import CudaGraphs, can_capture
from fedcore.training.decoding import written_texts
from fedcore.training.flop_meter import FlopMeter
from fedcore.training.gpu_memory import GpuMemoryError
from fedcore.training.local_loop import train_together
from fedcore.training.phases import fit_in_phases
from fedcore.training.workers import R, T, Workers
from fedcore.util.errors import UserError
from fedcore.util.grouping import grouped
from fedcore.util.randomness import Key, torch_seeded

# Bytes for the models that run together. More than its cache holds gains a CPU nothing.
MEMORY_BUDGET = {"cpu": 32 * 2**20, "cuda": 2**30}
_COPIES_OF_WEIGHTS = 4  # with their gradient, momentum, and a shift or a frozen model
_VALUES_PER_PASS = 2**18  # input values that one model scores at a time


@dataclass(eq=False)
class _Piece:
    """Some of a query's samples."""

    query: Query
    positions: range

    def __len__(self) -> int:
        return len(self.positions)


class Trainer:
    """Implements `AnyTrainer`, which describes the public methods."""

    def __init__(
        self,
        network: Classifier,
        device: torch.device,
        threads: int = 1,
        path: str = "auto",
        losses: SampleLosses = sample_losses,
    ) -> None:
        """`path` names the back end, and `losses` is what `score` reports."""
        self.device, self.network, self._losses = device, network.to(device), losses
        self.backend = choose_backend(network, device, path)
        self.path = self.backend  # its released name
        if not self.backend.parameters:
            raise UserError(
                "model: all of its weights are frozen, so none would train; unfreeze some layers"
            )
        self.initial_weights = flatten(self.backend.parameters.values(), device)
        self.initial_statistics = flatten(self.backend.statistics.values(), device)
        is_threaded = self.backend.is_thread_safe and device.type == "cpu"
        self.workers = Workers(threads if is_threaded else 1)
        self.meter: FlopMeter | None = None
        self.fallbacks = Fallbacks()
        self._graphs = CudaGraphs(self.fallbacks) if can_capture(network, device) else None

    def drawn_weights(self, key: Key) -> Tensor:
        network = copy.deepcopy(self.network).cpu()
        with torch_seeded(key, torch.device("cpu")):
            for layer in network.modules():
                if reset := getattr(layer, "reset_parameters", None):
                    reset()
        return flatten(trainable_parameters(network).values(), self.device)

    def start_metering(self) -> FlopMeter:
        self.meter = FlopMeter(self.backend, self.initial_weights, self.initial_statistics)
        return self.meter

    def attempt(self) -> AbstractContextManager[None]:
        return self.meter.unless_it_fails() if self.meter else nullcontext()

    def fit(self, jobs: Sequence[Job]) -> list[Fit]:
        return fit_in_phases(jobs, self._fit_once)

    def _fit_once(self, jobs: Sequence[Job]) -> list[Fit]:
        chunks = []
        for alike in grouped(_with_companions(jobs), _kind_of_job).values():
            rows = min(alike[0].train.batch_size, max(len(job.samples) for job in alike))
            room = self._models_that_fit(rows, alike[0].samples.source)
            chunks += self.workers.chunks(alike, lambda job: job.steps, room)
        fits = {
            fit.job: fit
            for fit in self.workers.each(partial(self._halving_if_needed, self._train), chunks)
        }
        return [_gathered(job, fits) for job in jobs]

    def predict(
        self, queries: Sequence[Query], output: Literal["logits", "features"] = "logits"
    ) -> list[Tensor]:
        pieces, chunks = [_pieces(query) for query in queries], []
        for alike in grouped(chain(*pieces), _kind_of_piece).values():
            room = self._models_that_fit(max(map(len, alike)), alike[0].query.samples.source)
            chunks += self.workers.chunks(alike, len, room)
        answer = partial(self._halving_if_needed, partial(self._answer_in_parts, output=output))
        outputs = self.workers.each(answer, chunks)
        answers = dict(zip(chain(*chunks), outputs, strict=True))
        return [torch.cat([answers[piece] for piece in own]) for own in pieces]

    def score(self, queries: Sequence[Query]) -> list[Score]:
        if not queries:
            return []
        logits = torch.cat(self.predict(queries))
        labels = np.concatenate([query.samples.labels for query in queries])
        losses = self._losses(logits, torch.from_numpy(labels).to(self.device)).cpu().numpy()
        right = logits.argmax(1).cpu().numpy() == labels if labels.ndim == 1 else np.nan * losses
        sizes = np.array([len(query.samples) for query in queries])
        totals = np.add.reduceat([100.0 * right, losses], sizes.cumsum() - sizes, axis=1)
        return [Score(*row) for row in (totals / sizes).T.tolist()]

    def input_gradient(self, query: Query) -> Tensor:
        samples, backend = query.samples, PlainBackend(self.network)
        inputs = samples.source.take(torch.from_numpy(samples.rows).to(self.device))
        if samples.edit:
            inputs = samples.edit(inputs, torch.arange(len(samples), device=self.device))
        models = backend.bind(query.weights[None], query.statistics[None])
        _, logits = backend.forward(models, inputs.requires_grad_(), training=False)
        loss = self._losses(logits, torch.from_numpy(samples.labels).to(self.device)).mean()
        return torch.autograd.grad(loss, inputs)[0]

    @torch.no_grad()
    def write(self, weights: Tensor, prompts: Sequence[Prompt], decoding: Decoding) -> list[str]:
        assert isinstance(self.network, Decoder)
        self.backend.load(weights)
        with torch_seeded(decoding.key, self.device), replacing(self.backend.forwards):
            return written_texts(self.network.eval(), prompts, decoding)

    @torch.no_grad()
    def calibrated(self, query: Query, key: Key) -> Tensor:
        statistics, source = query.statistics.clone(), query.samples.source
        models = self.backend.bind(query.weights[None], statistics[None])
        layers = [layer for layer in self.network.modules() if hasattr(layer, "momentum")]
        usual, pieces = [layer.momentum for layer in layers], len(_pieces(query))
        with torch_seeded(key, self.device):
            for count, rows in enumerate(np.array_split(query.samples.rows, pieces), 1):
                for layer in layers:
                    layer.momentum = 1 / count  # type: ignore[assignment]
                self.backend.forward(
                    models, source.take(torch.from_numpy(rows).to(self.device)), True
                )
        for layer, momentum in zip(layers, usual, strict=True):
            layer.momentum = momentum
        return statistics

    @property
    def _most_models(self) -> int:
        return self.fallbacks.most_models or sys.maxsize

    def _models_that_fit(self, rows: int, source: Source) -> int:
        """Return how many models may run together on this many rows each."""
        if not self.backend.batches:
            return 1
        values = _COPIES_OF_WEIGHTS * len(self.initial_weights) + rows * self.backend.values(
            source.size
        )
        return max(1, min(self._most_models, MEMORY_BUDGET[self.device.type] // (4 * values)))

    def _halving_if_needed(self, work: Callable[[list[T]], list[R]], chunk: list[T]) -> list[R]:
        """Do the work. If memory runs out, halve the chunks for the rest of the run."""
        if len(chunk) <= self._most_models:
            try:
                with self.attempt():
                    return work(chunk)
            except torch.OutOfMemoryError:
                if len(chunk) == 1:
                    raise GpuMemoryError(
                        "train.batch_size: one model's batch does not fit in the device's memory; "
                        "lower it, or ask for a larger GPU"
                    ) from None
            self.fallbacks.most_models = len(chunk) // 2
            torch.cuda.empty_cache()
        parts = (chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :])
        return [result for part in parts for result in self._halving_if_needed(work, part)]

    def _train(self, jobs: list[Job]) -> list[Fit]:
        if self.backend.batches:  # these networks draw no random numbers
            return train_together(jobs, self.backend, self.meter, self._graphs)
        with torch_seeded(jobs[0].key, self.device):
            return train_together(jobs, self.backend, self.meter, self._graphs)

    def _answer_in_parts(self, pieces: list[_Piece], output: str) -> list[Tensor]:
        """If even one model's piece does not fit the memory, its rows are halved until they do."""
        if len(pieces) > 1:
            return self._answer(pieces, output)
        query, positions = pieces[0].query, pieces[0].positions
        half = (len(positions) + 1) // 2
        if len(positions) <= (self.fallbacks.most_rows or len(positions)):
            try:
                with self.attempt():
                    return self._answer(pieces, output)
            except torch.OutOfMemoryError:
                if len(positions) == 1:
                    raise GpuMemoryError(
                        "device: the GPU's memory is too small to score even one sample; "
                        "ask for a larger GPU, or use the CPU"
                    ) from None
            self.fallbacks.most_rows = half
            torch.cuda.empty_cache()
        parts = (_Piece(query, positions[:half]), _Piece(query, positions[half:]))
        return [torch.cat([self._answer_in_parts([part], output)[0] for part in parts])]

    @torch.no_grad()
    def _answer(self, pieces: list[_Piece], output: str) -> list[Tensor]:
        """Run the pieces, which come longest first. A short one repeats its last sample."""
        samples, slots = pieces[0].query.samples, np.arange(len(pieces[0]))
        positions = [np.minimum(slots + p.positions.start, p.positions[-1]) for p in pieces]
        rows = [p.query.samples.rows[at] for p, at in zip(pieces, positions, strict=True)]
        inputs = samples.source.take(torch.from_numpy(np.concatenate(rows)).to(self.device))
        if samples.edit:
            inputs = samples.edit(
                inputs, torch.from_numpy(np.concatenate(positions)).to(self.device)
            )
        models = self.backend.bind(
            _stack([piece.query.weights for piece in pieces]),
            _stack([piece.query.statistics for piece in pieces]),
        )
        if self.meter:
            clients = [piece.query.samples.client for piece in pieces]
            self.meter.note(inputs, clients, list(map(len, pieces)), trains=False)
        features, logits = self.backend.forward(models, inputs, training=False)
        padded = (logits if output == "logits" else features).split(len(slots))
        return [out[: len(piece)] for out, piece in zip(padded, pieces, strict=True)]


def _with_companions(jobs: Sequence[Job]) -> Iterator[Job]:
    for job in jobs:
        yield job
        yield from _with_companions(job.companions)


def _gathered(job: Job, fits: dict[Job, Fit]) -> Fit:
    companions = tuple(_gathered(other, fits) for other in job.companions)
    return replace(fits[job], companions=companions) if companions else fits[job]


def _pieces(query: Query) -> list[_Piece]:
    rows = max(16, _VALUES_PER_PASS // query.samples.source.size)
    positions = range(len(query.samples))
    return [_Piece(query, positions[start : start + rows]) for start in positions[::rows]]


def _kind_of_job(job: Job) -> object:
    passes = tuple((name, each.frozen is None, each.edit) for name, each in job.passes.items())
    stepping = job.pull, job.tether, job.rule, job.poisson, job.clips_frozen
    return job.train, stepping, job.samples.source, job.samples.edit, passes


def _kind_of_piece(piece: _Piece) -> object:
    return piece.query.samples.source, piece.query.samples.edit


def _stack(vectors: list[Tensor]) -> Tensor:
    return vectors[0][None] if len(vectors) == 1 else torch.stack(vectors)
