"""Ways to deal a dataset out to clients. No sample goes to two."""

from fedcore.data.partitions.base import Assignment, Partition
from fedcore.data.partitions.labels import ByLabel, Dirichlet, Iid
from fedcore.data.partitions.louvain import Louvain
from fedcore.data.partitions.owners import ByDomain, ByItem, ByOwner, ByUser

__all__ = [
    "Assignment",
    "ByDomain",
    "ByItem",
    "ByLabel",
    "ByOwner",
    "ByUser",
    "Dirichlet",
    "Iid",
    "Louvain",
    "Partition",
]
