"""Turns the labels that a reader returns into what each task trains on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcore.data.numbers import DECIMAL_MARKS, parse_numbers
from fedcore.data.text_files import plain_value
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, suggest

MOST_CLASSES = 10_000
_FEW_CLASSES = 20  # up to this many different numbers are taken for classes without a doubt
_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")
_SHOWN = 3  # classes in a note
_SAY_WHICH = "set `dataset.task` to regression, or to classification if they are classes"


class Labels(NamedTuple):
    values: Array  # a class's index, a float, or a row of floats that are 0 or 1
    names: list[str]  # of the network's outputs
    notes: Sequence[str] = ()


def encode_labels(
    labels: Array, task: str | None, positive: Sequence[str], names: Sequence[str]
) -> Labels:
    """Return the labels for this task. If it is None, they must look like classes."""
    if task == "regression":
        if positive:
            raise UserError("dataset.positive: regression has no positive class; remove it")
        return Labels(_targets(labels), list(names) or ["value"])
    if task == "multi-label":
        flags = _flags(labels, positive)
        return Labels(flags, list(names) or list(map(str, range(flags.shape[1]))))
    classes, codes = _classes(labels)
    class_names = list(map(_name_of, classes))
    if positive:
        return _two_classes(codes, class_names, positive)
    return Labels(codes, class_names, _doubts(classes, len(codes), task, is_table=bool(names)))


def class_notes(labels: Labels, test: Array) -> list[str]:
    """Return notes on classes that are probably misspelt, or that no model can learn."""
    counts = np.bincount(labels.values)
    notes = [f"The class '{labels.names[k]}' has one sample." for k in np.flatnonzero(counts == 1)]
    untrained = np.bincount(labels.values[~test], minlength=len(counts)) == 0
    unlearnt = [
        f"The class '{labels.names[k]}' has {counts[k]} test samples and no training sample."
        for k in np.flatnonzero(untrained & (counts > 1))
    ]
    return notes[:_SHOWN] + unlearnt[:_SHOWN]


def _targets(labels: Array) -> Array:
    if labels.size != len(labels):
        raise UserError("a sample has several targets, and regression takes one; give it one")
    try:
        values = labels.ravel().astype(np.float64)
    except (ValueError, TypeError):
        raise UserError("its labels are not numbers; remove `task: regression`") from None
    if not (np.abs(values) < np.finfo(np.float32).max).all():
        raise UserError("a label is missing or infinite; leave its sample out")
    if values.min() == values.max():
        raise UserError("all its samples have the same label; there is nothing to predict")
    return values


def _flags(labels: Array, positive: Sequence[str]) -> Array:
    if labels.ndim != 2 or labels.shape[1] < 2:
        raise UserError("`task: multi-label` needs a row of several labels for each sample")
    texts, codes = np.unique(labels.astype(str), return_inverse=True)
    spelled = [_comparable(text) for text in texts.tolist()]
    if not positive and (others := set(spelled) - {*_YES, *_NO}):
        raise UserError(
            f"the label '{min(others)}' is neither 0 nor 1, nor yes or no; list the values that "
            "mean yes in `dataset.positive`"
        )
    is_yes = _among(spelled, positive) if positive else np.isin(spelled, _YES)
    return is_yes[codes].reshape(labels.shape).astype(np.float32)


def _classes(labels: Array) -> tuple[Array, Array]:
    """Return the classes in ascending order, and each sample's index into them."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        is_one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()
        labels = labels.argmax(1) if is_one_hot else labels
    if labels.size != len(labels):
        raise UserError("a sample has several labels; give it one, or set `task: multi-label`")
    classes, codes = np.unique(labels.ravel(), return_inverse=True)
    if labels.dtype.kind == "f" and not np.isfinite(classes).all():
        raise UserError("a label is missing; leave its sample out")
    if len(classes) < 2:
        raise UserError("all its samples have the same label; it needs two classes")
    return classes, codes


def _doubts(classes: Array, samples: int, task: str | None, is_table: bool) -> list[str]:
    """Refuse labels that cannot be classes, and return a note on those that may not be."""
    count, is_numeric = len(classes), classes.dtype.kind in "fiu"
    if count > min(MOST_CLASSES, max(_FEW_CLASSES, samples // 2)):
        advice = "set `dataset.task` to regression, or " if is_numeric else ""
        raise UserError(
            f"its {samples} samples have {count} different labels, which look like measurements "
            f"or ids; {advice}name classes as the label"
        )
    if task or not is_numeric or count <= _FEW_CLASSES:
        return []
    if (classes != np.rint(classes)).any():
        raise UserError(f"its label looks continuous, with {count} different values; {_SAY_WHICH}")
    if is_table or samples < 10 * count:
        return [f"The label's {count} numbers are taken for classes; {_SAY_WHICH}."]
    return []


def _two_classes(codes: Array, names: list[str], positive: Sequence[str]) -> Labels:
    is_positive = _among(list(map(_comparable, names)), positive)
    if is_positive.all():
        raise UserError("dataset.positive: it lists every label; leave out the negative ones")
    groups = [np.array(names)[chosen].tolist() for chosen in (~is_positive, is_positive)]
    joined = [" or ".join(group) for group in groups]
    if max(map(len, groups)) > 5:
        joined = ["negative", "positive"]
    return Labels(is_positive.astype(np.int64)[codes], joined)


def _among(spelled: list[str], positive: Sequence[str]) -> Array:
    """Return which of the labels' values the user has listed as positive."""
    wanted = set()
    for given in map(_comparable, positive):
        # YAML reads an unquoted `yes` or `no` as true or false.
        synonyms = {"true": _YES, "false": _NO}.get(given, ())
        found = {given} if given in spelled else set(synonyms).intersection(spelled)
        if not found:
            advice = suggest(given, spelled[:_FEW_CLASSES])
            raise UserError(f"dataset.positive: no label is '{given}'; {advice}")
        wanted |= found
    return np.isin(spelled, list(wanted))


def _comparable(text: str) -> str:
    for numbers in parse_numbers([text], DECIMAL_MARKS).values():
        if abs(number := numbers[text] or 0.0) < 2**53:
            return _name_of(np.float64(number))
    return plain_value(text)


def _name_of(label: Any) -> str:
    """Return a label in full, so that different labels never share a name."""
    if isinstance(label, np.floating):
        return np.format_float_positional(label, trim="-")
    return str(label)
