"""Digits in several domains."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from fedcore.core.dataset import IMAGENET, Dataset, Domain, Domains, Split
from fedcore.data import folders
from fedcore.data.datasets.single import OptDigits
from fedcore.data.formats import resize_images
from fedcore.util.arrays import Array


@dataclass(frozen=True)
class Syn(Dataset):
    """Printed digits on photographs: the Synthetic Digits of Roy et al."""

    name, title = "syn", "SYN"
    shape = (3, 32, 32)
    sizes = (10_000, 2000)
    mean, std = IMAGENET
    image_folders = True
    advice = (
        "It needs a Kaggle login: get https://www.kaggle.com/datasets/prasunroy/synthetic-digits"
    )
    _splits: ClassVar[tuple[set[str], ...]] = (
        {"train", "imgstrain"},
        {"val", "valid", "imgsvalid", "test"},
    )

    def find_in(self, folder: Path) -> list[Path] | None:
        return folders.find(folder, self._splits[0])

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        with folders.opened(files) as tree:
            groups = [tree.labelled(names) for names in self._splits]
            folders.require_classes(files[0], groups, self.classes)
            train, test = (Split(tree.images(each.paths, 32), each.labels) for each in groups)
        return train, test


@dataclass(frozen=True)
class Digits(Domains):
    """Four datasets with their official splits, at 32 pixels and in colour."""

    name, title = "digits", "Digits"
    shape = (3, 32, 32)
    mean, std = IMAGENET
    known: ClassVar[dict[str, Domain]] = {
        "mnist": Domain("MNIST", 60_000, 10_000),
        "usps": Domain("USPS", 7291, 2007),
        "svhn": Domain("SVHN", 73_257, 26_032),
        "syn": Domain("SYN", 10_000, 2000),
    }

    def parts(self) -> list[Dataset]:
        return [Dataset.parse(name) for name in self.names]

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        def resized(split: Split) -> Split:
            return Split(resize_images(split.inputs, self.shape), split.labels)

        trains = [resized(train) for train, _ in parts]
        tests = [resized(test) for _, test in parts]
        return _stack_domains(trains), _stack_domains(tests)


@dataclass(frozen=True)
class OptDigitsDomains(Domains):
    """A small test case. Each domain has every fourth `optdigits` image, in a style of its own."""

    name, title = "optdigits-domains", "optdigits (derived domains)"
    shape = OptDigits.shape
    mean, std = OptDigits.mean, OptDigits.std
    known: ClassVar[dict[str, Domain]] = {
        "upright": Domain("Upright", 361, 89),
        "slanted": Domain("Slanted", 361, 89),
        "bold": Domain("Bold", 360, 89),
        "faint": Domain("Faint", 360, 88),
    }

    def parts(self) -> list[Dataset]:
        return [OptDigits()]

    def join(self, parts: list[tuple[Split, Split]]) -> tuple[Split, Split]:
        train, test = parts[0]
        return self._in_domains(train), self._in_domains(test)

    def _in_domains(self, split: Split) -> Split:
        by_label, domains = np.argsort(split.labels, kind="stable"), []
        for name in self.names:
            rows = by_label[list(self.known).index(name) :: 4]
            domains.append(Split(_restyled(split.inputs[rows], name), split.labels[rows]))
        return _stack_domains(domains)


def _stack_domains(splits: list[Split]) -> Split:
    """Join one split for each domain into one, which says what domain each sample is from."""
    domains = np.repeat(np.arange(len(splits)), [len(split.labels) for split in splits])
    inputs, labels, *_ = zip(*splits, strict=True)
    return Split(np.concatenate(inputs), np.concatenate(labels), domains)


def _restyled(images: Array, style: str) -> Array:
    wide = np.pad(images, [(0, 0), (0, 0), (0, 0), (1, 1)])
    right, left = wide[..., :-2], wide[..., 2:]  # the images, shifted by one pixel
    if style == "slanted":
        return np.concatenate([right[:, :, :3], images[:, :, 3:5], left[:, :, 5:]], axis=2)
    if style == "bold":
        return np.maximum(images, right)
    return 96 + images // 3 if style == "faint" else images
