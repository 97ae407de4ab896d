"""Partitions that follow who or what a sample came from."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fedcore.core.dataset import Dataset, Domains, Prepared, Split
from fedcore.core.partition import Assignment, Partition, rows_by_owner
from fedcore.core.spec import Spec
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.options import Natural, PositiveShare, share_of


@dataclass(frozen=True)
class ByDomain(Partition):
    """Each domain but the held-out one is a client, with a random `ratio` of its images."""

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
        sources = len(set(dataset.names) - {target})
        if not sources:
            raise UserError(
                "partition.held_out: it is the only domain; name more in `dataset.domains`"
            )
        if self.clients not in (0, sources):
            raise UserError(
                f"partition.clients: there is one for each of {sources} domains; remove it"
            )
        return replace(self, clients=sources, held_out=target)

    def client_names(self, data: Prepared, dataset: Dataset, assignment: Assignment) -> list[str]:
        assert isinstance(dataset, Domains)
        return [dataset.known[name].title for name in dataset.names if name != self.held_out]

    def group_of(self, split: Split) -> Array | None:
        return split.domains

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


@dataclass(frozen=True)
class ByOwner(Partition):
    """Each writer or user is a client. If there are more than `clients`, that many are drawn."""

    name, title = "natural", "Natural"

    clients: Natural = 0  # all, unless given

    def settled(self, dataset: Dataset) -> Partition:
        if not dataset.owners:
            raise NotApplicableError(
                f"partition: {dataset.name} has no writers or users; use dirichlet or iid, or "
                "name a table's `dataset.client`"
            )
        return replace(self, clients=self.clients or dataset.owners)

    def check(self, spec: Spec) -> list[str]:
        return []

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        assert train.owners is not None
        held = [rows for rows in rows_by_owner(train.owners, 0) if len(rows)]
        chosen = np.sort(np.random.RandomState(seed).permutation(len(held))[: self.clients])
        note = f"The data has {len(held)} owners, and so only as many clients."
        return Assignment([held[k] for k in chosen], note if len(held) < self.clients else None)

    def client_names(self, data: Prepared, dataset: Dataset, assignment: Assignment) -> list[str]:
        if not dataset.owner_names or data.train.owners is None:
            return super().client_names(data, dataset, assignment)
        return [dataset.owner_names[data.train.owners[rows[0]]] for rows in assignment.clients]

    def group_of(self, split: Split) -> Array | None:
        return split.owners


@dataclass(frozen=True)
class ByUser(Partition):
    """The users of a ratings matrix, shuffled and cut into equal groups."""

    name, title, aliases = "user", "By user", ("by-user",)
    side: ClassVar[int] = 0  # the column of the inputs that it divides by

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality != "ratings":
            raise NotApplicableError(f"partition: '{self.name}' is for ratings; name another")
        self.require_enough(spec.dataset.shape[self.side], f"{self.name}s")
        return []

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        ids = train.inputs[:, self.side]
        count = int(ids.max()) + 1
        self.require_enough(count, f"{self.name}s")
        groups = np.random.RandomState(seed).permutation(count) % self.clients
        return Assignment(rows_by_owner(groups[ids], self.clients))


@dataclass(frozen=True)
class ByItem(ByUser):
    """The items of a ratings matrix, shuffled and cut into equal groups."""

    name, title, aliases = "item", "By item", ("by-item",)
    side = 1
