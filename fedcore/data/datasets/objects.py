"""Photographs and drawings of objects, which come as folders of images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fedcore.core.component import squash
from fedcore.core.dataset import IMAGENET, Dataset, Domain, Domains, Split
from fedcore.data import folders
from fedcore.data.formats import reading
from fedcore.util.arrays import Array
from fedcore.util.options import Count


def _on_google_drive(file: str, key: str) -> tuple[tuple[str, ...], str]:
    """Return a file's download addresses, and its page for a browser in case those refuse."""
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
            tables = [path for path in tree.paths if path.name == "val_annotations.txt"]
            lines = tree.read(tables[0]).decode().splitlines()
            class_of = dict(line.split()[:2] for line in lines if line)
            in_folder = (path for path in tree.paths if tables[0].parent in path.parents)
            paths = [path for path in in_folder if path.name in class_of]
            labels = np.array([train.classes.index(squash(class_of[path.name])) for path in paths])
            test = Split(tree.images(paths, 64), labels)
            return Split(tree.images(train.paths, 64), train.labels), test


@dataclass(frozen=True)
class DomainFolders(Domains):
    """Images in `<domain>/<class>/` folders.

    A domain's images are sorted by class and name, and the last few of every ten are the test.
    """

    mean, std = IMAGENET
    augmentation: ClassVar[Literal["resize", "resize and jitter"]] = "resize and jitter"
    mirrored = image_folders = True
    first_test: ClassVar[int] = 8  # the first position, from 0 to 9, that is tested

    size: Annotated[Count, Field(ge=8)] | None = None  # the model's unless given, or else 224

    @property
    def shape(self) -> tuple[int, int, int]:
        return 3, self.size or 224, self.size or 224

    def settled(self, size: int | None) -> Self:
        return replace(super().settled(size), size=self.size or size or 224)

    def find_in(self, folder: Path) -> list[Path] | None:
        return folders.find(folder, set().union(*map(self.spellings, self.names)))

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        with folders.opened(files) as tree:
            groups = [tree.labelled(self.spellings(name)) for name in self.names]
            folders.require_classes(files[0], groups, self.classes)
            paths = [path for each in groups for path in each.paths]
            labels = np.concatenate([each.labels for each in groups])
            counts = [len(each.paths) for each in groups]
            domains = np.repeat(np.arange(len(groups)), counts)
            tested = np.concatenate([np.arange(count) % 10 >= self.first_test for count in counts])

            def split(rows: Array) -> Split:
                images = tree.images([paths[row] for row in rows], self.shape[1])
                return Split(images, labels[rows], domains[rows])

            return split(np.flatnonzero(~tested)), split(np.flatnonzero(tested))

    def alteration(self, files: list[Path]) -> str | None:
        with folders.opened(files) as tree:
            side = tree.longest_side(tree.labelled(self.spellings(self.names[0])).paths[::20])
        return f"its images were shrunk to {side} pixels" if side < 224 else None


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
