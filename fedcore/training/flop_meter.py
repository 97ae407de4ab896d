"""Counts the floating-point operations of the passes that the trainer makes, by client."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from fedcore.training.backends import PlainBackend
from fedcore.training.gpu_memory import GpuMemoryError
from fedcore.util.arrays import Array

# With a weight for each entry, this is the form that a sparse product takes on a GPU.
_WEIGHTED_SUMS = torch.ops.aten._embedding_bag_forward_only


class FlopCounter(TorchDispatchMode):
    """Counts with torch's own formulas. Of a sparse matrix, only the stored entries count."""

    total = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes longer than a run on a graph

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        from torch.utils.flop_counter import flop_registry  # slow to import, and few runs count

        out = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(func.overloadpacket):
            if sparse := [matrix for matrix in args[:2] if matrix.is_sparse_csr]:
                self.total += 2 * len(sparse[0].values()) * out.shape[1]
            else:
                self.total += formula(*args, **(kwargs or {}), out_val=out)
        elif func.overloadpacket is _WEIGHTED_SUMS and len(args) > 6 and args[6] is not None:
            self.total += 2 * len(args[6]) * out[0].shape[1]
        return out


class FlopMeter:
    """Measures one pass of each shape, and counts the others as multiples of it."""

    def __init__(self, backend: PlainBackend, weights: Tensor, statistics: Tensor) -> None:
        self._backend, self._model = PlainBackend(backend.network), (weights, statistics)
        self._passes: list[tuple[Hashable, Sequence[int], Sequence[int]]] = []
        self._examples: dict[Any, Any] = {}
        self._costs: dict[Any, float] = {}

    def note(self, inputs: Any, clients: Sequence[int], rows: Sequence[int], trains: bool) -> None:
        """Record a pass, from any thread. One over a graph costs the same for any rows."""
        if isinstance(inputs, Tensor):
            key: Hashable = (inputs.shape[1:], trains)
        else:
            key, rows = (inputs.graph, len(inputs.rows), trains), [1]
        if key not in self._examples:
            self._examples[key] = inputs[:1].clone() if isinstance(inputs, Tensor) else inputs
        self._passes.append((key, clients[: len(rows)], rows))

    @contextmanager
    def unless_it_fails(self) -> Iterator[None]:
        """Forget the passes made inside if memory runs out, as they will be made again."""
        before = len(self._passes)
        try:
            yield
        except (torch.OutOfMemoryError, GpuMemoryError):
            del self._passes[before:]
            raise

    def read(self, clients: int) -> Array:
        """Return what each client, and last the server, has spent since the previous reading."""
        noted: dict[Any, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for key, owners, rows in self._passes:
            noted[key][0].extend(owners)
            noted[key][1].extend(rows)
        self._passes, spent = [], np.zeros(clients + 1)
        for key, (owners, rows) in noted.items():
            if key not in self._costs:
                self._costs[key] = self._measured(self._examples[key], trains=key[-1])
            np.add.at(spent, owners, self._costs[key] * np.array(rows))
        return spent

    def _measured(self, inputs: Any, trains: bool) -> float:
        weights, statistics = self._model
        leaves = self._backend.bind(weights[None], statistics[None])
        parameters = [tensor.detach().requires_grad_(trains) for tensor in leaves.parameters]
        with FlopCounter() as counted:
            models = leaves._replace(parameters=parameters)
            _, logits = self._backend.forward(models, inputs, training=False)
            if trains:
                torch.autograd.grad(logits.sum(), parameters, allow_unused=True)
        return counted.total
