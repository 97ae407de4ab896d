"""A partition decides which rows of a dataset each client holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.core.component import Component
from fedcore.core.dataset import Dataset, Split
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.options import Count, Seed

if TYPE_CHECKING:
    from fedcore.core.dataset import Prepared
    from fedcore.core.spec import Spec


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
        """The held-out domain, which no client holds."""
        return None

    def settled(self, dataset: Dataset) -> Partition:
        """Return this partition with every option that depends on the dataset filled in."""
        return self

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        """Return each client's training rows. All clients share the dataset's test split."""
        raise NotImplementedError

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        """Return each client's rows for training, validation and test."""
        whole, random = self.split(data.train, dataset, seed), np.random.RandomState([seed, 3])
        shuffled = [random.permutation(rows) for rows in whole.clients]
        own, tested = self.group_of(data.train), self.group_of(data.test)
        if own is None or tested is None:
            cut = list(map(dataset.cut, shuffled))
        else:
            tests = rows_by_owner(tested, int(own.max()) + 1)
            cut = [
                [*np.split(rows, [round(0.75 * len(rows))]), len(own) + tests[own[rows[0]]]]
                for rows in shuffled
            ]
        train, validation, test = map(list, zip(*cut, strict=True))
        return Assignment(train, whole.repair, validation, (), test)

    def client_names(self, data: Prepared, dataset: Dataset, assignment: Assignment) -> list[str]:
        """Return the name of each client. Clients that the data does not name are numbered."""
        return [str(number) for number in range(len(assignment.clients))]

    def group_of(self, split: Split) -> Array | None:
        """Return each sample's owner, so that a client can keep its part of the test split."""
        return None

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
    """Return the rows of each of `count` owners, given the owner of each row."""
    ends = np.cumsum(np.bincount(owners, minlength=count))
    return np.split(np.argsort(owners, kind="stable"), ends[:-1])
