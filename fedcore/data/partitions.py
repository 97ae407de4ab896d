"""Ways to deal a training set out to clients. No sample goes to two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.component import Component
from fedcore.data.datasets import Dataset, Domains, Split
from fedcore.data.formats import Array
from fedcore.errors import NotApplicableError, UserError
from fedcore.options import Count, Natural, Positive, PositiveShare, Seed, share_of

if TYPE_CHECKING:
    from fedcore.spec import Spec

MAX_DRAWS = 100


class Assignment(NamedTuple):
    clients: list[Array]  # each client's rows of the training set
    repair: str | None = None  # what had to be changed to satisfy the options
    validation: Sequence[Array] = ()  # for each client, rows like its own that nobody trains on
    target: Sequence[Array] = ()  # the held-out domain's rows that a method may see, unlabelled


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
        return self.assign(train.labels, seed)

    def check(self, spec: Spec) -> list[str]:
        self.require_enough(spec.dataset.sizes[0])
        return []

    def require_enough(self, samples: int) -> None:
        if self.clients > samples:
            raise UserError(
                f"partition.clients: {self.clients} clients cannot share {samples} samples; "
                "use fewer"
            )

    def assign(self, labels: Array, seed: int) -> Assignment:
        self.require_enough(len(labels))
        # NumPy's legacy stream is frozen, and with it seed 0 gives ATR-Bench's own partitions.
        return self.deal(labels, np.random.RandomState(seed))

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        raise NotImplementedError


@dataclass(frozen=True)
class Iid(Partition):
    """Shuffled, equal shares."""

    name, title = "iid", "IID"

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        return Assignment(np.array_split(random.permutation(len(labels)), self.clients))


@dataclass(frozen=True)
class Dirichlet(Partition):
    """Each class is cut by Dir(beta) shares among the clients still below the average size."""

    name, title = "dirichlet", "Dirichlet"

    beta: Positive = 0.5
    min_size: Count = 10

    def require_enough(self, samples: int) -> None:
        super().require_enough(samples)
        if self.clients * self.min_size > samples:
            raise UserError(
                f"partition.min_size: {self.clients} clients of at least {self.min_size} need "
                f"{self.clients * self.min_size} samples and there are {samples}; "
                "lower `min_size` or `clients`"
            )

    def deal(self, labels: Array, random: np.random.RandomState) -> Assignment:
        for _ in range(MAX_DRAWS):
            owners = self._draw_owners(labels, random)
            if np.bincount(owners, minlength=self.clients).min() >= self.min_size:
                return Assignment(self._rows_by_owner(owners))
        moved = self._top_up(owners, random)
        repair = (
            f"No Dirichlet draw in {MAX_DRAWS} gave every client {self.min_size} samples, so "
            f"{moved} samples were moved from the largest clients to the smallest."
        )
        return Assignment(self._rows_by_owner(owners), repair)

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
        held = [list(random.permutation(rows)) for rows in self._rows_by_owner(owners)]
        sizes = np.array([len(rows) for rows in held])
        needy = np.repeat(np.arange(self.clients), np.maximum(self.min_size - sizes, 0))
        for client in needy:
            donor = sizes.argmax()
            owners[held[donor].pop()] = client
            sizes[donor] -= 1
        return len(needy)

    def _rows_by_owner(self, owners: Array) -> list[Array]:
        ends = np.cumsum(np.bincount(owners, minlength=self.clients))
        return np.split(np.argsort(owners, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class ByDomain(Partition):
    """A client for each domain but the one held out, with a uniform sample of its images."""

    name, title = "domain", "By domain"

    clients: Natural = 0  # follows from the domains
    ratio: PositiveShare = 0.3
    held_out: str | None = None

    @property
    def target(self) -> str | None:
        return self.held_out

    def settled(self, dataset: Dataset) -> Partition:
        if not isinstance(dataset, Domains):
            raise NotApplicableError(
                f"partition: {dataset.name} has no domains; use dirichlet or iid"
            )
        target = self.held_out
        if target is not None:
            target = dataset.require_domain(target, "partition.held_out", dataset.names)
        sources = len(dataset.names) - (target is not None)
        if not sources:
            raise UserError(
                "partition.held_out: it is the only domain; name more in `dataset.domains`"
            )
        if self.clients not in (0, sources):
            raise UserError(
                f"partition.clients: there is one for each of {sources} domains; remove it"
            )
        return replace(self, clients=sources, held_out=target)

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        assert isinstance(dataset, Domains)
        clients, validation, target = [], [], []
        for index, name in enumerate(dataset.names):
            # A stream for each domain, so its sample is the same whichever others take part.
            random = np.random.RandomState([seed, list(dataset.known).index(name)])
            rows = random.permutation(np.flatnonzero(train.domains == index))
            count = max(1, share_of(self.ratio, len(rows)))
            if name == self.held_out:
                target.append(rows[:count])
            else:
                clients.append(rows[:count])
                validation.append(rows[count : 2 * count])
        return Assignment(clients, None, validation if all(map(len, validation)) else (), target)
