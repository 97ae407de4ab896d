"""Finds the labels that a study's `names`, `order` and `highlight` mean, and checks its maths."""

import re
from typing import Any

from fedcore.core.component import Component, squash
from fedcore.core.method import Method
from fedcore.core.spec import KINDS, Spec
from fedcore.evaluation.metrics import METRICS
from fedcore.studies.axes import setting_named
from fedcore.studies.layout import FigureLayout
from fedcore.studies.study import Study
from fedcore.util.errors import UserError, suggest

# These could reach outside a formula, or outside the document.
_NO_MATHS = re.compile(
    r"(?<!\\)[%#]|\^\^|\\(input|include|write|open|read|csname|catcode|[egx]?def|let)"
)


def labels_meant(given: Any, axes: dict[str, dict[str, str]]) -> list[str]:
    """Return the labels that a study's word stands for: a label itself, or a value of an axis."""
    word, labelled = _word(given), [pair for own in axes.values() for pair in own.items()]
    exact = [label for label, value in labelled if word in (label, value)]
    alike = [label for label, value in labelled if squash(word) in (squash(label), squash(value))]
    # A component's name stands for it with any options.
    named = [label for label, value in labelled if squash(word) == squash(value.partition(" (")[0])]
    return exact or (alike or named if re.search("[^\\d.]", word) else [])


def check_display(study: Study, axes: dict[str, dict[str, str]]) -> None:
    """Raise a UserError for a word that means nothing under any preset, or for broken maths."""
    table = study.table
    order = [] if table.order == "best" else table.order
    grids = repr([study.grid, *(each.grid for each in study.presets.values())])
    for key, words in {"names": table.names, "order": order, "highlight": table.highlight}.items():
        for word in map(_word, words):
            elsewhere = re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w.-])", grids)
            is_known = (
                elsewhere
                or labels_meant(word, axes)
                or word in METRICS
                or _is_component(word.partition(" (")[0])
            )
            if not is_known and "client" not in (*table.rows, *table.columns, *table.panels):
                advice = suggest(word, [value for own in axes.values() for value in own.values()])
                raise UserError(f"table.{key}: the grid has no value '{word}'; {advice}")
    captions = [study.title, study.caption, table.caption or ""]
    captions += [figure.caption for figure in study.figures.values()]
    for text in [*table.names.values(), *captions] if table.maths else ():
        _check_maths(text)


def x_values(key: str, figure: FigureLayout, runs: dict[str, Spec]) -> dict[str, float]:
    """Return the value of a trend's setting in each run that has it."""
    section, _, option = setting_named(figure.against or "").partition(".")
    values = {}
    for run, spec in runs.items():
        found = spec.to_dict().get(section)
        for own in found if isinstance(found, list) else [found]:
            value = own.get(option) if isinstance(own, dict) else own
            if isinstance(value, int | float) and not isinstance(value, bool):
                values[run] = value
    if runs and not values and figure.against not in ("beta", "sample_rate"):
        raise UserError(
            f"{key}.against: no run has a number for '{figure.against}'; name a numeric setting, "
            "such as beta, ratio or train.lr"
        )
    return values


def _word(given: Any) -> str:
    if isinstance(given, dict):
        return str(given.get("name"))
    return f"{given:.12g}" if isinstance(given, float) else str(given)


def _is_component(word: str) -> bool:
    kinds: list[type[Component]] = list(KINDS.values())
    try:
        return any(kind.find(word) for kind in kinds) or bool(Method.parse(word))
    except UserError:
        return False


def _check_maths(text: str) -> None:
    parts = re.split(r"(?<!\\)\$", text)
    braces = (re.sub(r"\\.", "", part) for part in parts[1::2])
    if len(parts) % 2 == 0 or any(part.count("{") != part.count("}") for part in braces):
        raise UserError(
            f"table.maths: '{text}' leaves a dollar sign or a brace open; close it, or write \\$ "
            "for the sign itself"
        )
    for part in parts[1::2]:
        if found := _NO_MATHS.search(part):
            raise UserError(f"table.maths: '{found[0]}' in '{text}' is no maths; remove it")
