"""Replays training steps as CUDA graphs, which launch all of a step's kernels with one call.

A graph repeats the operations that it captured, on the same buffers, and runs no Python. So only
code that is known to do the same in every step is captured.
"""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedcore.core.job import Job
from fedcore.core.samples import is_marked_capturable
from fedcore.core.trainer import Fallbacks
from fedcore.training.backends.plain import is_altered, is_known
from fedcore.training.batches import Batches, StepBatch

GRAPHS_VARIABLE = "FEDCORE_CUDA_GRAPHS"  # 0 turns them off
FEWEST_STEPS = 5  # of one shape; capturing costs about as much as two steps without a graph
_TOLERANCE = 1e-3  # of a step's change; it leaves room for kernels that are not deterministic

TakeStep = Callable[[StepBatch], None]


def can_capture(network: nn.Module, device: torch.device) -> bool:
    if device.type != "cuda" or os.environ.get(GRAPHS_VARIABLE) == "0":
        return False
    return all(
        (is_known(layer) or is_marked_capturable(layer)) and not is_altered(layer)
        for layer in network.modules()
    )


def is_capturable(job: Job) -> bool:
    """Return whether the job does the same in every step of one shape."""
    if job.rule or job.poisson:
        return False
    edits = [job.samples.edit, *(each.edit for each in job.passes.values())]
    return all(map(is_marked_capturable, [job.samples.source, *filter(None, edits)]))


def _form_of(sizes: list[int]) -> Hashable:
    """Return what decides a step's operations: its shape, and whether it has padding."""
    return len(sizes), max(sizes), min(sizes) < max(sizes)


class _Captured(NamedTuple):
    """A step's graph, and the buffers from which it reads its batch."""

    graph: torch.cuda.CUDAGraph
    buffers: list[Tensor]

    def replay(self, batch: StepBatch) -> None:
        torch._foreach_copy_(self.buffers, batch.tensors)
        self.graph.replay()


class CudaGraphs:
    """Captures the steps of one run. Its graphs run one after another, so they share memory."""

    def __init__(self, fallbacks: Fallbacks) -> None:
        self._fallbacks = fallbacks
        self._stream = torch.cuda.Stream()  # the default stream cannot be captured
        self._latest: torch.cuda.CUDAGraph | None = None  # it keeps the shared memory alive

    def replaying(self, take_step: TakeStep, state: list[Tensor], batches: Batches) -> TakeStep:
        """Return a function like `take_step`, which may change no tensor but those in `state`.

        The first step of each shape runs as usual, and is then captured for the others.
        """
        counts = Counter(map(_form_of, batches.sizes))
        captured: dict[Hashable, _Captured] = {}

        def take_or_replay(batch: StepBatch) -> None:
            form = _form_of(batch.sizes)
            if self._fallbacks.why_no_graphs or counts[form] < FEWEST_STEPS:
                take_step(batch)
            elif form in captured:
                captured[form].replay(batch)
            elif step := self._take_and_capture(take_step, batch, [] if captured else state):
                captured[form] = step

        return take_or_replay

    def _take_and_capture(
        self, take_step: TakeStep, batch: StepBatch, checked: list[Tensor]
    ) -> _Captured | None:
        """Take the step and capture it. A replay must change the `checked` tensors alike."""
        before = _Snapshot.of(checked) if checked else None
        take_step(batch)
        try:
            step = self._capture(take_step, batch)
            if before is None or _replays_alike(step, batch, before):
                return step
            self._fallbacks.why_no_graphs = "a replayed step gave other numbers"
        except RuntimeError as error:
            cause = str(error).splitlines()[0].split(". ")[0]
            self._fallbacks.why_no_graphs = f"a step could not be captured ({cause})"
        self._latest = None
        return None

    def _capture(self, take_step: TakeStep, batch: StepBatch) -> _Captured:
        graph, buffers = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch.tensors]
        # `torch.cuda.graph` would also wait for the GPU and empty its cache, in every round.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            graph.capture_begin(pool=self._latest.pool() if self._latest else None)
            try:
                with _refusing_host_reads():
                    take_step(StepBatch(batch.sizes, batch.width, *buffers))
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._stream)
        self._latest = graph
        return _Captured(graph, buffers)


@contextmanager
def _refusing_host_reads() -> Iterator[None]:
    """Let torch refuse a read before CUDA does, which would leave the capture unable to end."""
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "a prototype feature"
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(usual)


class _Snapshot(NamedTuple):
    """The values of some tensors, and the state of the GPU's random generator."""

    tensors: list[Tensor]
    values: Tensor
    generator: Tensor

    @classmethod
    def of(cls, tensors: list[Tensor]) -> "_Snapshot":
        values = torch.cat([tensor.flatten() for tensor in tensors])
        return cls(tensors, values, torch.cuda.get_rng_state())

    def restore(self) -> None:
        pieces = self.values.split([tensor.numel() for tensor in self.tensors])
        torch._foreach_copy_(self.tensors, list(map(Tensor.view_as, pieces, self.tensors)))
        torch.cuda.set_rng_state(self.generator)


def _replays_alike(step: _Captured, batch: StepBatch, before: _Snapshot) -> bool:
    """Replay the step that was just taken from its start, and compare. The taken one stays."""
    expected = _Snapshot.of(before.tensors)
    try:
        before.restore()
        step.replay(batch)
        error = torch.dist(_Snapshot.of(before.tensors).values, expected.values)
    finally:
        expected.restore()
    change = torch.dist(before.values, expected.values)
    has_diverged = ~change.isfinite()
    return bool(has_diverged | (error <= _TOLERANCE * change))
