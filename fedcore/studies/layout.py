"""The `table` and `figures` keys of a study, and the check that they fit its axes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedcore.evaluation.metrics import BY_DOMAIN, IN_FEDERATION, LEAVE_ONE_OUT, METRICS
from fedcore.studies.axes import Axes, label_of
from fedcore.studies.settings import Names
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.options import Name, Natural, Options

# The kinds of figure that show the clients' data, and no result.
DATA_FIGURES = ("labels", "samples", "sizes", "classes", "distances")
# The widths in LaTeX's two-column `article`, which most conferences' templates exceed.
COLUMN_POINTS, PAGE_POINTS = 229.0, 468.0
_POINTS = {"pt": 1, "mm": 2.845, "cm": 28.45, "in": 72.27}
_REQUIRED_KEYS = {
    "curves": ["compare"],
    "heatmap": ["compare", "across"],
    "bars": ["compare", "across"],
    "scatter": ["compare", "against"],
    "trend": ["compare", "against"],
}


def points_of(width: str) -> float:
    """Return the points of `column`, `page`, or a length such as `5.5in`."""
    if width in ("column", "page", "auto"):
        return COLUMN_POINTS if width == "column" else PAGE_POINTS
    length = re.fullmatch(r"(\d+\.?\d*) ?(pt|mm|cm|in)", width)
    if not length or not 100 <= (points := float(length[1]) * _POINTS[length[2]]) <= 1500:
        raise ValueError("should be auto, column, page, or a length from 3.6cm to 20in")
    return points


def _checked_width(width: str) -> str:
    points_of(width.lower())
    return width.lower()


Width = Annotated[str, AfterValidator(_checked_width)]
Decimals = Annotated[Natural, Field(le=8)]
Values = Annotated[list[Any], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


@dataclass(frozen=True)
class TableLayout(Options):
    """Where each axis goes in the table, and which metrics it shows."""

    rows: Names  # axes, or `client`; all but the last make blocks
    metrics: Names = field(default_factory=lambda: ["accuracy"])
    columns: Names = field(default_factory=lambda: ["metric"])  # axes, as grouped headers
    panels: list[str] = field(default_factory=list)  # axes that make several tables
    worst_over: str | None = None  # an axis that gains the entry "Worst case"
    name_worst: bool = False  # whether each worst case says where it comes from
    baseline: Any = None  # a value of the last axis of `rows`
    width: Width = "auto"  # column, page, or a length such as 5.5in
    decimals: Decimals | dict[str, Decimals] | None = None  # for all metrics, or by metric
    caption: str | None = None  # in place of the one made from the study's title and caption
    label: Annotated[str, Field(pattern=r"^[A-Za-z0-9:._-]+$")] | None = None  # for LaTeX's \ref
    order: Literal["best"] | Values = field(default_factory=list)  # of the rows
    names: dict[Any, Name] = field(default_factory=dict)  # what to print for a value or a metric
    highlight: Values = field(default_factory=list)  # your own method, in tables and figures
    bold: Literal["best", "worst", "none"] = "best"  # which two cells of a block are marked
    maths: bool = False  # whether $...$ in `names` and in captions is LaTeX maths


@dataclass(frozen=True)
class FigureLayout(Options):
    """The kind of a figure, and the part that each axis plays in it."""

    kind: Literal[
        "curves", "heatmap", "bars", "scatter", "trend", "clients",
        "labels", "samples", "sizes", "classes", "distances",
    ]  # fmt: skip
    caption: str
    compare: str | None = None  # the axis of the lines, of a heat map's rows, or of groups of bars
    across: str | None = None  # that of a heat map's columns, a group's bars, or a trend's points
    against: str | None = None  # a scatter's other metric, or a trend's numeric setting
    metric: str = "accuracy"
    panels: list[str] = field(default_factory=list)  # axes that make subplots
    where: dict[str, Any] = field(default_factory=dict)  # the other axes' values; else their first
    width: Width = "auto"  # column, page, or a length such as 5.5in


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
    _require_known("table", placed, [*axes, "metric", "client"])
    if isinstance(table.decimals, dict):
        _require_known("table.decimals", table.decimals, METRICS)
    _require_known("table.worst_over", [table.worst_over], axes.keys() & placed)
    if table.baseline is not None:
        with located("table.baseline"):
            label = label_of(table.rows[-1], table.baseline)
        _require_known("table.baseline", [label], axes.get(table.rows[-1], ()))
    _require_known("table.metrics", table.metrics, METRICS)
    for axis in [*axes, "metric", "client"]:
        if placed.count(axis) > 1 or (len(axes.get(axis, ())) > 1 and axis not in placed):
            raise UserError(f"table: put '{axis}' in exactly one of `rows`, `columns` and `panels`")


def _check_figure(key: str, figure: FigureLayout, axes: Axes) -> None:
    by_client = ["client"] if figure.kind in ("bars", "heatmap") else []
    _require_known(key, [figure.compare, figure.across], [*axes, *by_client])
    _require_known(key, [*figure.panels, *figure.where], axes)
    metrics = [name for name in METRICS if name not in BY_DOMAIN]
    if figure.kind == "curves":
        metrics = [name for name in metrics if METRICS[name].by_round]
    _require_known(f"{key}.metric", [figure.metric], metrics)
    if figure.kind != "trend":
        _require_known(f"{key}.against", [figure.against], METRICS)
    elif figure.against and not figure.across:
        _require_known(f"{key}.against", [figure.against], axes)
    for option in ("compare", "across", "against"):
        required = option in _REQUIRED_KEYS.get(figure.kind, ())
        if required != bool(getattr(figure, option)) and (figure.kind, option) != (
            "trend",
            "across",
        ):
            advice = "needs it; add it" if required else "takes none; remove it"
            raise UserError(f"{key}.{option}: the kind '{figure.kind}' {advice}")
    for axis, value in figure.where.items():
        _require_known(f"{key}.where.{axis}", [label_of(axis, value)], axes[axis])


def _require_known(key: str, names: Collection[str | None], known: Collection[str]) -> None:
    for name in names:
        if name is not None and name not in known:
            raise UserError(f"{key}: unknown name '{name}'; {suggest(name, known)}")
