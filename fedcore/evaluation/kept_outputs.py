"""The clients' outputs at their best and their latest round, for the metrics that pool samples.

An AUROC of all clients cannot be had from each client's own, and clients that train alone each
have their own best round. So the outputs themselves are kept.
"""

from collections.abc import Mapping

import numpy as np

from fedcore.core.evaluator import Metrics
from fedcore.core.state import Federation
from fedcore.core.task import Metric, Predictions
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch

Outputs = Mapping[str, Mapping[int, Array]]  # by split, and then by client


class KeptOutputs:
    def __init__(self, federation: Federation, memory: dict[str, Array]) -> None:
        """The outputs go into an evaluator's `memory`, so that they resume with it."""
        self._spec, self._memory = federation.spec, memory
        splits = {"validation": federation.validation, "test": federation.tests}
        self._sizes = {name: np.array(list(map(len, each))) for name, each in splits.items()}
        self._labels = {
            name: np.concatenate([samples.labels for samples in each])
            for name, each in splits.items()
        }

    def record(self, outputs: Outputs, which: str, clients: Array) -> None:
        """Keep the outputs of the clients in this mask, as their `best` or their `latest`."""
        for split, sizes in self._sizes.items():
            kept, ends = self._kept(which, split).copy(), np.cumsum(sizes)
            for id, own in outputs[split].items():
                if clients[id]:
                    kept[ends[id] - sizes[id] : ends[id]] = own
            self._memory[f"outputs/{which}/{split}"] = kept

    def pooled(self, metrics: list[Metric], which: str, split: str, clients: Array) -> Metrics:
        """Return the metrics of all samples of the clients in this mask."""
        predictions = self._predictions(which, split).rows(np.repeat(clients, self._sizes[split]))
        if not len(predictions.labels) or not np.isfinite(predictions.outputs).all():
            return {metric.name: np.nan for metric in metrics}
        return {metric.name: float(metric.value(predictions)) for metric in metrics}

    def by_client(self, metrics: list[Metric], which: str, split: str) -> dict[str, Array]:
        predictions, sizes = self._predictions(which, split), self._sizes[split]
        values = {metric.name: np.full(len(sizes), np.nan) for metric in metrics}
        for id, end in enumerate(np.cumsum(sizes)):
            own = predictions.rows(slice(end - sizes[id], end))
            if sizes[id] and np.isfinite(own.outputs).all():
                for metric in metrics:
                    values[metric.name][id] = metric.value(own)
        return values

    def _kept(self, which: str, split: str) -> Array:
        if (kept := self._memory.get(f"outputs/{which}/{split}")) is not None:
            return kept
        shape = len(self._labels[split]), self._spec.dataset.output_size
        return np.full(shape, np.nan, np.float32)

    def _predictions(self, which: str, split: str) -> Predictions:
        outputs = torch.from_numpy(self._kept(which, split))
        return self._spec.task.predictions(outputs, self._labels[split])
