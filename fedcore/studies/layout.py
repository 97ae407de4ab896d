"""How a study asks for its table and figures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fedcore.evaluation.metrics import BY_DOMAIN, IN_FEDERATION, LEAVE_ONE_OUT, METRICS
from fedcore.studies.axes import label_of
from fedcore.studies.settings import Names
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.options import Options

OF_DATA = ("labels", "samples", "sizes", "classes", "distances")  # kinds that show no result
TRENDS = ("beta", "sample_rate")
_NEEDS = {
    "curves": ["compare"],
    "heatmap": ["compare", "across"],
    "bars": ["compare", "across"],
    "scatter": ["compare", "against"],
    "trend": ["compare", "across", "against"],
}


@dataclass(frozen=True)
class TableLayout(Options):
    rows: Names
    metrics: Names = field(default_factory=lambda: ["accuracy"])
    columns: Names = field(default_factory=lambda: ["metric"])
    panels: list[str] = field(default_factory=list)
    worst_over: str | None = None
    baseline: Any = None  # a value of the last axis of `rows`


@dataclass(frozen=True)
class FigureLayout(Options):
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
    name: str,
    table: TableLayout,
    figures: Mapping[str, FigureLayout],
    axes: dict[str, dict[str, Any]],
) -> None:
    def require(key: str, names: list[str | None], known: list[str]) -> None:
        for word in names:
            if word is not None and word not in known:
                raise UserError(f"{key}: unknown name '{word}'; {suggest(word, known)}")

    for word in (name, *figures):  # Snakemake reads both kinds of bracket as variables
        if not re.fullmatch(r"(?![-.])[^{}<>/\\\n]+", word):
            raise UserError(
                f"'{word}' will name files; use none of {{ }} < > / \\, nor - or . first"
            )
    placed = [*table.panels, *table.rows, *table.columns]
    require("table", [*placed], [*axes, "metric"])
    require("table.worst_over", [table.worst_over], [axis for axis in placed if axis in axes])
    if table.baseline is not None:
        axis = table.rows[-1]
        with located("table.baseline"):
            label = label_of(axis, table.baseline)
        require("table.baseline", [label], list(axes.get(axis, ())))
    require("table.metrics", [*table.metrics], list(METRICS))
    shown = {*table.metrics, *(f.metric for f in figures.values() if f.metric != "accuracy")}
    if shown & LEAVE_ONE_OUT and (others := shown & IN_FEDERATION):
        raise UserError(
            f"table.metrics: {min(others)} needs every domain to take part, and "
            f"{min(shown & LEAVE_ONE_OUT)} holds one out; put them in two studies"
        )
    for axis in [*axes, "metric"]:
        if placed.count(axis) > 1 or (len(axes.get(axis, ())) > 1 and axis not in placed):
            raise UserError(f"table: put '{axis}' in exactly one of `rows`, `columns` and `panels`")
    for figure_name, figure in figures.items():
        key = f"figures.{figure_name}"
        require(key, [figure.compare, figure.across, *figure.panels, *figure.where], list(axes))
        known = [n for n, metric in METRICS.items() if metric.by_round or figure.kind != "curves"]
        require(f"{key}.metric", [figure.metric], [name for name in known if name not in BY_DOMAIN])
        require(
            f"{key}.against", [figure.against], list(TRENDS if figure.kind == "trend" else METRICS)
        )
        for option in ("compare", "across", "against"):
            if (needed := option in _NEEDS.get(figure.kind, ())) != bool(getattr(figure, option)):
                mend = "needs it; add it" if needed else "takes none; remove it"
                raise UserError(f"{key}.{option}: the kind '{figure.kind}' {mend}")
        for axis, value in figure.where.items():
            require(f"{key}.where.{axis}", [label_of(axis, value)], list(axes[axis]))
