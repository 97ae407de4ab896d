"""The store finds or downloads data, and caches the arrays and partitions made from it."""

import functools
import json
import os
import zipfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from fedcore.core.data_files import Files
from fedcore.core.dataset import Dataset, Prepared
from fedcore.core.partition import Assignment
from fedcore.core.spec import Spec
from fedcore.data import pretrained, sources
from fedcore.data.datasets.own import OwnData
from fedcore.data.folders import stamp_of
from fedcore.data.prepared import Stored, decode, join_parts
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.files import atomic, default_cache, digest, remembered, slug
from fedcore.util.locks import locked

FORMAT = 1  # of the cached files


@dataclass(frozen=True)
class Store:
    cache: Path
    data_dir: Path | None = None  # the user's own copies, which are only ever read
    mirrors: tuple[str, ...] = ()  # addresses that replace the publishers'

    @classmethod
    def open(cls, cache: Path | None = None, data_dir: Path | None = None) -> Self:
        """Return a store at these folders, or at those that the environment names."""
        local = data_dir or os.environ.get("FEDCORE_DATA")
        mirrors = tuple(os.environ.get("FEDCORE_MIRRORS", "").split())
        return cls(cache or default_cache(), Path(local).expanduser() if local else None, mirrors)

    def prepared_path(self, key: str) -> Path:
        return self.cache / "prepared" / f"{key}.npz"

    def partition_path(self, name: str) -> Path:
        return self.cache / "partitions" / f"{name}.npz"

    def raw_files(self, dataset: Dataset) -> list[Path]:
        """Return the files that `dataset.read` takes, after downloading any that are missing."""
        return [path for each in (dataset, *dataset.needs) for path in self.files(each)]

    def files(self, dataset: Files) -> list[Path]:
        folder = self.cache / "raw" / slug(dataset.name)
        if (given := dataset.own_files(folder, self.data_dir, not self.mirrors)) is not None:
            return given
        if local := sources.find_local(dataset, self.data_dir):
            return local
        try:
            return sources.download(dataset, folder, self.mirrors)
        except UserError as error:
            if not (self.data_dir and (own := self.data_dir / dataset.name).is_dir()):
                raise
            wanted = ", ".join(dataset.checksums)
            if dataset.image_folders:
                wanted = "<domain or split>/<class>/ folders"
            raise UserError(f"{error}. {own} exists, but does not hold all of {wanted}") from None

    def local_stamp(self, dataset: Dataset) -> str | None:
        """Return a quick hash that changes when the user's copy does, or None if there is none."""
        if parts := dataset.parts():
            stamps = [self.local_stamp(part) for part in parts]
            return digest(stamps) if any(stamps) else None
        found = (sources.find_local(each, self.data_dir) for each in (dataset, *dataset.needs))
        roots = [root.resolve() for own in found for root in own or []]
        return stamp_of(roots + (dataset.copy_in(self.data_dir) if self.data_dir else []))

    def prepare(self, dataset: Dataset) -> Prepared:
        """Return the dataset's arrays. They are decoded only if the cache lacks current ones."""
        path, stamp = self.prepared_path(dataset.key), self.local_stamp(dataset)
        with locked(path.with_suffix(".lock")):
            for leftover in path.parent.glob(f".{path.name}.*.partial"):
                leftover.unlink()
            about, arrays = _read(path)
            if not _is_current(about, dataset, stamp):
                about, arrays = self._build(dataset)
                _write(path, about | {"stamp": stamp, "version": dataset.version}, arrays)
        return Prepared.of(about, arrays)

    def prepared_fingerprint(self, dataset: Dataset) -> str | None:
        """Return the cached arrays' fingerprint without loading them, or None if not current."""
        about, _ = _read(self.prepared_path(dataset.key), with_arrays=False)
        if about and _is_current(about, dataset, self.local_stamp(dataset)):
            return about["fingerprint"]
        return None

    def is_at_hand(self, dataset: Dataset) -> bool:
        """Return whether the user has the dataset's files, so that they need no download."""
        if isinstance(dataset, OwnData):
            return dataset.surveyed
        return all(sources.find_local(each, self.data_dir) for each in (dataset, *dataset.needs))

    def partition(self, spec: Spec, data: Prepared) -> Assignment:
        """Return each client's rows. They are drawn only if the cache lacks them for this data."""
        path = self.partition_path(spec.partition_name)
        about, arrays = _read(path)
        if about.get("fingerprint") != data.fingerprint:
            made = spec.procedure.split(spec, data)
            about = {"fingerprint": data.fingerprint, "repair": made.repair}
            # All lists are stored end to end. `kinds` says where each group of lists ends.
            lists = [*made.clients, *made.validation, *made.target, *made.test]
            arrays = {"rows": np.concatenate(lists), "ends": np.cumsum(list(map(len, lists)))}
            arrays["kinds"] = np.cumsum([len(made.clients), len(made.validation), len(made.target)])
            _write(path, about, arrays)
        lists = np.split(arrays["rows"], arrays["ends"][:-1])
        clients, *others = (lists[a:b] for a, b in pairwise([0, *arrays["kinds"], None]))
        return Assignment(clients, about["repair"], *others)

    def pretrained(self, name: str) -> Path:
        """Return the folder of `repository[@revision]`: the user's own copy, or a download."""
        if self.data_dir and (self.data_dir / name / "config.json").is_file():
            return self.data_dir / name
        return pretrained.download(name, self.cache / "models" / name)

    def describe_pretrained(self, name: str) -> dict[str, Any]:
        return pretrained.describe(name, self.pretrained(name))

    def lacking(self, spec: Spec) -> list[str]:
        """Return the names of the datasets and the model that a run would have to download."""
        names = []
        for dataset in spec.datasets:
            names += remembered((self, dataset), functools.partial(self._lacking, dataset))
        if (model := spec.model.pretrained) and not self.has_pretrained(model):
            names.append(model)
        return names

    def has_pretrained(self, name: str) -> bool:
        """Return whether `pretrained` can answer without a download."""
        if self.data_dir and (self.data_dir / name / "config.json").exists():
            return True
        return (self.cache / "models" / name / ".complete").exists()

    def _lacking(self, dataset: Dataset) -> list[str]:
        if self.prepared_path(dataset.key).exists():
            return []
        if isinstance(dataset, OwnData):
            return [] if dataset.surveyed else [dataset.full_title]
        if parts := dataset.parts():
            return [name for part in parts for name in self._lacking(part)]
        needed = (dataset, *dataset.needs)
        not_local = (each for each in needed if not sources.find_local(each, self.data_dir))
        return [each.name for each in not_local if not each.find_in(self.cache / "raw" / each.name)]

    def _build(self, dataset: Dataset) -> Stored:
        if parts := {part.title: self.prepare(part) for part in dataset.parts()}:
            return join_parts(dataset, parts)
        return decode(dataset, self.raw_files(dataset))


def _write(path: Path, about: dict[str, Any], arrays: dict[str, Array]) -> None:
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, about=json.dumps(about | {"format": FORMAT}), **arrays)


def _is_current(about: dict[str, Any], dataset: Dataset, stamp: str | None) -> bool:
    """Return whether cached arrays are of this version of the dataset, and of the copy in use."""
    # If the user has no copy, cached arrays that equal the published data will do.
    same_copy = about.get("stamp") == stamp or not (stamp or about.get("difference"))
    return same_copy and about.get("version") == dataset.version


def _read(path: Path, with_arrays: bool = True) -> Stored:
    """Return a cached file's content. A missing or damaged file is empty, so it is made again."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored) if with_arrays else {"about": stored["about"]}
        about = json.loads(str(arrays.pop("about")))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return {}, {}
    if about["format"] > FORMAT:
        raise UserError(
            f"{path}: format {about['format']} is from a newer fedcore; upgrade fedcore"
        )
    return about, arrays
