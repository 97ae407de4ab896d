"""What a run spends: each client's computation and traffic, and the process's time and memory."""

import numpy as np

from fedcore.core.evaluator import Metrics
from fedcore.core.state import Federation, Round
from fedcore.evaluation.client_statistics import weighted
from fedcore.evaluation.memory_watch import MemoryWatch
from fedcore.util.arrays import Array

_NAMES = ("flops", "training-flops", "upload-bytes", "download-bytes")


class Costs:
    """Its tables have a row for each cost, a column for each client, and one for the server."""

    def __init__(self, federation: Federation, memory: dict[str, Array]) -> None:
        """The totals go into an evaluator's `memory`, so that they resume with it."""
        self.watch, self._meter = MemoryWatch(), federation.trainer.start_metering()
        self._clients, self._memory = len(federation.everyone), memory
        memory["costs"] = self._round = np.zeros((len(_NAMES), self._clients + 1))

    def after_training(self, played: Round) -> None:
        self._round = np.zeros_like(self._round)
        self._round[:2] = self._meter.read(self._clients)
        for line, moved in zip(self._round[2:], (played.uploads, played.downloads), strict=True):
            line[list(moved)] = list(moved.values())

    def after_scoring(self) -> None:
        self._round[0] += self._meter.read(self._clients)

    def discard(self) -> None:
        """Forget the passes since the last count."""
        self._meter.read(self._clients)

    def end_round(self) -> Metrics:
        self._memory["costs"] = self._memory["costs"] + self._round
        return dict(zip(_NAMES, self._round.sum(1), strict=True)) | self.watch.read()

    def totals(self, history: list[Metrics]) -> Metrics:
        spent = self._memory["costs"]
        seconds, peaks, means = (
            np.array([row[key] for row in history])
            for key in ("seconds", "peak-memory-mb", "mean-memory-mb")
        )
        return (
            dict(zip(_NAMES, spent.sum(1), strict=True))
            | {"communication-bytes": spent[2:].sum(), "run-seconds": seconds.sum()}
            # Rounding can lift the mean of equal values above them.
            | {"mean-memory-mb": min(weighted(means, seconds), peaks.max())}
            | {"peak-memory-mb": peaks.max()}
        )

    def by_client(self) -> dict[str, Array]:
        return dict(zip(_NAMES, self._memory["costs"][:, :-1], strict=True))
