"""The base class of datasets, and the arrays that a dataset is read into."""

from __future__ import annotations

import functools
from collections.abc import Sequence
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

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and standard deviation

Modality = Literal["images", "vectors", "text", "graph", "ratings", "problems"]


class Split(NamedTuple):
    """A dataset's training samples or its test samples, with one row for each."""

    inputs: Array  # an image is uint8 (channels, height, width), and a text is UTF-8 bytes
    labels: Array  # classes, floats to regress on, or rows of 0 and 1 for several labels
    domains: Array | None = None  # each sample's index in the dataset's `domains`
    owners: Array | None = None  # the number of each sample's writer or user
    edges: Array | None = None  # (2, edges): rows that are linked, in both directions

    def emptied(self) -> Split:
        """Return a split with no rows, for a dataset that comes without a test split."""
        return Split(self.inputs[:0], self.labels[:0])


class InputEncoder(Protocol):
    """Turns a dataset's stored rows into a network's inputs."""

    def __call__(self, rows: Array) -> Array: ...

    def described(self) -> list[dict[str, Any]]: ...


class Shuffler(Protocol):
    """A random generator with the `permutation` method of NumPy's `RandomState`."""

    def permutation(self, rows: Any, /) -> Array: ...


@dataclass(frozen=True)
class Dataset(Component, Files):
    """A subclass gives a `name`, the `shape` and `sizes` of its data, and `read`."""

    kind = "dataset"

    modality: ClassVar[Modality] = "images"
    protocol: ClassVar[str] = "atr"  # the default, for a spec that names none
    task_name: ClassVar[str] = "classification"
    classes: ClassVar[int] = 10  # 0 for regression
    compares: ClassVar[bool] = True  # whether a copy that lacks exactly `sizes` is reported
    owners: ClassVar[int] = 0  # how many writers or users its samples come from
    class_names: ClassVar[Sequence[str]] = ()  # of the network's outputs, if they have any
    owner_names: ClassVar[Sequence[str]] = ()
    reports_more: ClassVar[bool] = False  # whether runs report every metric that fits the task
    shares: ClassVar[tuple[float, float]] = (0.6, 0.2)  # for training and validation
    mean: ClassVar[tuple[float, ...]] = (0.1307,)  # ATR-Bench uses MNIST's for all grey images
    std: ClassVar[tuple[float, ...]] = (0.3081,)
    augmentation: ClassVar[Literal["shift", "resize", "resize and jitter"]] = "shift"
    mirrored: ClassVar[bool] = False  # whether augmentation may flip it left to right

    needs: ClassVar[tuple[Files, ...]] = ()  # `read` gets their files after its own
    fingerprint: ClassVar[str | None] = None  # the published data's, where it is known

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input. For ratings, it is the numbers of users and of items."""
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, int]:
        """The published numbers of training and test samples, which are exact if `compares`."""
        raise NotImplementedError

    @property
    def output_size(self) -> int:
        """The number of a network's outputs: one for each class or label, or one value."""
        return self.classes or 1

    @property
    def table_columns(self) -> Sequence[tuple[str, Sequence[str] | None]]:
        """For a table, each input column's name, and its categories unless it is numeric."""
        return ()

    @property
    def target_scale(self) -> Sequence[float]:
        """The mean and the deviation by which targets are standardised, if they are."""
        return ()

    def with_target_scale(self, scale: Sequence[float]) -> Self:
        return self

    def with_shape(self, shape: tuple[int, ...]) -> Self:
        """Return it with the shape that a table's inputs have once they are encoded."""
        return self

    def sample_numbers(self, count: int) -> Array:
        """Return the place among the samples as they were read, for each row of both splits."""
        return np.arange(count)

    @property
    def is_measured(self) -> bool:
        """Whether `sizes` and `classes` describe the data, and are not mere placeholders."""
        return True

    @property
    def key(self) -> str:
        """The name of its prepared arrays in the cache, which depends on its options."""
        # A plugin's code decides what its arrays hold, so an edit to it must prepare them again.
        options = in_use(self.to_dict()) | ({"code": self.origin.content} if self.origin else {})
        return self.name if len(options) == 1 else f"{self.name}_{digest(options)}"

    def settled(self, size: int | None) -> Self:
        """Return it with every option filled in. `size` is the model's image size, if any."""
        return self

    def defaults(self) -> dict[str, Any]:
        """Return a part of a spec, with the defaults that suit this dataset in any protocol."""
        return {}

    def knowing(self, facts: Any) -> Self:
        """Return it updated with `Prepared.facts`, such as the number of classes found."""
        return self

    def fitted(self, training: Array) -> tuple[Self, InputEncoder | None]:
        """Fit an encoder to the training inputs. Return the reshaped dataset and the encoder."""
        return self, None

    def provenance(self) -> dict[str, Any]:
        """Return entries for the result's provenance, on how this dataset was read."""
        return {}

    def parts(self) -> list[Dataset]:
        """Return any datasets that this one is made of. Then `join` is called, and not `read`."""
        return []

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        """Return the training and the test split, given those of each of `parts`."""
        raise NotImplementedError

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        """Return the training and the test split in the files that `find_in` found."""
        raise NotImplementedError

    def alteration(self, files: list[Path]) -> str | None:
        """Say how these files differ from the published ones, where no checksum can tell."""
        return None

    def fits(self, inputs: Array) -> bool:
        """Return whether these inputs can be this dataset's."""
        return inputs.shape[1:] == self.shape

    def pools(self, labels: Array, trained: int, random: Shuffler) -> list[Array]:
        """Return the rows for training, for validation and for test, before clients get them.

        `labels` has the `trained` samples of the training split first, and then the test split.
        """
        if trained == len(labels):
            return self.cut(random.permutation(trained))
        rows = random.permutation(trained)
        return [rows[trained // 5 :], rows[: trained // 5], np.arange(trained, len(labels))]

    @property
    def pool_sizes(self) -> list[int]:
        """The lengths of the three lists that `pools` will return."""
        trained, tested = self.sizes
        if not tested:
            return [len(rows) for rows in self.cut(np.empty(trained, bool))]
        return [trained - trained // 5, trained // 5, tested]

    def cut(self, rows: Array) -> list[Array]:
        """Cut shuffled rows into training, validation and test rows, by `shares`."""
        training, validation = self.shares
        first, second = round(len(rows) * training), round(len(rows) * (training + validation))
        return [rows[:first], rows[first:second], rows[second:]]


class Domain(NamedTuple):
    title: str
    train: int  # the published numbers of samples
    test: int
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Domains(Dataset):
    """A dataset with the same classes in several domains, such as photos and sketches."""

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

    def spellings(self, name: str) -> set[str]:
        """Return a domain's name and aliases, in the form in which names are compared."""
        return {squash(spelling) for spelling in (name, *self.known[name].aliases)}

    def require_domain(self, word: str, key: str, among: tuple[str, ...]) -> str:
        """Return the domain that the user's word spells, or raise a UserError about `key`."""
        names = {spelling: name for name in self.known for spelling in self.spellings(name)}
        name = names.get(squash(word))
        if name is None or name not in among:
            raise UserError(
                f"{key}: {self.name} has no domain '{word}' here; {suggest(word, among)}"
            )
        return name

    def settled(self, size: int | None) -> Self:
        all_names = tuple(self.known)
        named = {self.require_domain(word, "dataset.domains", all_names) for word in self.names}
        chosen = tuple(name for name in all_names if name in named)
        return replace(self, domains=None if chosen == all_names else chosen)


@dataclass(frozen=True)
class Prepared:
    """A dataset's decoded arrays, and what was found out while reading them."""

    train: Split
    test: Split
    fingerprint: str  # sha256 of the decoded content, whatever files it came in
    difference: str | None  # how it differs from the published data
    facts: Any = None  # for a user's own data: its shape, classes and so on

    @classmethod
    def of(cls, about: dict[str, Any], arrays: dict[str, Array]) -> Prepared:
        """Build it from the description and the arrays that the cache holds."""
        train, test = (
            Split._make(arrays.get(f"{split}_{field}") for field in Split._fields)
            for split in ("train", "test")
        )
        return cls(train, test, about["fingerprint"], about["difference"], about.get("facts"))

    @functools.cached_property
    def labels(self) -> Array:
        """The training labels and then the test labels. A partition's rows index into these."""
        return np.concatenate([self.train.labels, self.test.labels])
