"""A study's axes: how their values are labelled, and what each does to a spec.

An axis is a key of the spec, a dotted option such as `train.lr`, or a shorthand such as `beta`.
An axis with any other name maps labels of the user's choice to fragments of a spec.
"""

from collections.abc import Sequence
from typing import Any

from fedcore.core.component import Component, name_and_options
from fedcore.core.method import Method
from fedcore.core.protocol import Fragment
from fedcore.core.spec import KINDS
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import KEYS
from fedcore.util.errors import UserError, located, suggest

Axes = dict[str, dict[str, Any]]  # for each axis, its values by label

_SHORTHANDS = {
    "beta": "partition.beta",
    "ratio": "attack.ratio",
    "clients": "partition.clients",
    "sample_rate": "train.sample_rate",
}
_SYMBOLS = {"beta": "β", "ratio": "Υ", "clients": "K", "sample_rate": "s"}


def label_of(axis: str, value: Any) -> str:
    """Return a value as tables and figures print it, with any options that the study gave."""
    if not _is_in_spec(axis):
        return str(value)
    if components := _components(axis, value):
        return "-".join(each.full_title for each in components) + _options_text(axis, value)
    return f"{_SYMBOLS.get(axis, axis)} = {csv_value(axis, '', value)}"


def csv_value(axis: str, label: str, value: Any) -> str:
    """Return a value as a CSV file holds it."""
    if not _is_in_spec(axis):
        return label
    if _has_own_title(axis, value):
        return label_of(axis, value)
    if components := _components(axis, value):
        return "-".join(each.full_name for each in components) + _options_text(axis, value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def setting_named(axis: str) -> str:
    """Return the dotted setting that a shorthand such as `beta` stands for."""
    return _SHORTHANDS.get(axis, axis)


def _is_in_spec(axis: str) -> bool:
    return axis in _SHORTHANDS or axis.partition(".")[0] in KEYS


def _components(axis: str, value: Any) -> Sequence[Component]:
    """Return the components that a value names. A method may have several, and a number none."""
    if axis == "method":
        return Method.parse(value).named
    return [KINDS[axis].parse(value)] if axis in KINDS else []


def _has_own_title(axis: str, value: Any) -> bool:
    """Tell whether this dataset or model takes its title from an option, such as a file's path."""
    if axis not in ("dataset", "model"):
        return False
    component = KINDS[axis].parse(value)
    return component.full_title != component.title


def _options_text(axis: str, value: Any) -> str:
    """Return the options that the study gave, as in ` (mu=0.1, hidden=64/32)`."""
    options = []
    for item in value if isinstance(value, list) else [value]:
        for key, option in name_and_options(item, axis)[1].items():
            text = "/".join(map(str, option)) if isinstance(option, list) else option
            if key != "nnm":  # the rule's title already has it
                options.append(f"{key}={text}")
    return f" ({', '.join(options)})" if options and not _has_own_title(axis, value) else ""


def by_label(axis: str, values: Any) -> dict[str, Any]:
    """Check the values that a study lists for an axis, and return them by label."""
    if not (isinstance(values, list | dict) and values):
        raise UserError(f"grid.{axis}: should be a list of at least 1 value, not {values!r}")
    if isinstance(values, dict):
        if _is_in_spec(axis) or not all(isinstance(each, dict) for each in values.values()):
            raise UserError(
                f"grid.{axis}: list its values, or give the axis a name of your own and map each "
                "label to a fragment of a spec"
            )
        return {str(label): fragment for label, fragment in values.items()}
    if not _is_in_spec(axis):
        raise UserError(f"grid.{axis}: unknown axis; {suggest(axis, [*KEYS, *_SHORTHANDS])}")
    with located("grid"):
        labelled = {label_of(axis, value): value for value in values}
    if len(labelled) < len(values):
        raise UserError(
            f"grid.{axis}: a value is listed twice; list it once, or give each a label on an axis "
            "that you name yourself"
        )
    return labelled


def allowed_labels(fragment: Any, axes: Axes) -> dict[str, set[str]]:
    """Return the labels to which a fragment's `only` narrows each axis that it names."""
    only = fragment.get("only", {}) if isinstance(fragment, dict) else {}
    if not (isinstance(only, dict) and all(isinstance(each, list) for each in only.values())):
        raise UserError("only: expected lists by axis, such as `only: {method: [fedavg]}`")
    for axis in only:
        if axis not in axes:
            raise UserError(f"only.{axis}: unknown axis; {suggest(axis, axes)}")
    return {axis: {label_of(axis, value) for value in values} for axis, values in only.items()}


def spec_at(base: Fragment, values: dict[str, Any]) -> Fragment:
    """Return `base` with one value of each axis. The more specific kind of axis wins."""
    fragments, components, options = [], [], []
    for axis, value in values.items():
        key, _, option = _SHORTHANDS.get(axis, axis).partition(".")
        if not _is_in_spec(axis):
            fragments.append({name: value[name] for name in value if name != "only"})
        elif option:
            options.append({key: {option: value}})
        else:
            components.append({key: value})
    return overlay(base, *fragments, *components, *options)
