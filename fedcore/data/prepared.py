"""A dataset as checked arrays, with their fingerprint and how they differ from upstream's."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.core.dataset import Dataset, Domains, Prepared, Split
from fedcore.data import sources
from fedcore.data.datasets.own import OwnData
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

REPACKED = "it has as many samples, but its files have other checksums"
_SPLITS = ("train", "test")

Stored = tuple[dict[str, Any], dict[str, Array]]  # what is known about it, and its arrays


def joint_fingerprint(copies: list[Prepared]) -> str:
    """Of all that a run reads: the task's data, then any proxy's."""
    return "+".join(copy.fingerprint for copy in copies)


def joined(dataset: Dataset, parts: dict[str, Prepared]) -> Stored:
    arrays = _arrays(dataset, dataset.join([(p.train, p.test) for p in parts.values()]), "")
    found = [f"of {title}, {p.difference}" for title, p in parts.items() if p.difference]
    return {"fingerprint": _fingerprint(arrays), "difference": "; ".join(found) or None}, arrays


def decoded(dataset: Dataset, files: list[Path]) -> Stored:
    if isinstance(dataset, OwnData):
        splits, facts = dataset.examined(files)
        about = {"fingerprint": facts.fingerprint, "difference": None, "facts": facts}
        return about, _arrays(dataset.knowing(facts), splits, dataset.full_title)
    arrays = _arrays(dataset, dataset.read(files), files[0].parent)
    sizes = tuple(len(arrays[f"{split}_labels"]) for split in _SPLITS)
    fingerprint = _fingerprint(arrays)
    difference = _difference(dataset, files, sizes, fingerprint)
    return {"fingerprint": fingerprint, "difference": difference}, arrays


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
    checksums = {sources.checksum_of(file, like=min(published)) for file in files}
    return None if checksums == published else REPACKED
