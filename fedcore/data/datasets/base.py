"""What every dataset declares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from fedcore.component import Component, in_use, squash
from fedcore.data.formats import Array
from fedcore.errors import UserError, suggest
from fedcore.files import digest

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation


class Split(NamedTuple):
    inputs: Array  # uint8, (n, channels, height, width)
    labels: Array
    domains: Array | None = None  # each sample's place in the dataset's `domains`


@dataclass(frozen=True)
class Dataset(Component):
    kind = "dataset"

    classes: ClassVar[int] = 10
    mean: ClassVar[tuple[float, ...]] = (0.1307,)  # ATR-Bench uses MNIST's for all grey images
    std: ClassVar[tuple[float, ...]] = (0.3081,)
    augmentation: ClassVar[Literal["shift", "resize", "resize and jitter"]] = "shift"
    mirrored: ClassVar[bool] = False  # whether augmentation may flip it left to right

    addresses: ClassVar[tuple[str, ...]] = ()  # tried in order
    checksums: ClassVar[dict[str, Any]] = {}  # md5 of each file to download; None if unpublished
    image_folders: ClassVar[bool] = False  # whether it is read from a tree of image files
    advice: ClassVar[str] = ""  # how to get it by hand
    fingerprint: ClassVar[str | None] = None  # of upstream's decoded content, where known
    torchvision_folder: ClassVar[str] = "."  # where torchvision puts it under its root

    @property
    def shape(self) -> tuple[int, int, int]:
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, int]:
        """Upstream's training and test samples."""
        raise NotImplementedError

    @property
    def key(self) -> str:
        """Names its prepared arrays, which depend on its options."""
        options = in_use(self.to_dict())
        return self.name if len(options) == 1 else f"{self.name}_{digest(options)}"

    def settled(self, size: int | None) -> Self:
        """With its options filled in, for a model that takes this image size, or any."""
        return self

    def parts(self) -> list[Dataset]:
        """Other datasets that it is made of; `join` then takes the place of `read`."""
        return []

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        raise NotImplementedError

    def find_in(self, folder: Path) -> list[Path] | None:
        """The files to read, packed or not, if this folder holds them all."""
        found = [first_file(folder / name, folder / Path(name).stem) for name in self.checksums]
        return [path for path in found if path] if all(found) else None

    def embedded(self) -> list[Path] | None:
        """The files to read, for a dataset that comes with the installation."""
        return None

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        """The training and the test split."""
        raise NotImplementedError

    def alteration(self, files: list[Path]) -> str | None:
        """What is amiss with a complete copy that no checksum can vouch for."""
        return None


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
    inputs, labels, _ = zip(*splits, strict=True)
    return Split(np.concatenate(inputs), np.concatenate(labels), domains)


def first_file(*paths: Path) -> Path | None:
    return next((path for path in paths if path.is_file()), None)
