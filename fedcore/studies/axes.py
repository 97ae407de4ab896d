"""A study's axes: how their values are labelled, and what each does to a spec."""

from typing import Any

from fedcore.core.component import name_and_options
from fedcore.core.method import Method
from fedcore.core.spec import KINDS
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import KEYS
from fedcore.util.errors import UserError, located, suggest

# An axis is a key of the spec, a dotted option such as `train.lr`, or one of these.
# Under any other name, it maps labels to fragments of a spec.
_SHORTHANDS = {
    "beta": ("partition.beta", "β"),
    "ratio": ("attack.ratio", "Υ"),
    "clients": ("partition.clients", "K"),
    "sample_rate": ("train.sample_rate", "s"),
}


def label_of(axis: str, value: Any) -> str:
    """A value as tables and figures print it, with any options that the study gave."""
    if not _in_spec(axis):
        return str(value)
    if axis != "method" and axis not in KINDS:
        return f"{_SHORTHANDS.get(axis, (axis, axis))[1]} = {_plain(axis, value)}"
    parts = Method.parse(value).named if axis == "method" else [KINDS[axis].parse(value)]
    return "-".join(part.full_title for part in parts) + _options_text(axis, value)


def plain(axis: str, label: str, value: Any) -> str:
    """A value as a CSV file holds it."""
    return _plain(axis, value) if _in_spec(axis) else label


def _in_spec(axis: str) -> bool:
    return axis in _SHORTHANDS or axis.partition(".")[0] in KEYS


def _plain(axis: str, value: Any) -> str:
    if axis == "method" or axis in KINDS:
        parts = Method.parse(value).named if axis == "method" else [KINDS[axis].parse(value)]
        if axis in ("dataset", "model") and parts[0].full_title != parts[0].title:
            return parts[0].full_title
        return "-".join(part.full_name for part in parts) + _options_text(axis, value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _options_text(axis: str, value: Any) -> str:
    if axis in ("dataset", "model") and (own := KINDS[axis].parse(value)).full_title != own.title:
        return ""  # its title says which it is
    items = value if isinstance(value, list) else [value]
    given = (pair for item in items for pair in name_and_options(item, axis)[1].items())
    options = [
        f"{key}={'/'.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in given
        if key != "nnm"
    ]
    return f" ({', '.join(options)})" if options else ""


def by_label(axis: str, values: Any) -> dict[str, Any]:
    if not (isinstance(values, list | dict) and values):
        raise UserError(f"grid.{axis}: should be a list of at least 1 value, not {values!r}")
    if isinstance(values, dict):
        if _in_spec(axis) or not all(isinstance(each, dict) for each in values.values()):
            raise UserError(
                f"grid.{axis}: list its values, or give the axis a name of your own and map each "
                "label to a fragment of a spec"
            )
        return {str(label): fragment for label, fragment in values.items()}
    if not _in_spec(axis):
        raise UserError(f"grid.{axis}: unknown axis; {suggest(axis, [*KEYS, *_SHORTHANDS])}")
    with located("grid"):
        labelled = {label_of(axis, value): value for value in values}
    if len(labelled) < len(values):
        raise UserError(
            f"grid.{axis}: a value is listed twice; keep one, or label them on an axis of your own"
        )
    return labelled


def labels_allowed(fragment: Any, axes: dict[str, dict[str, Any]]) -> dict[str, set[str]]:
    """What a fragment's `only` leaves of other axes."""
    only = fragment.get("only", {}) if isinstance(fragment, dict) else {}
    if not (isinstance(only, dict) and all(isinstance(each, list) for each in only.values())):
        raise UserError("only: expected lists by axis, such as `only: {method: [fedavg]}`")
    if unknown := next((axis for axis in only if axis not in axes), None):
        raise UserError(f"only.{unknown}: unknown axis; {suggest(unknown, axes)}")
    return {axis: {label_of(axis, value) for value in values} for axis, values in only.items()}


def spec_at(base: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    fragments, components, options = [], [], []
    for axis, value in values.items():
        key, _, option = _SHORTHANDS.get(axis, (axis, axis))[0].partition(".")
        if not _in_spec(axis):
            fragments.append({name: value[name] for name in value if name != "only"})
        elif option:
            options.append({key: {option: value}})
        else:
            components.append({key: value})
    return overlay(base, *fragments, *components, *options)
