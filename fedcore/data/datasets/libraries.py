"""Datasets that torchvision and Hugging Face know by name. They are read only once downloaded."""

from __future__ import annotations

import functools
import inspect
import io
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedcore.core.component import squash
from fedcore.data import folders
from fedcore.data.datasets.examples import MOST_CLASSES, Examples, Facts
from fedcore.data.datasets.own import OwnData
from fedcore.data.datasets.own_files import Side
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, needing_extra, suggest
from fedcore.util.files import digest
from fedcore.util.limits import require_images_fit
from fedcore.util.options import Name, Repository

_PLENTY = 10**9


@dataclass(frozen=True, kw_only=True)
class FromLibrary(OwnData):
    surveyed = False

    size: Side | None = None  # of images: the model's unless given, or else 32

    @functools.cached_property
    def facts(self) -> Facts:
        """For planning, generous enough to refuse nothing. The checks run again on the data."""
        text, owned = (bool(getattr(self, key, None)) for key in ("text", "client"))
        shape = () if text else (3, self.size or 32, self.size or 32)
        classes = [""] * MOST_CLASSES
        return Facts("text" if text else "images", shape, classes, [_PLENTY] * 2, 200 * owned, "")

    @property
    def is_measured(self) -> bool:
        return bool(self.facts.fingerprint)

    def settled(self, size: int | None) -> Self:
        return self if self.modality == "text" else replace(self, size=self.size or size or 32)

    def _pixels(self, images: Iterable[Any], count: int) -> Array:
        """One channel if all are grey."""
        require_images_fit("dataset.size", count, 3, self.size or 32)
        pixels = np.stack([folders.square(image, self.size or 32) for image in images])
        return pixels[:, :1] if (pixels == pixels[:, :1]).all() else pixels

    def _unavailable(self, cause: object, folder: Path) -> UserError:
        return UserError(
            f"dataset: could not get {self.full_title} ({str(cause).partition(chr(10))[0]}); "
            f"check the name, or put a copy in {folder}"
        )


@dataclass(frozen=True, kw_only=True)
class Torchvision(FromLibrary):
    """An image classification class of `torchvision.datasets`."""

    name = "torchvision"

    source: Name
    split: Name | None = None  # for a class that takes both `split` and `train`, as EMNIST does

    @property
    def full_title(self) -> str:
        return self.source

    def settled(self, size: int | None) -> Self:
        return replace(super().settled(size), source=self._class().__name__)

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path]:
        cause: object = "mirrors do not serve it"
        for root, download in (
            (data_dir, False),
            (cache, False),
            (cache if online else None, True),
        ):
            try:
                if root and self._splits(root, download):
                    return [root]
            except (OSError, RuntimeError, ValueError, TypeError) as error:
                cause = error if online else cause
        raise self._unavailable(cause, data_dir or cache)

    def load_from(self, files: list[Path]) -> Examples:
        splits, labels = self._splits(files[0], download=False), []

        def images() -> Iterable[Any]:
            for image, label in (split[k] for split in splits for k in range(len(split))):
                labels.append(int(label))
                yield image

        pixels = self._pixels(images(), sum(map(len, splits)))
        test = np.arange(len(labels)) >= len(splits[0]) if len(splits) > 1 else None
        return Examples(pixels, labels, test=test)

    def _class(self) -> Any:
        from torchvision import datasets

        known = {squash(name): name for name in datasets.__all__}
        if squash(self.source) not in known:
            mend = suggest(squash(self.source), known)
            raise UserError(f"dataset.source: torchvision has no '{self.source}'; {mend}")
        return getattr(datasets, known[squash(self.source)])

    def _splits(self, root: Path, download: bool) -> list[Any]:
        made = self._class()
        takes = inspect.signature(made).parameters
        shared: dict[str, Any] = {"download": True} if download else {}
        if self.split:
            shared["split"] = self.split
        if "train" in takes or any(each.kind == each.VAR_KEYWORD for each in takes.values()):
            return [made(root, train=train, **shared) for train in (True, False)]
        if "split" in takes and not self.split:
            return [made(root, **shared), made(root, split="test", **shared)]
        return [made(root, **shared)]


@dataclass(frozen=True, kw_only=True)
class HuggingFace(FromLibrary):
    """Its `test` split is the test, or `validation` if that has no labels."""

    name, aliases = "hugging-face", ("hf",)

    repository: Repository
    subset: Name | None = None
    text: Name | None = None  # the column of inputs, if they are not images
    image: Name = "image"
    label: Name = "label"
    client: Name | None = None

    @property
    def full_title(self) -> str:
        return " ".join(filter(None, (self.repository, self.subset)))

    def copy_in(self, data_dir: Path) -> list[Path]:
        return [data_dir / self.repository] * (data_dir / self.repository).is_dir()

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path]:
        local = self.copy_in(data_dir) if data_dir else []
        saved = cache / self.repository / digest([self.subset, folders.stamp_of(local)])
        if not (saved / ".complete").exists():
            with needing_extra("data"):
                import datasets
            try:
                if not (online or local):
                    raise OSError("mirrors do not serve it")
                source = str(local[0]) if local else self.repository
                found = datasets.load_dataset(source, self.subset, cache_dir=str(saved / ".work"))
                found.save_to_disk(saved)
            except Exception as error:  # the library raises kinds of its own
                raise self._unavailable(error, Path("$FEDCORE_DATA", self.repository)) from None
            shutil.rmtree(saved / ".work", ignore_errors=True)
            (saved / ".complete").touch()
        return [saved]

    def load_from(self, files: list[Path]) -> Examples:
        import datasets
        from PIL import Image

        found = datasets.load_from_disk(files[0])
        train = found.get("train") or next(iter(found.values()))
        for key in ("text" if self.text else "image", "label", "client"):
            if (name := getattr(self, key)) and name not in train.column_names:
                mend = suggest(name, train.column_names)
                raise UserError(f"dataset.{key}: {self.full_title} has no column '{name}'; {mend}")
        others = (found[name] for name in ("test", "validation") if name in found)
        labelled = (s for s in others if s is not train and not {-1, None} & set(s[self.label]))
        splits = [train, *list(labelled)[:1]]

        def column(name: str) -> Iterable[Any]:
            return (value for split in splits for value in split[name])

        def opened(image: Any) -> Any:
            return Image.open(io.BytesIO(image["bytes"])) if isinstance(image, dict) else image

        labels = list(column(self.label))
        return Examples(
            list(column(self.text))
            if self.text
            else self._pixels(map(opened, column(self.image)), len(labels)),
            labels,
            list(column(self.client)) if self.client else None,
            np.arange(len(labels)) >= len(train) if len(splits) > 1 else None,
        )
