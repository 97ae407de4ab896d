"""Partitions that need nothing but the labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.dataset import Dataset, Split
from fedcore.core.partition import Assignment, Partition, rows_by_owner
from fedcore.data.partitions import published
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.options import Count, Positive

if TYPE_CHECKING:
    from fedcore.core.dataset import Prepared
    from fedcore.core.spec import Spec

MAX_DRAWS = 100
PUBLISHED_PATIENCE = 60  # draws after which pFL-Bench's code accepts any client with a sample


@dataclass(frozen=True)
class ByLabel(Partition):
    # Deal validation and test afresh, as pFL-Bench's code does: a client's splits are unrelated.
    independent: bool = False

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        raise NotImplementedError

    def assign(self, labels: Array, seed: int) -> Assignment:
        self.require_enough(len(labels))
        # NumPy's legacy stream is frozen, and with it seed 0 gives ATR-Bench's own partitions.
        return self._dealt(labels, np.random.RandomState(seed))

    def _dealt(self, labels: Array, random: np.random.RandomState) -> Assignment:
        """A plugin's `deal` may be wrong, and nothing later would show it."""
        dealt = self.deal(labels, random)
        lists = [np.asarray(rows, np.int64) for rows in dealt.clients]
        rows = np.concatenate(lists)
        valid = np.intersect1d(rows, np.arange(len(labels)))
        if len(lists) != self.clients or not all(map(len, lists)) or len(valid) < len(rows):
            raise UserError(
                f"partition: {self.name} must give each of {self.clients} clients some rows, "
                "and no row twice; mend its `deal`"
            )
        return dealt._replace(clients=lists)

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        return self.assign(train.labels, seed)

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        labels, random = data.labels, np.random.RandomState(seed)
        pools = dataset.pools(labels, len(data.train.labels), random)
        dealt = []
        for pool in pools if self.independent else pools[:1]:
            self.require_enough(len(pool))
            dealt.append(self._dealt(labels[pool], random))
        splits = [[pools[k][rows] for rows in each.clients] for k, each in enumerate(dealt)]
        splits += [_in_same_mix(pool, splits[0], labels, random) for pool in pools[len(dealt) :]]
        repair = next((each.repair for each in dealt if each.repair), None)
        return Assignment(splits[0], repair, splits[1], (), splits[2])

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality == "ratings":
            raise NotApplicableError("partition: ratings go by `user` or by `item`; name one")
        note = "A client's training, validation and test labels are drawn independently."
        return super().check(spec) + [note] * self.independent


def _in_same_mix(
    pool: Array, clients: list[Array], labels: Array, random: np.random.RandomState
) -> list[Array]:
    """Cuts each class of the pool in the shares that the clients hold of it."""
    owners, classes = np.empty(len(pool), np.int64), labels.max() + 1
    counts = np.array([np.bincount(labels[rows], minlength=classes) for rows in clients])
    for label in np.unique(labels[pool]):
        places = random.permutation(np.flatnonzero(labels[pool] == label))
        ends = np.cumsum(counts[:, label] if counts[:, label].any() else counts.sum(1))
        evenly = (np.arange(len(places)) + random.random_sample()) / len(places)
        owners[places] = np.searchsorted(ends, evenly * ends[-1], side="right")
    return [pool[places] for places in rows_by_owner(owners, len(clients))]


@dataclass(frozen=True)
class Iid(ByLabel):
    """Shuffled, equal shares."""

    name, title = "iid", "IID"

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        return Assignment(np.array_split(random.permutation(len(labels)), self.clients))


@dataclass(frozen=True)
class Shards(ByLabel):
    """Sorted by label and cut into equal shards, a few for each client (McMahan et al., 2017)."""

    name, title = "shards", "Shards"

    shards: Count = 2

    def require_enough(self, samples: int, unit: str = "samples") -> None:
        super().require_enough(samples // self.shards, f"sets of {self.shards} samples")

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        rows = random.permutation(len(labels))
        pieces = np.array_split(
            rows[labels[rows].argsort(kind="stable")], self.clients * self.shards
        )
        hands = random.permutation(len(pieces)).reshape(self.clients, -1)
        return Assignment([np.concatenate([pieces[k] for k in hand]) for hand in hands])


@dataclass(frozen=True)
class Dirichlet(ByLabel):
    """Each class is cut by Dir(beta) shares among the clients still below the average size."""

    name, title = "dirichlet", "Dirichlet"

    beta: Positive = 0.5
    min_size: Count = 10
    published: bool = False  # replay the draws of pFL-Bench's code

    def settled(self, dataset: Dataset) -> Partition:
        return replace(self, independent=True) if self.published else self

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        if not self.published:
            return super().split_three_ways(data, dataset, seed)
        labels, random = data.labels, np.random.RandomState(seed)
        splits, repairs = [], []
        for pool in published.pools(dataset, labels, len(data.train.labels), seed):
            self.require_enough(len(pool))
            dealt = self._dealt(labels[pool], random)
            # Only the stream's next draws depend on these shuffles.
            splits.append([pool[random.permutation(rows)] for rows in dealt.clients])
            repairs.append(dealt.repair)
        return Assignment(splits[0], next(filter(None, repairs), None), splits[1], (), splits[2])

    def require_enough(self, samples: int, unit: str = "samples") -> None:
        super().require_enough(samples)
        if self.clients * self.min_size > samples:
            raise UserError(
                f"partition.min_size: {self.clients} clients of at least {self.min_size} need "
                f"{self.clients * self.min_size} samples and there are {samples}; "
                "lower `min_size` or `clients`"
            )

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        for draw in range(MAX_DRAWS):
            owners = self._draw_owners(labels, random)
            smallest = np.bincount(owners, minlength=self.clients).min()
            if smallest >= self.min_size:
                return Assignment(rows_by_owner(owners, self.clients))
            if self.published and draw >= PUBLISHED_PATIENCE and smallest >= 1:
                note = f"As in pFL-Bench, some clients hold fewer than {self.min_size} of a split."
                return Assignment(rows_by_owner(owners, self.clients), note)
        moved = self._top_up(owners, random)
        repair = (
            f"No Dirichlet draw in {MAX_DRAWS} gave every client {self.min_size} samples, so "
            f"{moved} samples were moved from the largest clients to the smallest."
        )
        return Assignment(rows_by_owner(owners, self.clients), repair)

    def _draw_owners(self, labels: Array, random: np.random.RandomState) -> Array:
        owners, sizes = np.empty(len(labels), np.int64), np.zeros(self.clients, np.int64)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            random.shuffle(rows)
            has_room = sizes < len(labels) / self.clients
            shares = random.dirichlet(np.full(self.clients, self.beta)) * has_room
            if not shares.sum() > 0:  # a tiny beta underflows; its limit is one client a class
                shares = 1.0 * (np.arange(self.clients) == random.choice(np.flatnonzero(has_room)))
            cuts = (np.cumsum(shares / shares.sum()) * len(rows)).astype(int)[:-1]
            counts = np.diff(cuts, prepend=0, append=len(rows))
            owners[rows] = np.repeat(np.arange(self.clients), counts)
            sizes += counts
        return owners

    def _top_up(self, owners: Array, random: np.random.RandomState) -> int:
        held = [list(random.permutation(rows)) for rows in rows_by_owner(owners, self.clients)]
        sizes = np.array([len(rows) for rows in held])
        needy = np.repeat(np.arange(self.clients), np.maximum(self.min_size - sizes, 0))
        for client in needy:
            donor = sizes.argmax()
            owners[held[donor].pop()] = client
            sizes[donor] -= 1
        return len(needy)
