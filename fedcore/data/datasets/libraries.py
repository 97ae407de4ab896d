"""Datasets that torchvision and Hugging Face know by name. They are read only once downloaded."""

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
from fedcore.data import folders, formats
from fedcore.data.datasets.examples import Examples, Facts
from fedcore.data.datasets.labels import MOST_CLASSES
from fedcore.data.datasets.own import OwnData, Side, with_size
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, needing_extra, suggest
from fedcore.util.files import digest
from fedcore.util.limits import require_images_fit
from fedcore.util.options import Name, Repository

_ASSUMED_SAMPLES = 10**9
_ASSUMED_CLIENTS = 200
_SAVED_MARKS = ("dataset_dict.json", "state.json")


@dataclass(frozen=True, kw_only=True)
class FromLibrary(OwnData):
    """A dataset that a library downloads. Runs are named by its options."""

    surveyed = False

    size: Side | None = None  # of images: the model's unless given, or else 32

    @functools.cached_property
    def facts(self) -> Facts:
        """Return placeholders so large that planning refuses nothing. The job checks again."""
        classes, sizes = [""] * MOST_CLASSES, [_ASSUMED_SAMPLES] * 2
        owners = _ASSUMED_CLIENTS if getattr(self, "client", None) else 0
        if getattr(self, "text", None):
            return Facts("text", (), classes, sizes, owners, "")
        return Facts("images", (3, self.size or 32, self.size or 32), classes, sizes, owners, "")

    @property
    def is_measured(self) -> bool:
        return bool(self.facts.fingerprint)

    def settled(self, size: int | None) -> Self:
        return self if self.modality == "text" else with_size(self, size)

    def _pixels(self, images: Iterable[Any], count: int) -> Array:
        """Return the images as uint8 squares (n, c, h, w), with one channel if all are grey."""
        require_images_fit("dataset.size", count, 3, self.size or 32)
        pixels = np.stack([folders.square(image, self.size or 32) for image in images])
        return pixels[:, :1] if (pixels == pixels[:, :1]).all() else pixels

    def _unavailable(self, cause: object, folder: Path) -> UserError:
        first_line = str(cause).partition("\n")[0]
        return UserError(
            f"dataset: could not get {self.full_title} ({first_line}); "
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
        for root, download in ((data_dir, False), (cache, False), (cache, online)):
            try:
                if root and self._splits(root, download):
                    return [root]
            except (OSError, RuntimeError, ValueError, TypeError) as error:
                if online:
                    cause = error
        raise self._unavailable(cause, data_dir or cache)

    def load_from(self, files: list[Path]) -> Examples:
        splits, labels = self._splits(files[0], download=False), []

        def images() -> Iterable[Any]:  # one at a time, as all at full size may not fit in memory
            for split in splits:
                for k in range(len(split)):
                    image, label = split[k]
                    labels.append(int(label))
                    yield image

        pixels = self._pixels(images(), sum(map(len, splits)))
        test = np.arange(len(labels)) >= len(splits[0]) if len(splits) > 1 else None
        return Examples(pixels, labels, test=test)

    def _class(self) -> Any:
        from torchvision import datasets

        known = {squash(name): name for name in datasets.__all__}
        if squash(self.source) not in known:
            advice = suggest(squash(self.source), known)
            raise UserError(f"dataset.source: torchvision has no '{self.source}'; {advice}")
        return getattr(datasets, known[squash(self.source)])

    def _splits(self, root: Path, download: bool) -> list[Any]:
        """Return torchvision's training set, and its test set if it has one."""
        cls = self._class()
        parameters = inspect.signature(cls).parameters
        options: dict[str, Any] = {"download": True} if download else {}
        if self.split:
            options["split"] = self.split
        if "train" in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
            return [cls(root, train=train, **options) for train in (True, False)]
        if "split" in parameters and not self.split:
            return [cls(root, **options), cls(root, split="test", **options)]
        return [cls(root, **options)]


@dataclass(frozen=True, kw_only=True)
class HuggingFace(FromLibrary):
    """A Hugging Face dataset. It is tested on `test`, or on `validation` if that has no labels."""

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
        folder = data_dir / self.repository
        if not folder.is_dir():
            return []
        return [folder, *filter(Path.exists, (folder / name for name in _SAVED_MARKS))]

    def own_files(self, cache: Path, data_dir: Path | None, online: bool) -> list[Path]:
        local = self.copy_in(data_dir) if data_dir else []
        if local[1:]:  # `save_to_disk` wrote it, and lists which of its files are the data
            return local[:1]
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
            except Exception as error:  # the library raises many exception classes of its own
                raise self._unavailable(error, Path("$FEDCORE_DATA", self.repository)) from None
            shutil.rmtree(saved / ".work", ignore_errors=True)
            (saved / ".complete").touch()
        return [saved]

    def load_from(self, files: list[Path]) -> Examples:
        with needing_extra("data"):
            import datasets
        from PIL import Image

        with formats.reading(files[0]):
            found = datasets.load_from_disk(files[0])
        if isinstance(found, datasets.Dataset):
            found = {"train": found}
        train = found.get("train") or next(iter(found.values()))
        for key in ("text" if self.text else "image", "label", "client"):
            name = getattr(self, key)
            if name and name not in train.column_names:
                advice = suggest(name, train.column_names)
                raise UserError(
                    f"dataset.{key}: {self.full_title} has no column '{name}'; {advice}"
                )
        splits = [train]
        for split in map(found.get, ("test", "validation")):
            # A hidden label is stored as -1 or None.
            if split is not None and split is not train and not {-1, None} & set(split[self.label]):
                splits.append(split)
                break

        def column(name: str) -> Iterable[Any]:
            return (value for split in splits for value in split[name])

        def opened(image: Any) -> Any:
            return Image.open(io.BytesIO(image["bytes"])) if isinstance(image, dict) else image

        labels = list(column(self.label))
        clients = list(column(self.client)) if self.client else None
        test = np.arange(len(labels)) >= len(train) if len(splits) > 1 else None
        if self.text:
            return Examples(list(column(self.text)), labels, clients, test)
        pixels = self._pixels(map(opened, column(self.image)), len(labels))
        return Examples(pixels, labels, clients, test)
