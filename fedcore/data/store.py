"""Prepared arrays and partitions, made once and kept in a cache folder."""

from __future__ import annotations

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from fedcore.data import sources
from fedcore.data.datasets import Dataset, Split
from fedcore.data.formats import Array
from fedcore.data.partitions import Assignment
from fedcore.errors import UserError
from fedcore.files import atomic, default_cache, digest

if TYPE_CHECKING:
    from fedcore.spec import Spec

FORMAT = 1


@dataclass(frozen=True)
class Prepared:
    train: Split
    test: Split
    fingerprint: str  # sha256 of the decoded content, whatever files it came in
    difference: str | None  # how it differs from upstream's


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

    def prepared_path(self, dataset: str) -> Path:
        return self.cache / "prepared" / f"{dataset}.npz"

    def partition_path(self, name: str) -> Path:
        return self.cache / "partitions" / f"{name}.npz"

    def raw_files(self, dataset: Dataset) -> list[Path]:
        local = sources.find_local(dataset, self.data_dir)
        return local or sources.download(dataset, self.cache / "raw" / dataset.name, self.mirrors)

    def local_stamp(self, dataset: Dataset) -> str | None:
        """A cheap mark that changes when the user's copy does; None without such a copy."""
        files = sources.find_local(dataset, self.data_dir) or []
        marks = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
        return digest(marks) if marks else None

    def prepare(self, dataset: Dataset) -> Prepared:
        path, stamp = self.prepared_path(dataset.name), self.local_stamp(dataset)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            about, arrays = _read(path)
            # Without a local copy, arrays equal to upstream's save a download.
            current = about.get("stamp") == stamp if stamp else not about.get("difference")
            if not (current and about.get("version") == dataset.version):
                about, arrays = _decode(dataset, self.raw_files(dataset))
                _write(path, about | {"stamp": stamp, "version": dataset.version}, arrays)
        train, test = (Split(arrays[f"{s}_inputs"], arrays[f"{s}_labels"]) for s in _SPLITS)
        return Prepared(train, test, about["fingerprint"], about["difference"])

    def partition(self, spec: Spec, data: Prepared) -> Assignment:
        path = self.partition_path(spec.partition_name)
        about, arrays = _read(path)
        if about.get("fingerprint") == data.fingerprint:
            return Assignment(np.split(arrays["rows"], arrays["ends"][:-1]), about["repair"])
        made = spec.partition.assign(data.train.labels, spec.partition_seed)
        ends = np.cumsum([len(rows) for rows in made.clients])
        about = {"fingerprint": data.fingerprint, "repair": made.repair}
        _write(path, about, {"rows": np.concatenate(made.clients), "ends": ends})
        return made


_SPLITS = ("train", "test")


def _decode(dataset: Dataset, files: list[Path]) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays = {}
    for name, (inputs, labels) in zip(_SPLITS, dataset.read(files), strict=True):
        if len(inputs) != len(labels) or not len(labels) or inputs.shape[1:] != dataset.shape:
            found = f"{len(labels)} labels for images of shape {inputs.shape}"
        elif labels.min() < 0 or labels.max() >= dataset.classes:
            found = f"labels outside 0 to {dataset.classes - 1}"
        else:
            arrays[f"{name}_inputs"] = np.array(inputs, order="C")
            arrays[f"{name}_labels"] = labels.astype(np.int64)
            continue
        raise UserError(
            f"{files[0].parent}: not {dataset.name}, as its {name} split has {found}; "
            "replace the files"
        )
    content = hashlib.sha256()
    for array in arrays.values():
        content.update(array.data)
    sizes = tuple(len(arrays[f"{name}_labels"]) for name in _SPLITS)
    difference = _difference(dataset, files, sizes, content.hexdigest())
    return {"fingerprint": content.hexdigest(), "difference": difference}, arrays


def _difference(
    dataset: Dataset, files: list[Path], sizes: tuple[int, ...], fingerprint: str
) -> str | None:
    if sizes != dataset.sizes:
        return "it has {} training and {} test samples, not {} and {}".format(
            *sizes, *dataset.sizes
        )
    if dataset.fingerprint:
        same = fingerprint == dataset.fingerprint
        return None if same else "it has as many samples, but other pixels or labels"
    checksums = {hashlib.md5(f.read_bytes(), usedforsecurity=False).hexdigest() for f in files}
    same = checksums == set(dataset.checksums.values())
    return None if same else "it has as many samples, but its files have other checksums"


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
