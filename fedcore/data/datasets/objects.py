"""Photographs and drawings of objects, which come as folders of images."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fedcore.core.component import squash
from fedcore.core.dataset import IMAGENET, Dataset, Domain, Domains, Split
from fedcore.data import folders
from fedcore.data.formats import reading
from fedcore.util.options import Count


def _on_google_drive(file: str, key: str) -> tuple[tuple[str, ...], str]:
    """The addresses for a program and the page for a browser, as Drive may refuse a program."""
    query = f"id={file}&export=download&resourcekey={key}&confirm=t"
    page = f"https://drive.google.com/file/d/{file}/view?resourcekey={key}"
    return (f"https://drive.usercontent.google.com/download?{query}",), page


@dataclass(frozen=True)
class TinyImageNet(Dataset):
    """200 ImageNet classes at 64 pixels (Stanford CS231n). Its validation images are the test."""

    name, title = "tiny-imagenet", "Tiny-ImageNet"
    shape, classes = (3, 64, 64), 200
    sizes = (100_000, 10_000)
    mean, std = IMAGENET
    mirrored = image_folders = True
    addresses = ("http://cs231n.stanford.edu/", "https://image-net.org/data/")
    checksums: ClassVar[dict[str, str]] = {
        "tiny-imagenet-200.zip": "90528d7ca1a48142e341f4ef8d21d0de"
    }

    def find_in(self, folder: Path) -> list[Path] | None:
        return folders.find(folder, {"train"})

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        with folders.opened(files) as tree, reading(files[0]):
            train = tree.labelled({"train"})
            folders.require_classes(files[0], [train], self.classes)
            key = [path for path in tree.paths if path.name == "val_annotations.txt"][0]  # noqa: RUF015
            answers = dict(
                line.split()[:2] for line in tree.read(key).decode().splitlines() if line
            )
            test = [
                path for path in tree.paths if path.name in answers and key.parent in path.parents
            ]
            labels = np.array([train.classes.index(squash(answers[path.name])) for path in test])
            return Split(tree.images(train.paths, 64), train.labels), Split(
                tree.images(test, 64), labels
            )


@dataclass(frozen=True)
class DomainFolders(Domains):
    """`<domain>/<class>/` folders. Listed by class and name, some of every ten are the test."""

    mean, std = IMAGENET
    augmentation: ClassVar[Literal["resize", "resize and jitter"]] = "resize and jitter"
    mirrored = image_folders = True
    first_test: ClassVar[int] = 8  # of positions 0 to 9

    size: Annotated[Count, Field(ge=8)] | None = None  # the model's unless given, or else 224

    @property
    def shape(self) -> tuple[int, int, int]:
        return 3, self.size or 224, self.size or 224

    def settled(self, size: int | None) -> Self:
        return replace(super().settled(size), size=self.size or size or 224)

    def find_in(self, folder: Path) -> list[Path] | None:
        return folders.find(folder, set().union(*map(self._spellings, self.names)))

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        with folders.opened(files) as tree:
            listed = [tree.labelled(self._spellings(name)) for name in self.names]
            folders.require_classes(files[0], listed, self.classes)
            paths = [path for each in listed for path in each.paths]
            labels = np.concatenate([each.labels for each in listed])
            counts = [len(each.paths) for each in listed]
            domains = np.repeat(np.arange(len(listed)), counts)
            tested = np.concatenate([np.arange(count) % 10 >= self.first_test for count in counts])
            train, test = (
                Split(
                    tree.images([paths[row] for row in rows], self.shape[1]),
                    labels[rows],
                    domains[rows],
                )
                for rows in (np.flatnonzero(~tested), np.flatnonzero(tested))
            )
        return train, test

    def alteration(self, files: list[Path]) -> str | None:
        with folders.opened(files) as tree:
            side = tree.longest_side(tree.labelled(self._spellings(self.names[0])).paths[::20])
        return f"its images were shrunk to {side} pixels" if side < 224 else None

    def _spellings(self, name: str) -> set[str]:
        return {squash(spelling) for spelling in (name, *self.known[name].aliases)}


@dataclass(frozen=True)
class OfficeCaltech(DomainFolders):
    """The ten classes that Office-31 and Caltech-256 share (Gong et al.)."""

    name, title = "office-caltech", "Office-Caltech"
    known: ClassVar[dict[str, Domain]] = {
        "caltech": Domain("Caltech", 899, 224, ("caltech10", "caltech256")),
        "amazon": Domain("Amazon", 768, 190),
        "webcam": Domain("Webcam", 237, 58),
        "dslr": Domain("DSLR", 127, 30),
    }
    addresses = ("https://github.com/ZhangJUJU/OfficeCaltechDomainAdaptation/archive/",)
    checksums: ClassVar[dict[str, Any]] = {"01532fd8d1c7140f4836f6877fac8f80fd0bebfa.zip": None}


@dataclass(frozen=True)
class Pacs(DomainFolders):
    """Seven classes in four styles (Li et al.)."""

    name, title = "pacs", "PACS"
    classes, first_test, tests_whole_target = 7, 9, True
    known: ClassVar[dict[str, Domain]] = {
        "photo": Domain("Photo", 1503, 167),
        "art-painting": Domain("Art painting", 1844, 204, ("art",)),
        "cartoon": Domain("Cartoon", 2110, 234),
        "sketch": Domain("Sketch", 3537, 392),
    }
    addresses = ("https://github.com/MachineLearning2020/Homework3-PACS/archive/",)
    checksums: ClassVar[dict[str, Any]] = {"d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip": None}


@dataclass(frozen=True)
class Office31(DomainFolders):
    """Office objects from a shop's pages and two cameras (Saenko et al.)."""

    name, title = "office31", "Office-31"
    classes, augmentation, mirrored = 31, "resize", False
    known: ClassVar[dict[str, Domain]] = {
        "amazon": Domain("Amazon", 2255, 562),
        "webcam": Domain("Webcam", 637, 158),
        "dslr": Domain("DSLR", 400, 98),
    }
    addresses, page = _on_google_drive("0B4IapRTv9pJ1WGZVd1VDMmhwdlE", "0-gNMHVtZfRAyO_t2_WrOunA")
    checksums: ClassVar[dict[str, Any]] = {
        "domain_adaptation_images.tar.gz": "1b536d114869a5a8aa4580b89e9758fb"
    }
    mirror_name = "OFFICE31.zip"


@dataclass(frozen=True)
class OfficeHome(DomainFolders):
    """65 everyday objects in four styles (Venkateswara et al.)."""

    name, title = "office-home", "Office-Home"
    classes = 65
    known: ClassVar[dict[str, Domain]] = {
        "art": Domain("Art", 1943, 484),
        "clipart": Domain("Clipart", 3493, 872),
        "product": Domain("Product", 3553, 886),
        "real-world": Domain("Real world", 3487, 870),
    }
    addresses, page = _on_google_drive("0B81rNlvomiwed0V1YUxQdC1uOTg", "0-2SNWq0CDAuWOBRRBL7ZZsw")
    checksums: ClassVar[dict[str, Any]] = {
        "OfficeHomeDataset_10072016.zip": "b1c14819770c4448fd5b6d931031c91c"
    }
    mirror_name = "OfficeHome.zip"
