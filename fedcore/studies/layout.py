"""The `table` and `figures` keys of a study, and the check that they fit its axes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fedcore.evaluation.metrics import BY_DOMAIN, IN_FEDERATION, LEAVE_ONE_OUT, METRICS
from fedcore.studies.axes import Axes, label_of
from fedcore.studies.settings import Names
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.options import Options

# The kinds of figure that show the clients' data, and no result.
DATA_FIGURES = ("labels", "samples", "sizes", "classes", "distances")
TRENDS = ("beta", "sample_rate")  # the settings that a trend can have on its x axis
_REQUIRED_KEYS = {
    "curves": ["compare"],
    "heatmap": ["compare", "across"],
    "bars": ["compare", "across"],
    "scatter": ["compare", "against"],
    "trend": ["compare", "across", "against"],
}


@dataclass(frozen=True)
class TableLayout(Options):
    """Where each axis goes in the table, and which metrics it shows."""

    rows: Names
    metrics: Names = field(default_factory=lambda: ["accuracy"])
    columns: Names = field(default_factory=lambda: ["metric"])
    panels: list[str] = field(default_factory=list)
    worst_over: str | None = None
    name_worst: bool = False  # whether each worst case says where it comes from
    baseline: Any = None  # a value of the last axis of `rows`


@dataclass(frozen=True)
class FigureLayout(Options):
    """The kind of a figure, and the part that each axis plays in it."""

    kind: Literal[
        "curves", "heatmap", "bars", "scatter", "trend", "clients",
        "labels", "samples", "sizes", "classes", "distances",
    ]  # fmt: skip
    caption: str
    compare: str | None = None
    across: str | None = None
    against: str | None = None
    metric: str = "accuracy"
    panels: list[str] = field(default_factory=list)
    where: dict[str, Any] = field(default_factory=dict)


def check_layout(
    study_name: str, table: TableLayout, figures: Mapping[str, FigureLayout], axes: Axes
) -> None:
    """Raise a UserError if the table or a figure cannot be made from a grid with these axes."""
    for name in (study_name, *figures):  # Snakemake reads both kinds of bracket as variables
        if not re.fullmatch(r"(?![-.])[^{}<>/\\\n]+", name):
            raise UserError(
                f"'{name}' will name files; use none of {{ }} < > / \\, nor - or . first"
            )
    _check_table(table, axes)
    shown = {*table.metrics, *(f.metric for f in figures.values() if f.metric != "accuracy")}
    if shown & LEAVE_ONE_OUT and (others := shown & IN_FEDERATION):
        raise UserError(
            f"table.metrics: {min(others)} needs every domain to take part, and "
            f"{min(shown & LEAVE_ONE_OUT)} holds one out; put them in two studies"
        )
    for name, figure in figures.items():
        _check_figure(f"figures.{name}", figure, axes)


def _check_table(table: TableLayout, axes: Axes) -> None:
    placed = [*table.panels, *table.rows, *table.columns]
    _require_known("table", placed, [*axes, "metric"])
    _require_known("table.worst_over", [table.worst_over], axes.keys() & placed)
    if table.baseline is not None:
        with located("table.baseline"):
            label = label_of(table.rows[-1], table.baseline)
        _require_known("table.baseline", [label], axes.get(table.rows[-1], ()))
    _require_known("table.metrics", table.metrics, METRICS)
    for axis in [*axes, "metric"]:
        if placed.count(axis) > 1 or (len(axes.get(axis, ())) > 1 and axis not in placed):
            raise UserError(f"table: put '{axis}' in exactly one of `rows`, `columns` and `panels`")


def _check_figure(key: str, figure: FigureLayout, axes: Axes) -> None:
    _require_known(key, [figure.compare, figure.across, *figure.panels, *figure.where], axes)
    metrics = [name for name in METRICS if name not in BY_DOMAIN]
    if figure.kind == "curves":
        metrics = [name for name in metrics if METRICS[name].by_round]
    _require_known(f"{key}.metric", [figure.metric], metrics)
    x_axes = TRENDS if figure.kind == "trend" else METRICS
    _require_known(f"{key}.against", [figure.against], x_axes)
    for option in ("compare", "across", "against"):
        required = option in _REQUIRED_KEYS.get(figure.kind, ())
        if required != bool(getattr(figure, option)):
            advice = "needs it; add it" if required else "takes none; remove it"
            raise UserError(f"{key}.{option}: the kind '{figure.kind}' {advice}")
    for axis, value in figure.where.items():
        _require_known(f"{key}.where.{axis}", [label_of(axis, value)], axes[axis])


def _require_known(key: str, names: Collection[str | None], known: Collection[str]) -> None:
    for name in names:
        if name is not None and name not in known:
            raise UserError(f"{key}: unknown name '{name}'; {suggest(name, known)}")
