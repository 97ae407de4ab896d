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
    """A network's input: it passes over the whole subgraph, and answers for `rows`."""

    graph: "Subgraph"
    rows: Tensor

    def __len__(self) -> int:
        return len(self.graph.nodes)


class Subgraph:
    """These nodes and the edges among them. Its rows count through `nodes`."""

    views = size = 1

    def __init__(self, whole: Split, nodes: Array, device: torch.device) -> None:
        assert whole.edges is not None
        self.nodes, self.device, count = nodes, device, len(whole.labels)
        ones = np.ones(whole.edges.shape[1], np.float32)
        links = sparse.csr_array((ones, tuple(whole.edges)), (count, count))[nodes][:, nodes]
        features = sparse.csr_array(whole.inputs[nodes])
        self.neighbourhoods = self._resident(links + sparse.eye_array(len(nodes)))  # symmetric
        self.features, self.transposed = self._resident(features), self._resident(features.T)

    def take(self, rows: Tensor, views: Tensor | None = None) -> Nodes:
        return Nodes(self, rows)

    def _resident(self, matrix: sparse.sparray) -> Tensor:
        csr = matrix.tocsr().sorted_indices().astype(np.float32)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "beta state"
            starts, columns, values = map(torch.from_numpy, (csr.indptr, csr.indices, csr.data))
            held = torch.sparse_csr_tensor(
                starts, columns, values, csr.shape, check_invariants=True
            )
            return held.to(self.device)
