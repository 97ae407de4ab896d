"""Checks the samples that a reader returns, splits them, and describes and fingerprints them."""

import base64
import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.dataset import Modality, Split
from fedcore.data.datasets.inputs import Inputs, TreatAs, encode_inputs
from fedcore.data.datasets.labels import class_notes, encode_labels
from fedcore.data.table_encoder import Column
from fedcore.data.text_files import natural_order
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

_TEST_EVERY = 5
_ROWS_AT_A_TIME = 10_000  # for the fingerprint, which would otherwise copy a whole table


class Origin(NamedTuple):
    """Where consecutive samples of a table stand."""

    file: str
    lines: Array


class Examples(NamedTuple):
    """A whole dataset. The first five fields have an entry for each sample."""

    inputs: Any  # texts, vectors, or images as bytes or in [0, 1]
    labels: Any  # numbers or names, or a row of them for the task multi-label
    clients: Any = None  # for the natural partition
    test: Any = None  # True for a test sample; otherwise a fifth is drawn
    domains: Any = None
    columns: Sequence[Column] = ()  # of a table, whose inputs are then encoded
    notes: Sequence[str] = ()  # footnotes
    encoding: str = ""  # of the text file that was read, for the result's provenance
    label_names: Sequence[str] = ()  # of a table's label columns
    origins: Sequence[Origin] = ()


class Reading(NamedTuple):
    """The user's choices on how to read a dataset's examples."""

    task: str | None = None
    positive: Sequence[str] = ()
    treat_as: TreatAs | None = None
    sorts_clients: bool = False  # by id, where the test split is given


class Facts(NamedTuple):
    """What planning needs to know of a dataset. Caches store it as a list, so add fields last."""

    modality: Modality
    shape: Sequence[int]
    classes: Sequence[str]  # or the names of the labels or the target, for other tasks
    sizes: Sequence[int]  # of the training and the test split
    owners: int  # clients that have training samples
    fingerprint: str
    domains: Sequence[tuple[str, int, int]] = ()  # name, training and test samples
    columns: Sequence[Column] = ()
    notes: Sequence[str] = ()
    encoding: str = ""
    owner_names: Sequence[str] = ()  # by number
    test_only: Sequence[int] = (0, 0)  # clients without training samples, and their test samples
    pixel_range: Sequence[float] = ()
    target_scale: Sequence[float] = ()  # the mean and the deviation, once a run has fitted them
    test_bits: str = ""

    @property
    def is_test(self) -> Array:
        """Whether each sample is a test sample, in the order in which they were read."""
        bits = np.frombuffer(base64.b64decode(self.test_bits), np.uint8)
        return np.unpackbits(bits, count=sum(self.sizes)).astype(bool)


def split_and_describe(examples: Examples, reading: Reading) -> tuple[tuple[Split, Split], Facts]:
    """Return the training and the test split, and the facts about them."""
    if not (count := len(examples.inputs)):
        raise UserError("it holds no sample; check the path")
    for field in ("labels", "clients", "test", "domains"):
        values = getattr(examples, field)
        if values is not None and len(values) != count:
            raise UserError(f"it has {count} inputs and {len(values)} {field}; match them")
    labels = encode_labels(
        np.asarray(examples.labels), reading.task, reading.positive, examples.label_names
    )
    owners = domains = None
    owner_names, domain_names, groups = list[str](), list[str](), np.zeros(count, np.int64)
    if examples.domains is not None:
        names, domains = np.unique(np.asarray(examples.domains, str), return_inverse=True)
        domain_names, groups = names.tolist(), domains
    if examples.clients is not None:
        # A test split that is drawn depends on the rows' order anyway, so sorting would only
        # rename those runs.
        is_sorted = reading.sorts_clients and examples.test is not None
        owner_names, owners = _number_clients(examples.clients, is_sorted)
        groups = owners
    test = draw_test(groups) if examples.test is None else np.asarray(examples.test, bool)
    if test.all() or not test.any():
        raise UserError(f"its {count} samples leave none to train or to test on; add more")

    if examples.columns:
        inputs = Inputs(np.asarray(examples.inputs), "vectors")
    else:
        inputs = encode_inputs(examples.inputs, ~test, reading.treat_as)
    whole = Split(inputs.values, labels.values, domains, owners)
    training, testing = _select(whole, ~test), _select(whole, test)
    is_numeric = [categories is None for _, categories in examples.columns]
    layout: list[Any] = [inputs.modality, inputs.values.shape, is_numeric, domain_names]
    notes = [*examples.notes, *inputs.notes, *labels.notes]
    if labels.values.dtype.kind == "f":
        layout.append(reading.task)
    else:
        notes += class_notes(labels, test)
    facts = Facts(
        inputs.modality,
        inputs.values.shape[1:],
        labels.names,
        [len(training.labels), len(testing.labels)],
        0 if owners is None else len(np.unique(owners[~test])),
        _fingerprint(layout, [*whole, test]),
        _domain_sizes(domain_names, training, testing),
        examples.columns,
        notes,
        examples.encoding,
        owner_names,
        _test_only(training, testing),
        inputs.pixel_range,
        test_bits=base64.b64encode(np.packbits(test).data).decode(),
    )
    return (training, testing), facts


def _number_clients(clients: Any, is_sorted: bool) -> tuple[list[str], Array]:
    """Return the clients' names, and each sample's index into them."""
    ids = list(dict.fromkeys(clients))
    if is_sorted:
        ids.sort(key=lambda id: natural_order(str(id)))
    numbers = {id: number for number, id in enumerate(ids)}
    return list(map(str, ids)), np.array([numbers[id] for id in clients])


def _select(split: Split, rows: Array) -> Split:
    return Split._make(None if array is None else array[rows] for array in split)


def _fingerprint(layout: list[Any], arrays: list[Array | None]) -> str:
    content = hashlib.sha256(json.dumps(layout).encode())
    for array in arrays:
        if array is None:
            content.update(b"-")
            continue
        for start in range(0, len(array), _ROWS_AT_A_TIME):
            content.update(np.ascontiguousarray(array[start : start + _ROWS_AT_A_TIME]).data)
    return content.hexdigest()


def _domain_sizes(names: list[str], training: Split, testing: Split) -> list[tuple[str, int, int]]:
    sizes = []
    for k, name in enumerate(names):
        trained, tested = int(np.sum(training.domains == k)), int(np.sum(testing.domains == k))
        if not trained or not tested:
            raise UserError(f"the domain '{name}' lacks training or test samples; add some")
        sizes.append((name, trained, tested))
    return sizes


def _test_only(training: Split, testing: Split) -> list[int]:
    if training.owners is None or testing.owners is None:
        return [0, 0]
    strangers = testing.owners[~np.isin(testing.owners, training.owners)]
    return [len(np.unique(strangers)), len(strangers)]


def draw_test(groups: Array) -> Array:
    """Mark a fifth of the samples, spread evenly over the groups, and never a group's only one."""
    order = np.random.RandomState(0).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    spare = order[1:][np.diff(groups[order]) == 0]  # all but each group's first
    test = np.zeros(len(groups), bool)
    test[spare[_TEST_EVERY - 2 :: _TEST_EVERY]] = True
    return test
