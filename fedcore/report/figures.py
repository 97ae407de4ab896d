"""Draws a study's figures: their panels, legends and captions."""

import itertools
import math
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedcore.data.store import Store
from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report import result_plots
from fedcore.report.collected import NOT_APPLICABLE, STALE, Collected
from fedcore.report.data_plots import DATA_KINDS
from fedcore.report.result_plots import Labels, Layout
from fedcore.report.theme import save, themed
from fedcore.runs.resolve import load_spec
from fedcore.studies import paths
from fedcore.studies.layout import TRENDS
from fedcore.util.errors import UserError


class _Kind(NamedTuple):
    """What a kind of figure says in its caption and title."""

    note: str
    subject: str | None = None  # the metric's title unless given
    has_legend: bool = False


_KINDS = {
    "curves": _Kind(
        "Lines are means over seeds and bands span them; a line ends where a seed diverged or "
        "stopped.",
        has_legend=True,
    ),
    "bars": _Kind("Bars are means over seeds and whiskers span them.", has_legend=True),
    "heatmap": _Kind("Cells are means over seeds."),
    "scatter": _Kind("Points are means over seeds; one at no cost is left out.", has_legend=True),
    "trend": _Kind("Points are means over seeds.", has_legend=True),
    "clients": _Kind(
        "From the first seed's last round. Each kind of bar is scaled to absolute sum 100.",
        "by client",
        has_legend=True,
    ),
    "labels": _Kind("From the first seed. A dot's area is the number of samples.", "label mix"),
    "samples": _Kind(
        "Each class's first training image, for up to ten classes, as prepared.", "sample images"
    ),
    "sizes": _Kind("From the first seed. Lines mark the quartiles.", "client sizes"),
    "classes": _Kind("From the first seed, for up to ten evenly spaced labels.", "label skew"),
    "distances": _Kind("From the first seed, among at most 1,000 clients.", "label distances"),
}


@themed()
def draw(study: Collected, name: str, outputs: list[Path], store: Store | None = None) -> str:
    """Write the figure to each output, and return its caption."""
    manifest = study.manifest
    layout, axes = manifest["figures"][name], manifest["axes"]
    kind, shown = _KINDS[layout["kind"]], [layout["compare"], layout["across"], *layout["panels"]]
    fixed = {axis: next(iter(labels)) for axis, labels in axes.items() if axis not in shown}
    fixed |= layout["where"]
    cells = _select(study.values(layout["metric"]), fixed)
    notes = _footnotes(study, layout, cells)
    panel_axes = layout["panels"]
    if layout["kind"] == "scatter":
        others = _select(study.values(layout["against"]), fixed)
        cells = cells.assign(x=others["value"])
        notes += _why_not_shown(layout["against"], others, list(axes))
    elif layout["kind"] == "trend":
        cells, panel_axes = _trends(cells, study, layout), [*panel_axes, "series"]
        axes = axes | {"series": list(dict.fromkeys(cells["series"]))}

    # Labels with nothing to show, such as the attackers' share without attack, take no room.
    present = cells[cells["status"] != NOT_APPLICABLE]
    if present.empty or layout["kind"] in DATA_KINDS:
        present = cells
    labels = {axis: [x for x in axes[axis] if x in set(present[axis])] for axis in axes}
    places = list(itertools.product(*(labels[axis] for axis in panel_axes)))
    figure, panels = _subplots(layout, labels, max(1, len(places)))
    if cells.empty:  # the runs that `where` names were not asked for
        panels[0].set(title="Nothing to show yet", xticks=[], yticks=[])
    else:
        limits = cells["value"].min(), cells["value"].max()
        for panel, place in zip(panels, places, strict=True):
            own = _select(cells, dict(zip(panel_axes, place, strict=True)))
            if set(own["status"]) - {NOT_APPLICABLE} == {"no data"}:
                _draw_message(panel, "No data")
            elif layout["kind"] in DATA_KINDS:
                _draw_data(panel, own, study, layout, store or Store.open())
            else:
                _draw_results(panel, own, study, layout, labels, limits)
            panel.set_title(", ".join(place))
        if kind.has_legend:
            _legend(figure, layout, labels)

    if layout["kind"] in DATA_KINDS:
        fixed = {a: x for a, x in fixed.items() if a not in ("method", "aggregator", "attack")}
    title = f"{manifest['title']}: {kind.subject or METRICS[layout['metric']].title.lower()}"
    setting = ", ".join([*fixed.values(), f"preset {manifest['origin']}"])
    figure.suptitle(f"{title} ({setting})", wrap=True)
    save(figure, outputs)
    ending = study.caption_ending(list(fixed.values()))
    return " ".join([layout["caption"].strip(), kind.note, *notes, ending])


def _select(cells: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    """Return the cells that have this label on each of these axes."""
    for axis, label in labels.items():
        cells = cells[cells[axis] == label]
    return cells


def _footnotes(study: Collected, layout: Layout, cells: pd.DataFrame) -> list[str]:
    """Return the sentences on what the figure cannot show, and on stale results."""
    if layout["kind"] in DATA_KINDS:
        return []
    metric, manifest = layout["metric"], study.manifest
    notes = _why_not_shown(metric, cells, list(manifest["axes"]))
    if layout["kind"] == "curves":
        completed = cells.loc[cells["status"] == "completed", "runs"].explode()
        recorded = study.history.reindex(columns=["run", stored_as(metric)]).dropna()
        if not completed.isin(recorded["run"]).all():
            notes.append(f"A run that does not record `{metric}` by round has no line.")
    for run in cells["runs"].explode():
        notes += [note for note in manifest["notes"].get(run, []) if note.startswith(STALE)]
    return list(dict.fromkeys(notes))


def _why_not_shown(metric: str, cells: pd.DataFrame, axes: list[str]) -> list[str]:
    """Return a note for each reason that some of the cells have no value of the metric."""
    notes = []
    for reason in filter(None, cells["reason"].unique()):
        others = cells[cells["reason"] != reason]
        labels = [x for axis in axes for x in cells[axis].unique() if x not in set(others[axis])]
        which = "" if others.empty else f" for {', '.join(labels) or 'some cells'}"
        notes.append(f"{METRICS[metric].title} is not shown{which}. {reason}")
    return notes


def _draw_results(
    panel: Axes,
    cells: pd.DataFrame,
    study: Collected,
    layout: Layout,
    labels: Labels,
    limits: tuple[float, float],
) -> None:
    if set(cells["status"]) == {NOT_APPLICABLE}:
        _draw_message(panel, "Not applicable")
    elif layout["kind"] == "curves":
        result_plots.curves(panel, cells, study.history, layout, labels)
    elif layout["kind"] == "clients":
        first_run = cells["runs"].iloc[0][:1]
        result_plots.clients(panel, study.clients[study.clients["run"].isin(first_run)])
    elif layout["kind"] == "heatmap":
        result_plots.heatmap(panel, cells, layout, labels, limits)
    else:
        getattr(result_plots, layout["kind"])(panel, cells, layout, labels)


def _draw_data(
    panel: Axes, cells: pd.DataFrame, study: Collected, layout: Layout, store: Store
) -> None:
    """Draw the data of the first finished run among these cells, if there is one."""
    finished = [run for run in cells["runs"].explode() if run in study.manifest["runs"]]
    if not finished:
        return
    spec = load_spec(paths.spec(finished[0]))
    try:
        DATA_KINDS[layout["kind"]](panel, spec, store)
    except UserError as error:
        # The data may have been deleted since the run, and be out of reach now.
        if not store.lacking(spec):
            raise
        print(error, file=sys.stderr)
        _draw_message(panel, "No data")


def _draw_message(panel: Axes, message: str) -> None:
    panel.set_axis_off()
    panel.text(0.5, 0.5, message, ha="center", transform=panel.transAxes)


def _trends(cells: pd.DataFrame, study: Collected, layout: Layout) -> pd.DataFrame:
    """Return the cells that differ from another in `against` alone, with `x` and `series`."""
    against = layout["against"]
    (other,) = set(TRENDS) - {against}
    settings = study.metrics.drop_duplicates("run").set_index("run")
    found = settings.reindex([runs[0] if runs else "" for runs in cells["runs"]])
    symbol = {"beta": "β", "sample_rate": "s"}[other]
    titles = study.manifest["datasets"]
    series = [
        f"{titles.get(run)}, {model}" + ("" if pd.isna(x) else f", {symbol} = {x:g}")
        for run, model, x in zip(found.index, found["model"], found[other], strict=True)
    ]
    cells = cells.assign(x=found[against].to_numpy(), series=series).dropna(subset="x")
    return cells[cells.groupby(["series", layout["compare"]])["x"].transform("nunique") > 1]


def _subplots(layout: Layout, labels: Labels, count: int) -> tuple[Figure, list[Axes]]:
    """Return an empty figure with this many panels, sized for its kind and its legend."""
    compared, across = (len(labels.get(layout[key], ())) for key in ("compare", "across"))
    width, height, max_columns = {
        "clients": (4, 2.5, 3),
        "labels": (2.8, 2.8, 4),
        "samples": (7, 3.2, 2),
        "bars": (max(4, 1 + 0.14 * compared * (across + 1)), 3.2, 2),
        "heatmap": (1.6 + 0.6 * across, 1.4 + 0.28 * compared, 2 if count <= 4 else 4),
    }.get(layout["kind"], (3.2, 2.7, 4))
    rows = math.ceil(count / max_columns)
    columns = math.ceil(count / rows)
    width, height, share_scale = width * columns, height * rows, False
    if _KINDS[layout["kind"]].has_legend:
        width += 1.6
        height = max(height, 0.2 * (across if layout["kind"] == "bars" else compared))
        # Panels by method, attack or the like share a scale; those by data do not.
        share_scale = {*layout["panels"]} <= {"method", "attack", "aggregator", "beta", "ratio"}
    figure = Figure(figsize=(width, height + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=share_scale).flatten()
    for unused in grid[count:]:
        unused.remove()
    return figure, list(grid[:count])


def _legend(figure: Figure, layout: Layout, labels: Labels) -> None:
    kind = layout["kind"]
    names = labels.get(layout["across" if kind == "bars" else "compare"], [*PER_CLIENT.values()])
    keys = [
        Patch(color=style["color"]) if kind in ("bars", "clients") else Line2D([], [], **style)
        for style in result_plots.styles(names, kind).values()
    ]
    figure.legend(keys, names, loc="outside right center", frameon=False, handlelength=3)
