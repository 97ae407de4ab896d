"""The random draws of pFL-Bench's code, for partitions with `published: true`.

With the paper's seed of 12345, they give the paper's own clients.
"""

import numpy as np

from fedcore.core.dataset import Dataset
from fedcore.data.datasets.single import Cifar10
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch


class TorchStream:
    """Permutations from torch's generator, with the interface of NumPy's."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def permutation(self, rows: Array | int) -> Array:
        rows = np.arange(rows) if isinstance(rows, int) else rows
        return rows[torch.randperm(len(rows), generator=self._generator).numpy()]


def pools(dataset: Dataset, labels: Array, trained: int, seed: int) -> list[Array]:
    """Return the rows for training, validation and test, each in pFL-Bench's order."""
    if isinstance(dataset, Cifar10):  # here validation is the last fifth, and not the first
        rows, count = TorchStream(seed).permutation(trained), trained - trained // 5
        return [rows[:count], rows[count:], np.arange(trained, len(labels))]
    return dataset.pools(labels, trained, TorchStream(seed))


def communities(edges: Array, nodes: int, seed: int) -> list[Array]:
    """Return the Louvain communities, by their first node. networkx would find other ones."""
    import community
    import networkx

    graph = networkx.empty_graph(nodes)
    graph.add_edges_from(sorted((u, v) for u, v in edges.T.tolist() if u < v))
    found = community.best_partition(graph, random_state=np.random.RandomState(seed))
    numbers = np.array([found[node] for node in range(nodes)])
    return [np.flatnonzero(numbers == number) for number in dict.fromkeys(numbers.tolist())]


def unseen_clients(clients: int, count: int, seed: int) -> list[int]:
    """Draw the `count` clients that take no part in training."""
    return np.random.RandomState(seed).choice(clients, count, replace=False).tolist()
