"""Partitions that need nothing but the labels."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.core.dataset import Dataset, Prepared, Split
from fedcore.core.partition import Assignment, Partition, rows_by_owner
from fedcore.core.spec import Spec
from fedcore.data.partitions import published
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.options import Count, Positive

MAX_DRAWS = 100
PUBLISHED_PATIENCE = 60  # draws after which pFL-Bench's code accepts any client with a sample


@dataclass(frozen=True)
class ByLabel(Partition):
    """The base class of these partitions. A subclass gives a `name` and `deal`."""

    # Whether validation and test rows get draws of their own, as in pFL-Bench's code. Otherwise
    # they follow the mix of classes in the client's training rows.
    independent: bool = False

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        """Return each client's rows, as indices into `labels`."""
        raise NotImplementedError

    def assign(self, labels: Array, seed: int) -> Assignment:
        """Return each client's rows for this seed."""
        # NumPy's legacy stream is frozen, and with it seed 0 gives ATR-Bench's own partitions.
        return self._checked_deal(labels, np.random.RandomState(seed))

    def _checked_deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        """Call `deal` and check its result, as nothing later would show a plugin's mistake."""
        self.require_enough(len(labels))
        dealt = self.deal(labels, random)
        lists = [np.asarray(rows, np.int64) for rows in dealt.clients]
        rows = np.concatenate(lists)
        valid = np.intersect1d(rows, np.arange(len(labels)))
        if len(lists) != self.clients or not all(map(len, lists)) or len(valid) < len(rows):
            raise UserError(
                f"partition: {self.name} must give each of {self.clients} clients some rows, "
                "and no row twice; fix its `deal`"
            )
        return dealt._replace(clients=lists)

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        return self.assign(strata(train.labels), seed)

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        labels, random = strata(data.labels), np.random.RandomState(seed)
        pools = dataset.pools(labels, len(data.train.labels), random)
        dealt, splits = [], []
        for index, pool in enumerate(pools):  # training, validation and test
            if index == 0 or self.independent:
                dealt.append(self._checked_deal(labels[pool], random))
                splits.append([pool[rows] for rows in dealt[-1].clients])
            else:
                splits.append(_in_same_mix(pool, splits[0], labels, random))
        return _three_way_assignment(splits, dealt)

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality == "ratings":
            raise NotApplicableError("partition: ratings go by `user` or by `item`; name one")
        notes = super().check(spec)
        if self.independent:
            notes.append("A client's training, validation and test labels are drawn independently.")
        return notes


def strata(labels: Array) -> Array:
    """Return what stands for each sample's class: its target's decile, or its rarest label."""
    if labels.ndim > 1:
        rarity = np.where(labels > 0, labels.sum(0), np.inf)
        return np.where(labels.any(1), rarity.argmin(1), labels.shape[1])
    if labels.dtype.kind == "f":
        return np.searchsorted(np.quantile(labels, np.arange(1, 10) / 10), labels)
    return labels


def _three_way_assignment(splits: list[list[Array]], dealt: list[Assignment]) -> Assignment:
    train, validation, test = splits
    repair = next((each.repair for each in dealt if each.repair), None)
    return Assignment(train, repair, validation, test=test)


def _in_same_mix(
    pool: Array, clients: list[Array], labels: Array, random: np.random.RandomState
) -> list[Array]:
    """Divide each class in the pool among the clients, in the shares that they hold of it."""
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
    """The samples are shuffled, and each client gets an equal share."""

    name, title = "iid", "IID"

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        return Assignment(np.array_split(random.permutation(len(labels)), self.clients))


@dataclass(frozen=True)
class Shards(ByLabel):
    """Each client gets a few equal shards of the data sorted by label (McMahan et al., 2017)."""

    name, title = "shards", "Shards"

    shards: Count = 2

    def require_enough(self, samples: int, unit: str = "samples") -> None:
        super().require_enough(samples // self.shards, f"sets of {self.shards} samples")

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        rows = random.permutation(len(labels))
        by_label = rows[labels[rows].argsort(kind="stable")]
        shards = np.array_split(by_label, self.clients * self.shards)
        chosen = random.permutation(len(shards)).reshape(self.clients, -1)
        return Assignment([np.concatenate([shards[k] for k in own]) for own in chosen])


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
        labels, random = strata(data.labels), np.random.RandomState(seed)
        dealt, splits = [], []
        for pool in published.pools(dataset, labels, len(data.train.labels), seed):
            dealt.append(self._checked_deal(labels[pool], random))
            # These shuffles matter only because they advance the generator, as pFL-Bench's do.
            splits.append([pool[random.permutation(rows)] for rows in dealt[-1].clients])
        return _three_way_assignment(splits, dealt)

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
        """Make one Dirichlet draw for each class, and return the client of each sample."""
        owners, sizes = np.empty(len(labels), np.int64), np.zeros(self.clients, np.int64)
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            random.shuffle(rows)
            has_room = sizes < len(labels) / self.clients
            shares = np.where(has_room, random.dirichlet(np.full(self.clients, self.beta)), 0)
            if not shares.sum() > 0:  # a tiny beta underflows; in the limit one client gets all
                shares = np.zeros(self.clients)
                shares[random.choice(np.flatnonzero(has_room))] = 1
            cuts = (np.cumsum(shares / shares.sum()) * len(rows)).astype(int)[:-1]
            counts = np.diff(cuts, prepend=0, append=len(rows))
            owners[rows] = np.repeat(np.arange(self.clients), counts)
            sizes += counts
        return owners

    def _top_up(self, owners: Array, random: np.random.RandomState) -> int:
        """Move samples from the largest clients to those below `min_size`. Return how many."""
        held = [list(random.permutation(rows)) for rows in rows_by_owner(owners, self.clients)]
        sizes = np.array([len(rows) for rows in held])
        receivers = np.repeat(np.arange(self.clients), np.maximum(self.min_size - sizes, 0))
        for client in receivers:
            donor = sizes.argmax()
            owners[held[donor].pop()] = client
            sizes[donor] -= 1
        return len(receivers)
