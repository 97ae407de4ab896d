"""What every partition does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.component import Component
from fedcore.data.datasets import Dataset, Split
from fedcore.data.formats import Array
from fedcore.errors import UserError
from fedcore.options import Count, Seed

if TYPE_CHECKING:
    from fedcore.data.store import Prepared
    from fedcore.spec import Spec


class Assignment(NamedTuple):
    clients: list[Array]  # each client's rows; those of the test split follow the training split's
    repair: str | None = None  # what had to be changed to satisfy the options
    validation: Sequence[Array] = ()  # for each client, rows like its own that nobody trains on
    target: Sequence[Array] = ()  # the held-out domain's rows that a method may see, unlabelled
    test: Sequence[Array] = ()  # for each client, if clients are scored


@dataclass(frozen=True)
class Partition(Component):
    kind = "partition"

    clients: Count = 10
    seed: Seed | None = None  # the run's seed unless given

    @property
    def target(self) -> str | None:
        """The domain that has no client."""
        return None

    def settled(self, dataset: Dataset) -> Partition:
        """With whatever depends on the dataset filled in."""
        return self

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        """Each client's rows, where all share the dataset's test split."""
        raise NotImplementedError

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        """Each client's rows for training, validation and test."""
        whole, random = self.split(data.train, dataset, seed), np.random.RandomState([seed, 3])
        cut = (dataset.cut(random.permutation(rows)) for rows in whole.clients)
        train, validation, test = map(list, zip(*cut, strict=True))
        return Assignment(train, whole.repair, validation, (), test)

    def check(self, spec: Spec) -> list[str]:
        self.require_enough(spec.dataset.sizes[0])
        return []

    def require_enough(self, samples: int, unit: str = "samples") -> None:
        if self.clients > samples:
            raise UserError(
                f"partition.clients: {self.clients} clients cannot share {samples} {unit}; "
                "use fewer"
            )


def rows_by_owner(owners: Array, count: int) -> list[Array]:
    ends = np.cumsum(np.bincount(owners, minlength=count))
    return np.split(np.argsort(owners, kind="stable"), ends[:-1])
