"""Divides a graph among clients, by packing its communities into nearly equal parts."""

from dataclasses import dataclass

import numpy as np

from fedcore.core.dataset import Dataset, Prepared
from fedcore.core.partition import Assignment, Partition
from fedcore.core.spec import Spec
from fedcore.data.partitions import published
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.options import Count, Natural


@dataclass(frozen=True)
class Louvain(Partition):
    """Clients take turns to get a community (Blondel et al., 2008), from the largest down."""

    name, title = "louvain", "Louvain"

    clients: Count = 5
    slack: Natural = 20  # nodes by which a client may exceed the mean
    published: bool = False  # replay the draws of pFL-Bench's code

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality != "graph":
            raise NotApplicableError("partition: 'louvain' is for graphs; name another")
        return super().check(spec)

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        assert data.train.edges is not None
        edges, labels = data.train.edges, data.labels
        if self.published:
            communities = published.communities(edges, len(labels), seed)
            pools = published.pools(dataset, labels, len(labels), seed)
        else:
            communities = _communities(edges, len(labels), seed)
            pools = dataset.pools(labels, len(labels), np.random.RandomState(seed))
        parts = self.pack(communities)
        train, validation, test = ([np.intersect1d(part, pool) for part in parts] for pool in pools)
        if not all(map(len, train)):
            raise UserError("partition.clients: some would have no training node; use fewer")
        return Assignment(train, None, validation, (), test)

    def pack(self, communities: list[Array]) -> list[Array]:
        """Return each client's nodes. Communities that are too large for one are cut first."""
        mean = sum(map(len, communities)) // self.clients
        longest, pieces = max(1, mean - self.slack), []
        for nodes in communities:
            pieces += [nodes[start : start + longest] for start in range(0, len(nodes), longest)]
        parts, turn = [np.empty(0, np.int64)] * self.clients, 0
        for piece in sorted(pieces, key=len, reverse=True):
            order = np.roll(np.arange(self.clients), -turn).tolist()
            with_room = [k for k in order if len(parts[k]) + len(piece) <= mean + self.slack]
            client = with_room[0] if with_room else min(order, key=lambda k: len(parts[k]))
            parts[client] = np.concatenate([parts[client], piece])
            turn = client + 1
        return parts


def _communities(edges: Array, nodes: int, seed: int) -> list[Array]:
    import networkx

    graph = networkx.empty_graph(nodes)
    graph.add_edges_from(edges.T.tolist())
    found = networkx.community.louvain_communities(graph, seed=seed)
    return [np.array(sorted(community)) for community in found]
