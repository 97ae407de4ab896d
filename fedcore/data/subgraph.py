"""A client's part of a graph, as sparse matrices."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fedcore.core.dataset import Split
from fedcore.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Nodes:
    """A graph network's input. The network reads the whole subgraph, and predicts for `rows`."""

    graph: "Subgraph"
    rows: Tensor

    def __len__(self) -> int:
        return len(self.graph.nodes)


class Subgraph:
    """Some nodes of a graph and the edges among them. Row i is the node `nodes[i]`."""

    views = size = 1

    def __init__(self, whole: Split, nodes: Array, device: torch.device) -> None:
        assert whole.edges is not None
        self.nodes, self.device = nodes, device
        count = len(whole.labels)
        ones = np.ones(whole.edges.shape[1], np.float32)
        links = sparse.csr_array((ones, tuple(whole.edges)), (count, count))[nodes][:, nodes]
        features = sparse.csr_array(whole.inputs[nodes])
        self.neighbourhoods = self._to_device(links + sparse.eye_array(len(nodes)))  # symmetric
        self.features, self.transposed = self._to_device(features), self._to_device(features.T)

    def take(self, rows: Tensor, views: Tensor | None = None) -> Nodes:
        return Nodes(self, rows)

    def _to_device(self, matrix: sparse.sparray) -> Tensor:
        csr = matrix.tocsr().sorted_indices().astype(np.float32)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "beta state"
            starts, columns, values = map(torch.from_numpy, (csr.indptr, csr.indices, csr.data))
            tensor = torch.sparse_csr_tensor(
                starts, columns, values, csr.shape, check_invariants=True
            )
            return tensor.to(self.device)
