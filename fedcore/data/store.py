"""Prepared arrays and partitions, made once and kept in a cache folder."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import zipfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from fedcore.data import sources
from fedcore.data.datasets import Dataset, Domains, Split
from fedcore.data.datasets.own import OwnData
from fedcore.data.folders import stamp_of
from fedcore.data.formats import Array
from fedcore.data.partitions import Assignment
from fedcore.errors import UserError
from fedcore.files import atomic, default_cache, digest, remembered, slug

if TYPE_CHECKING:
    from fedcore.spec import Spec

FORMAT = 1
REPACKED = "it has as many samples, but its files have other checksums"


@dataclass(frozen=True)
class Prepared:
    train: Split
    test: Split
    fingerprint: str  # sha256 of the decoded content, whatever files it came in
    difference: str | None  # how it differs from upstream's
    facts: Any = None  # of data that nobody described beforehand

    @functools.cached_property
    def labels(self) -> Array:
        """Of both splits, which is what a partition's rows count through."""
        return np.concatenate([self.train.labels, self.test.labels])


def joint_fingerprint(copies: list[Prepared]) -> str:
    """Of all that a run reads: the task's data, then any proxy's."""
    return "+".join(copy.fingerprint for copy in copies)


@dataclass(frozen=True)
class Store:
    cache: Path
    data_dir: Path | None = None
    mirrors: tuple[str, ...] = ()

    @classmethod
    def open(cls, cache: Path | None = None, data_dir: Path | None = None) -> Store:
        """A store at these folders, or at those that the environment names."""
        local = data_dir or os.environ.get("FEDCORE_DATA")
        mirrors = tuple(os.environ.get("FEDCORE_MIRRORS", "").split())
        return cls(cache or default_cache(), Path(local).expanduser() if local else None, mirrors)

    def prepared_path(self, key: str) -> Path:
        return self.cache / "prepared" / f"{key}.npz"

    def partition_path(self, name: str) -> Path:
        return self.cache / "partitions" / f"{name}.npz"

    def raw_files(self, dataset: Dataset) -> list[Path]:
        return [path for each in (dataset, *dataset.needs) for path in self.files(each)]

    def files(self, dataset: sources.Files) -> list[Path]:
        folder = self.cache / "raw" / slug(dataset.name)
        if (given := dataset.own_files(folder, self.data_dir, not self.mirrors)) is not None:
            return given
        if local := sources.find_local(dataset, self.data_dir):
            return local
        try:
            return sources.download(dataset, folder, self.mirrors)
        except UserError as error:
            own = self.data_dir and self.data_dir / dataset.name
            if not (own and own.is_dir()):
                raise
            wanted = (
                "<domain or split>/<class>/ folders"
                if dataset.image_folders
                else ", ".join(dataset.checksums)
            )
            raise UserError(f"{error}. {own} exists, but does not hold all of {wanted}") from None

    def local_stamp(self, dataset: Dataset) -> str | None:
        """A cheap mark that changes when the user's copy does; None without such a copy."""
        if parts := dataset.parts():
            stamps = [self.local_stamp(part) for part in parts]
            return digest(stamps) if any(stamps) else None
        found = (sources.find_local(each, self.data_dir) for each in (dataset, *dataset.needs))
        roots = [root.resolve() for own in found for root in own or []]
        return stamp_of(roots + (dataset.copy_in(self.data_dir) if self.data_dir else []))

    def prepare(self, dataset: Dataset) -> Prepared:
        path, stamp = self.prepared_path(dataset.key), self.local_stamp(dataset)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            for leftover in path.parent.glob(f".{path.name}.*.partial"):
                leftover.unlink()
            about, arrays = _read(path)
            # Without a local copy, downloaded arrays or those equal to upstream's save a download.
            current = about.get("stamp") == stamp or not (stamp or about.get("difference"))
            if not (current and about.get("version") == dataset.version):
                about, arrays = self._made(dataset)
                _write(path, about | {"stamp": stamp, "version": dataset.version}, arrays)
        train, test = (
            Split._make(arrays.get(f"{split}_{field}") for field in Split._fields)
            for split in _SPLITS
        )
        return Prepared(train, test, about["fingerprint"], about["difference"], about.get("facts"))

    def partition(self, spec: Spec, data: Prepared) -> Assignment:
        path = self.partition_path(spec.partition_name)
        about, arrays = _read(path)
        if about.get("fingerprint") != data.fingerprint:
            partition, dataset, seed = spec.partition, spec.dataset, spec.partition_seed
            made = (
                partition.split_three_ways(data, dataset, seed)
                if spec.scores_clients
                else partition.split(data.train, dataset, seed)
            )
            about = {"fingerprint": data.fingerprint, "repair": made.repair}
            lists = [*made.clients, *made.validation, *made.target, *made.test]
            arrays = {
                "rows": np.concatenate(lists),
                "ends": np.cumsum([len(each) for each in lists]),
            }
            arrays["kinds"] = np.cumsum([len(made.clients), len(made.validation), len(made.target)])
            _write(path, about, arrays)
        lists = np.split(arrays["rows"], arrays["ends"][:-1])
        clients, *others = (lists[a:b] for a, b in pairwise([0, *arrays["kinds"], None]))
        return Assignment(clients, about["repair"], *others)

    def pretrained(self, repository: str) -> Path:
        """The folder of a Hugging Face model: the user's own, or a download."""
        if self.data_dir and (self.data_dir / repository / "config.json").is_file():
            return self.data_dir / repository
        return sources.download_model(repository, self.cache / "models" / repository)

    def lacking(self, spec: Spec) -> list[str]:
        """What a run would first have to download."""
        names = [
            name
            for dataset in spec.datasets
            for name in remembered((self, dataset), functools.partial(self._lacking, dataset))
        ]
        model = spec.model.pretrained
        homes = ((self.data_dir, "config.json"), (self.cache / "models", ".complete"))
        if model and not any(home and (home / model / mark).exists() for home, mark in homes):
            names.append(model)
        return names

    def _lacking(self, dataset: Dataset) -> list[str]:
        if self.prepared_path(dataset.key).exists():
            return []
        if isinstance(dataset, OwnData):
            return [] if dataset.surveyed else [dataset.full_title]
        if parts := dataset.parts():
            return [name for part in parts for name in self._lacking(part)]
        return [
            each.name
            for each in (dataset, *dataset.needs)
            if not (
                sources.find_local(each, self.data_dir)
                or each.find_in(self.cache / "raw" / each.name)
            )
        ]

    def _made(self, dataset: Dataset) -> tuple[dict[str, Any], dict[str, Array]]:
        if parts := {part.title: self.prepare(part) for part in dataset.parts()}:
            arrays = _arrays(dataset, dataset.join([(p.train, p.test) for p in parts.values()]), "")
            found = [f"of {title}, {p.difference}" for title, p in parts.items() if p.difference]
            return {
                "fingerprint": _fingerprint(arrays),
                "difference": "; ".join(found) or None,
            }, arrays
        files = self.raw_files(dataset)
        if isinstance(dataset, OwnData):
            splits, facts = dataset.examined(files)
            about = {"fingerprint": facts.fingerprint, "difference": None, "facts": facts}
            return about, _arrays(dataset.knowing(facts), splits, dataset.full_title)
        arrays = _arrays(dataset, dataset.read(files), files[0].parent)
        sizes, fingerprint = (
            tuple(len(arrays[f"{s}_labels"]) for s in _SPLITS),
            _fingerprint(arrays),
        )
        difference = _difference(dataset, files, sizes, fingerprint)
        return {"fingerprint": fingerprint, "difference": difference}, arrays


_SPLITS = ("train", "test")


def _arrays(dataset: Dataset, splits: tuple[Split, Split], origin: object) -> dict[str, Array]:
    arrays = {}
    for name, size, split in zip(_SPLITS, dataset.sizes, splits, strict=True):
        inputs, labels, domains, *_ = split
        if len(inputs) != len(labels) or (size and not len(labels)) or not dataset.fits(inputs):
            found = f"{len(labels)} labels for inputs of shape {inputs.shape}"
        elif dataset.classes and ((labels < 0) | (labels >= dataset.classes)).any():
            found = f"labels outside 0 to {dataset.classes - 1}"
        elif isinstance(dataset, Domains) and len(set(() if domains is None else domains)) < len(
            dataset.names
        ):
            found = "no sample of some domain"
        else:
            arrays[f"{name}_inputs"] = np.require(inputs, requirements=["C", "W"])
            arrays[f"{name}_labels"] = labels.astype(np.int64 if dataset.classes else np.float32)
            for field, numbers in list(split._asdict().items())[2:]:
                if numbers is not None:
                    arrays[f"{name}_{field}"] = np.ascontiguousarray(numbers, np.int64)
            continue
        raise UserError(
            f"{origin}: not {dataset.name}, as its {name} split has {found}; replace the files"
        )
    return arrays


def _fingerprint(arrays: dict[str, Array]) -> str:
    content = hashlib.sha256()
    for array in arrays.values():
        content.update(array.data)
    return content.hexdigest()


def _difference(
    dataset: Dataset, files: list[Path], sizes: tuple[int, ...], fingerprint: str
) -> str | None:
    if dataset.compares and sizes != dataset.sizes:
        return "it has {} training and {} test samples, not {} and {}".format(
            *sizes, *dataset.sizes
        )
    if dataset.fingerprint:
        same = fingerprint == dataset.fingerprint
        return None if same else "it has as many samples, but other inputs or labels"
    published = set(dataset.checksums.values()) - {None}
    # Unpacked files cannot be held against their archive's checksum.
    packed = all(file.name in dataset.checksums and file.is_file() for file in files)
    if len(files) != len(published) or not packed:
        return dataset.alteration(files)
    kind = sources.algorithm(min(published))
    checksums = {
        hashlib.new(kind, f.read_bytes(), usedforsecurity=False).hexdigest() for f in files
    }
    return None if checksums == published else REPACKED


def _write(path: Path, about: dict[str, Any], arrays: dict[str, Array]) -> None:
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, about=json.dumps(about | {"format": FORMAT}), **arrays)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """A cached file's content; nothing if it is absent or damaged, as it can be made again."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        about = json.loads(str(arrays.pop("about")))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return {}, {}
    if about["format"] > FORMAT:
        raise UserError(f"{path}: format {about['format']} is from a newer fedcore; upgrade")
    return about, arrays
