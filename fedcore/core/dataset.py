"""What every dataset declares."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field

from fedcore.core.component import Component, in_use, squash
from fedcore.core.data_files import Files
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, suggest
from fedcore.util.files import digest

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation

Modality = Literal["images", "vectors", "text", "graph", "ratings"]


class Split(NamedTuple):
    inputs: Array  # a row a sample; images are uint8 (channels, height, width), texts UTF-8
    labels: Array  # classes, or floats to regress on
    domains: Array | None = None  # each sample's place in the dataset's `domains`
    owners: Array | None = None  # the number of each sample's writer or user
    edges: Array | None = None  # (2, edges): rows that are linked, in both directions

    def emptied(self) -> Split:
        """The test split of a dataset that comes without one."""
        return Split(self.inputs[:0], self.labels[:0])


class InputEncoder(Protocol):
    """Turns a dataset's stored rows into a network's inputs."""

    def __call__(self, rows: Array) -> Array: ...

    def described(self) -> list[dict[str, Any]]: ...


class Shuffler(Protocol):
    """NumPy's `RandomState`, or another generator in its shape."""

    def permutation(self, rows: Any, /) -> Array: ...


@dataclass(frozen=True)
class Dataset(Component, Files):
    kind = "dataset"

    modality: ClassVar[Modality] = "images"
    protocol: ClassVar[str] = "atr"  # for a spec that names none
    task_name: ClassVar[str] = "classification"
    classes: ClassVar[int] = 10  # 0 for regression
    compares: ClassVar[bool] = True  # whether a whole copy has exactly `sizes`
    owners: ClassVar[int] = 0  # how many writers or users its samples come from
    shares: ClassVar[tuple[float, float]] = (0.6, 0.2)  # of a client: training, validation
    mean: ClassVar[tuple[float, ...]] = (0.1307,)  # ATR-Bench uses MNIST's for all grey images
    std: ClassVar[tuple[float, ...]] = (0.3081,)
    augmentation: ClassVar[Literal["shift", "resize", "resize and jitter"]] = "shift"
    mirrored: ClassVar[bool] = False  # whether augmentation may flip it left to right

    needs: ClassVar[tuple[Files, ...]] = ()  # `read` gets their files after its own
    fingerprint: ClassVar[str | None] = None  # of upstream's decoded content, where known

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one input; for ratings, the numbers of users and items."""
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, int]:
        """Upstream's training and test samples; roughly, unless it `compares` them."""
        raise NotImplementedError

    @property
    def is_measured(self) -> bool:
        """Whether `sizes` and `classes` describe the data, and are not mere placeholders."""
        return True

    @property
    def key(self) -> str:
        """Names its prepared arrays, which depend on its options."""
        options = in_use(self.to_dict())
        return self.name if len(options) == 1 else f"{self.name}_{digest(options)}"

    def settled(self, size: int | None) -> Self:
        """With its options filled in, for a model that takes this image size, or any."""
        return self

    def defaults(self) -> dict[str, Any]:
        """A fragment of a spec that suits it under any protocol."""
        return {}

    def knowing(self, facts: Any) -> Self:
        """With what preparing it found out."""
        return self

    def fitted(self, training: Array) -> tuple[Self, InputEncoder | None]:
        """What turns its inputs into a network's, and itself with their shape."""
        return self, None

    def provenance(self) -> dict[str, Any]:
        """What the result should record about how this dataset was read."""
        return {}

    def parts(self) -> list[Dataset]:
        """Other datasets that it is made of; `join` then takes the place of `read`."""
        return []

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        raise NotImplementedError

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        """The training and the test split."""
        raise NotImplementedError

    def alteration(self, files: list[Path]) -> str | None:
        """What is amiss with a complete copy that no checksum can vouch for."""
        return None

    def fits(self, inputs: Array) -> bool:
        return inputs.shape[1:] == self.shape

    def pools(self, labels: Array, trained: int, random: Shuffler) -> list[Array]:
        """Rows for training, validation and test. The first `trained` are the training split."""
        if trained == len(labels):
            return self.cut(random.permutation(trained))
        rows = random.permutation(trained)
        return [rows[trained // 5 :], rows[: trained // 5], np.arange(trained, len(labels))]

    @property
    def pool_sizes(self) -> list[int]:
        """What `pools` will give."""
        trained, tested = self.sizes
        if not tested:
            return [len(rows) for rows in self.cut(np.empty(trained, bool))]
        return [trained - trained // 5, trained // 5, tested]

    def cut(self, rows: Array) -> list[Array]:
        """Shuffled rows by `shares`. A few may leave validation or test empty, never training."""
        first, second = (round(len(rows) * sum(self.shares[:k])) for k in (1, 2))
        return [rows[:first], rows[first:second], rows[second:]]


class Domain(NamedTuple):
    title: str
    train: int  # upstream's samples
    test: int
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Domains(Dataset):
    """The same classes as they look in several domains."""

    known: ClassVar[dict[str, Domain]]
    tests_whole_target: ClassVar[bool] = False  # a held-out domain is scored on both its splits

    domains: Annotated[tuple[str, ...], Field(min_length=1)] | None = None  # all unless given

    @property
    def names(self) -> tuple[str, ...]:
        return self.domains or tuple(self.known)

    @property
    def sizes(self) -> tuple[int, int]:
        chosen = [self.known[name] for name in self.names]
        return sum(domain.train for domain in chosen), sum(domain.test for domain in chosen)

    def domain_named(self, word: str) -> str | None:
        spellings = {
            squash(spelling): name
            for name, domain in self.known.items()
            for spelling in (name, *domain.aliases)
        }
        return spellings.get(squash(word))

    def require_domain(self, word: str, key: str, among: tuple[str, ...]) -> str:
        name = self.domain_named(word)
        if name is None or name not in among:
            raise UserError(
                f"{key}: {self.name} has no domain '{word}' here; {suggest(word, among)}"
            )
        return name

    def settled(self, size: int | None) -> Self:
        everyone = tuple(self.known)
        named = {self.require_domain(word, "dataset.domains", everyone) for word in self.names}
        chosen = tuple(name for name in everyone if name in named)
        return replace(self, domains=None if chosen == everyone else chosen)


def stacked(splits: list[Split]) -> Split:
    """One split from one for each domain."""
    domains = np.repeat(np.arange(len(splits)), [len(split.labels) for split in splits])
    inputs, labels, *_ = zip(*splits, strict=True)
    return Split(np.concatenate(inputs), np.concatenate(labels), domains)


@dataclass(frozen=True)
class Prepared:
    train: Split
    test: Split
    fingerprint: str  # sha256 of the decoded content, whatever files it came in
    difference: str | None  # how it differs from upstream's
    facts: Any = None  # of data that nobody described beforehand

    @classmethod
    def of(cls, about: dict[str, Any], arrays: dict[str, Array]) -> Prepared:
        train, test = (
            Split._make(arrays.get(f"{split}_{field}") for field in Split._fields)
            for split in ("train", "test")
        )
        return cls(train, test, about["fingerprint"], about["difference"], about.get("facts"))

    @functools.cached_property
    def labels(self) -> Array:
        """Of both splits, which is what a partition's rows count through."""
        return np.concatenate([self.train.labels, self.test.labels])
