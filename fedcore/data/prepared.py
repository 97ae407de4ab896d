"""Decoding a dataset into checked arrays, and finding how they differ from the published data."""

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

Stored = tuple[dict[str, Any], dict[str, Array]]  # a cached file: a description, and named arrays


def joint_fingerprint(copies: list[Prepared]) -> str:
    """Return one fingerprint for all that a run reads: its dataset, and then any proxy data."""
    return "+".join(copy.fingerprint for copy in copies)


def join_parts(dataset: Dataset, parts: dict[str, Prepared]) -> Stored:
    """Return what the cache keeps of a dataset that is made of others, given by their titles."""
    arrays = _arrays(dataset, dataset.join([(p.train, p.test) for p in parts.values()]), "")
    found = [f"of {title}, {part.difference}" for title, part in parts.items() if part.difference]
    return {"fingerprint": _fingerprint(arrays), "difference": "; ".join(found) or None}, arrays


def decode(dataset: Dataset, files: list[Path]) -> Stored:
    """Read a dataset's raw files, and return what the cache keeps of it."""
    if isinstance(dataset, OwnData):
        waiting = dataset.survey.take(dataset.facts) if dataset.files() else None
        splits, facts = waiting or dataset.examined(files)
        about = {"fingerprint": facts.fingerprint, "difference": None, "facts": facts}
        return about, _arrays(dataset.knowing(facts), splits, dataset.full_title)
    arrays = _arrays(dataset, dataset.read(files), files[0].parent)
    sizes = tuple(len(arrays[f"{split}_labels"]) for split in _SPLITS)
    fingerprint = _fingerprint(arrays)
    difference = _difference(dataset, files, sizes, fingerprint)
    return {"fingerprint": fingerprint, "difference": difference}, arrays


def _arrays(dataset: Dataset, splits: tuple[Split, Split], origin: object) -> dict[str, Array]:
    """Check both splits, and return their arrays under names such as `train_labels`."""
    arrays = {}
    for name, size, split in zip(_SPLITS, dataset.sizes, splits, strict=True):
        if fault := _fault_in(split, dataset, size):
            raise UserError(
                f"{origin}: not {dataset.name}, as its {name} split has {fault}; replace the files"
            )
        arrays[f"{name}_inputs"] = np.require(split.inputs, requirements=["C", "W"])
        arrays[f"{name}_labels"] = split.labels.astype(np.int64 if dataset.classes else np.float32)
        for field in ("domains", "owners", "edges"):
            if (numbers := getattr(split, field)) is not None:
                arrays[f"{name}_{field}"] = np.ascontiguousarray(numbers, np.int64)
    return arrays


def _fault_in(split: Split, dataset: Dataset, size: int) -> str | None:
    inputs, labels = split.inputs, split.labels
    if len(inputs) != len(labels) or (size and not len(labels)) or not dataset.fits(inputs):
        return f"{len(labels)} labels for inputs of shape {inputs.shape}"
    if dataset.classes and ((labels < 0) | (labels >= dataset.classes)).any():
        return f"labels outside 0 to {dataset.classes - 1}"
    domains = set() if split.domains is None else set(split.domains)
    if isinstance(dataset, Domains) and len(domains) < len(dataset.names):
        return "no sample of some domain"
    return None


def _fingerprint(arrays: dict[str, Array]) -> str:
    content = hashlib.sha256()
    for array in arrays.values():
        content.update(array.data)
    return content.hexdigest()


def _difference(
    dataset: Dataset, files: list[Path], sizes: tuple[int, ...], fingerprint: str
) -> str | None:
    """Say how the copy differs from the published data, or return None if nothing shows."""
    if dataset.compares and sizes != dataset.sizes:
        train, test = dataset.sizes
        return f"it has {sizes[0]} training and {sizes[1]} test samples, not {train} and {test}"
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
