"""Checks the samples that a reader returns, splits them, and describes and fingerprints them."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.dataset import Modality, Split
from fedcore.data.table_encoder import Column
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

MOST_CLASSES = 10_000
_TEST_EVERY = 5


class Examples(NamedTuple):
    """A whole dataset. The first five fields have an entry for each sample."""

    inputs: Any  # texts, vectors, or images as bytes or in [0, 1]
    labels: Any  # numbers or names
    clients: Any = None  # for the natural partition
    test: Any = None  # True for a test sample; otherwise a fifth is drawn
    domains: Any = None
    columns: Sequence[Column] = ()  # of a table, whose inputs are then encoded
    notes: Sequence[str] = ()  # footnotes
    encoding: str = ""  # of the text file that was read, for the result's provenance


class Facts(NamedTuple):
    """What planning needs to know of a dataset. Caches store it as a list, so add fields last."""

    modality: Modality
    shape: Sequence[int]
    classes: Sequence[str]
    sizes: Sequence[int]  # of the training and the test split
    owners: int  # clients that have training samples
    fingerprint: str
    domains: Sequence[tuple[str, int, int]] = ()  # name, training and test samples
    columns: Sequence[Column] = ()
    notes: Sequence[str] = ()
    encoding: str = ""


def split_and_describe(examples: Examples) -> tuple[tuple[Split, Split], Facts]:
    """Return the training and the test split, and the facts about them."""
    inputs, modality = _input_array(examples)
    classes, labels = _number_classes(np.asarray(examples.labels))
    for field in ("labels", "clients", "test", "domains"):
        values = getattr(examples, field)
        if values is not None and len(values) != len(inputs):
            raise UserError(f"it has {len(inputs)} inputs and {len(values)} {field}; match them")
    owners = domains = None
    domain_names: list[str] = []
    groups = np.zeros_like(labels)
    if examples.domains is not None:
        names, domains = np.unique(np.asarray(examples.domains, str), return_inverse=True)
        domain_names, groups = names.tolist(), domains
    if examples.clients is not None:
        numbers: dict[Any, int] = {}  # in order of first appearance
        owners = groups = np.array([numbers.setdefault(c, len(numbers)) for c in examples.clients])
    test = draw_test(groups) if examples.test is None else np.asarray(examples.test, bool)
    if test.all() or not test.any():
        raise UserError(f"its {len(test)} samples leave none to train or to test on; add more")
    whole = Split(inputs, labels, domains, owners)
    training, testing = _select(whole, ~test), _select(whole, test)

    domain_sizes = []
    for k, name in enumerate(domain_names):
        trained, tested = int(np.sum(training.domains == k)), int(np.sum(testing.domains == k))
        if not trained or not tested:
            raise UserError(f"the domain '{name}' lacks training or test samples; add some")
        domain_sizes.append((name, trained, tested))
    is_numeric = [categories is None for _, categories in examples.columns]
    content = hashlib.sha256(
        json.dumps([modality, inputs.shape, is_numeric, domain_names]).encode()
    )
    for array in (*whole, test):
        content.update(b"-" if array is None else np.ascontiguousarray(array).data)
    rare = np.flatnonzero(np.bincount(labels) == 1)  # probably misspelt
    return (training, testing), Facts(
        modality,
        inputs.shape[1:],
        classes,
        [len(training.labels), len(testing.labels)],
        0 if owners is None else len(np.unique(owners[~test])),
        content.hexdigest(),
        domain_sizes,
        examples.columns,
        [*examples.notes, *(f"The class '{classes[k]}' has one sample." for k in rare[:3])],
        examples.encoding,
    )


def _select(split: Split, rows: Array) -> Split:
    return Split._make(None if array is None else array[rows] for array in split)


def _input_array(examples: Examples) -> tuple[Array, Modality]:
    """Return the inputs as UTF-8 texts, uint8 images (n, c, h, w) or vectors, and say which."""
    if not len(examples.inputs):
        raise UserError("it holds no sample; check the path")
    if isinstance(examples.inputs[0], str):
        return np.array([text.encode() for text in examples.inputs]), "text"
    try:
        inputs = np.asarray(examples.inputs)
        if inputs.dtype.kind not in "fiub":
            inputs = inputs.astype(float)
    except (ValueError, TypeError):
        raise UserError("its inputs are neither texts nor numbers of one shape") from None
    if examples.columns:
        return inputs, "vectors"
    finite = np.isfinite(inputs).reshape(len(inputs), -1).all(1)
    if not finite.all():
        raise UserError(f"input {finite.argmin()} is not finite; correct it, or use a table")
    images = inputs[:, None] if inputs.ndim == 3 else inputs
    if images.ndim == 4 and images.shape[1] not in (1, 3):
        images = images.transpose(0, 3, 1, 2)
    if images.ndim == 4 and images.shape[1] in (1, 3) and inputs.min() >= 0:
        if inputs.dtype != np.uint8 and inputs.max() <= 1:
            return np.rint(images * 255.0).astype(np.uint8), "images"
        pixels = images.clip(max=255).astype(np.uint8)
        if np.array_equal(pixels, images):
            return pixels, "images"
    return inputs.reshape(len(inputs), -1).astype(np.float32), "vectors"


def _number_classes(labels: Array) -> tuple[list[str], Array]:
    """Return the classes' names in ascending order, and each sample's index into them."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        is_one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()
        labels = labels.argmax(1) if is_one_hot else labels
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


def draw_test(groups: Array) -> Array:
    """Mark a fifth of the samples, spread evenly over the groups, and never a group's only one."""
    order = np.random.RandomState(0).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    spare = order[1:][np.diff(groups[order]) == 0]  # all but each group's first
    test = np.zeros(len(groups), bool)
    test[spare[_TEST_EVERY - 2 :: _TEST_EVERY]] = True
    return test
