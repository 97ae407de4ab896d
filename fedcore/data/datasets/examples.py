"""A user's samples, as a reader returns them, made into two splits and the facts about them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.dataset import Modality, Split
from fedcore.data.features import Column
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

MOST_CLASSES = 10_000
_TEST_EVERY = 5


class Examples(NamedTuple):
    """A whole dataset. All but the last two have an entry for each sample."""

    inputs: Any  # texts, vectors, or images as bytes or in [0, 1]
    labels: Any  # numbers or names
    clients: Any = None  # for the natural partition
    test: Any = None  # True for a test sample; otherwise a fifth is drawn
    domains: Any = None
    columns: Sequence[Column] = ()  # of a table, whose inputs are then encoded
    notes: Sequence[str] = ()  # footnotes


class Facts(NamedTuple):
    modality: Modality
    shape: Sequence[int]
    classes: Sequence[str]
    sizes: Sequence[int]
    owners: int
    fingerprint: str
    domains: Sequence[tuple[str, int, int]] = ()  # name, training and test samples
    columns: Sequence[Column] = ()
    notes: Sequence[str] = ()


def score_clients(examples: Examples) -> tuple[tuple[Split, Split], Facts]:
    inputs, modality = _inputs(examples)
    names, labels = _classes(np.asarray(examples.labels))
    for field in ("labels", "clients", "test", "domains"):
        if (values := getattr(examples, field)) is not None and len(values) != len(inputs):
            raise UserError(f"it has {len(inputs)} inputs and {len(values)} {field}; match them")
    owners = domains = None
    places: list[str] = []
    if examples.clients is not None:
        numbers: dict[Any, int] = {}
        owners = np.array([numbers.setdefault(each, len(numbers)) for each in examples.clients])
    if examples.domains is not None:
        known, domains = np.unique(np.asarray(examples.domains, str), return_inverse=True)
        places = known.tolist()
    groups = next((each for each in (owners, domains) if each is not None), np.zeros_like(labels))
    test = _drawn_test(groups) if examples.test is None else np.asarray(examples.test, bool)
    if test.all() or not test.any():
        raise UserError(f"its {len(test)} samples leave none to train or to test on; add more")
    whole = Split(inputs, labels, domains, owners)
    splits = [Split._make(a if a is None else a[rows] for a in whole) for rows in (~test, test)]
    for k, name in enumerate(places):
        if not all(np.any(split.domains == k) for split in splits):
            raise UserError(f"the domain '{name}' lacks training or test samples; add some")
    kinds = [categories is None for _, categories in examples.columns]
    content = hashlib.sha256(json.dumps([modality, inputs.shape, kinds, places]).encode())
    for array in (*whole, test):
        content.update(b"-" if array is None else np.ascontiguousarray(array).data)
    counts = (
        (name, *(int(np.sum(s.domains == k)) for s in splits)) for k, name in enumerate(places)
    )
    lone = np.flatnonzero(np.bincount(labels) == 1)  # probably misspelt
    facts = Facts(
        modality,
        inputs.shape[1:],
        names,
        [len(split.labels) for split in splits],
        0 if owners is None else len(np.unique(owners[~test])),
        content.hexdigest(),
        list(counts),  # type: ignore[arg-type]
        examples.columns,
        [*examples.notes, *(f"The class '{names[k]}' has one sample." for k in lone[:3])],
    )
    return (splits[0], splits[1]), facts


def _inputs(examples: Examples) -> tuple[Array, Modality]:
    if not len(examples.inputs):
        raise UserError("it holds no sample; check the path")
    if isinstance(examples.inputs[0], str):
        return np.array([text.encode() for text in examples.inputs]), "text"
    try:
        inputs = np.asarray(examples.inputs)
        inputs = inputs if inputs.dtype.kind in "fiub" else inputs.astype(float)
    except (ValueError, TypeError):
        raise UserError("its inputs are neither texts nor numbers of one shape") from None
    if examples.columns:
        return inputs, "vectors"
    if not (finite := np.isfinite(inputs).reshape(len(inputs), -1).all(1)).all():
        raise UserError(f"input {finite.argmin()} is not finite; mend it, or use a table")
    images = inputs[:, None] if inputs.ndim == 3 else inputs
    if images.ndim == 4 and images.shape[1] not in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    if images.ndim == 4 and images.shape[1] in (1, 3) and inputs.min() >= 0:
        if inputs.dtype != np.uint8 and inputs.max() <= 1:
            return np.rint(images * 255.0).astype(np.uint8), "images"
        if np.array_equal(pixels := images.clip(max=255).astype(np.uint8), images):
            return pixels, "images"
    return inputs.reshape(len(inputs), -1).astype(np.float32), "vectors"


def _classes(labels: Array) -> tuple[list[str], Array]:
    """In ascending order, of numbers or else of names."""
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all():
        labels = labels.argmax(1) if (labels.sum(1) == 1).all() else labels
    if labels.size != len(labels):
        raise UserError("a sample has several labels; give it one")
    names, codes = np.unique(labels.ravel(), return_inverse=True)
    if labels.dtype.kind == "f" and not np.isfinite(names).all():
        raise UserError("a label is missing; leave its sample out")
    if len(names) > min(MOST_CLASSES, max(20, len(labels) // 2)):
        raise UserError(
            f"its {len(labels)} samples have {len(names)} different labels, which look like "
            "measurements or ids; name classes as the label"
        )
    if len(names) < 2:
        raise UserError("all its samples have the same label; it needs two classes")
    return [f"{name:g}" if isinstance(name, float) else str(name) for name in names.tolist()], codes


def _drawn_test(groups: Array) -> Array:
    """A fifth, spread evenly over the groups, and never a group's only sample."""
    order = np.random.RandomState(0).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    spare = order[1:][np.diff(groups[order]) == 0]
    test = np.zeros(len(groups), bool)
    test[spare[_TEST_EVERY - 2 :: _TEST_EVERY]] = True
    return test
