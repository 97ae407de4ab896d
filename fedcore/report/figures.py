"""Draws a study's figures: their panels, legends and captions."""

import itertools
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedcore.data.store import Store
from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report import escaping, result_plots
from fedcore.report.by_client import client_labels, values_by_client
from fedcore.report.captions import own_text
from fedcore.report.collected import NOT_APPLICABLE, STALE, Collected
from fedcore.report.data_plots import DATA_KINDS
from fedcore.report.figure_size import panel_size, share_labels, subplots
from fedcore.report.latex import figure_float
from fedcore.report.result_plots import Layout, Plot
from fedcore.report.styles import as_bar, styles_of
from fedcore.report.table_builder import display_names
from fedcore.report.theme import POINTS_PER_INCH, add_legend, label, save, themed
from fedcore.runs.resolve import load_spec
from fedcore.studies import paths
from fedcore.util.errors import UserError
from fedcore.util.files import write_text

# What the caption of each kind of figure says.
_NOTES = {
    "curves": "Lines are means over seeds, and bands reach from the lowest seed to the highest. "
    "A line ends where a seed diverged or stopped.",
    "bars": "Bars are means over seeds, and whiskers reach from the lowest to the highest.",
    "heatmap": "Cells are means over seeds, and lighter is better.",
    "scatter": "Points are means over seeds; one at no cost is left out.",
    "trend": "Points are means over seeds.",
    "clients": "From the first seed's last round. Bars go by the left axis, and dots by the right.",
    "labels": "From the first seed. A dot's area is the number of samples.",
    "samples": "Each class's first training image, for up to ten classes, as prepared.",
    "sizes": "From the first seed. Lines mark the quartiles.",
    "classes": "From the first seed's training samples, for evenly spaced labels.",
    "distances": "Jensen-Shannon distances from the first seed, among at most 1,000 clients.",
}
_NOTES_FOR_ONE_SEED = _NOTES | {
    "curves": "A line ends where its run diverged or stopped.",
    "bars": "",
    "heatmap": "Lighter is better.",
    "scatter": "A point at no cost is left out.",
    "trend": "",
}
# Panels along these axes share a scale, and those by dataset or the like do not.
_ONE_SCALE = {"method", "attack", "aggregator", "beta", "ratio"}


class Drawn(NamedTuple):
    figure: Figure
    caption: str  # for a paper
    details: str  # the setting, the preset and the seeds


@themed()
def draw(study: Collected, name: str, outputs: list[Path], store: Store | None = None) -> str:
    """Write the figure to each output, or its float to a `.tex` file. Return the whole caption."""
    figure, caption, details = drawn(study, name, store)
    origin = f"Preset {study.manifest['origin']}."
    save(figure, [path for path in outputs if path.suffix != ".tex"], origin)
    for path in outputs:
        if path.suffix == ".tex":
            points = figure.get_figwidth() * POINTS_PER_INCH
            write_text(path, figure_float(path.stem, f"{caption} {origin}", points))
    return escaping.without_marks(f"{caption} {details}")


def drawn(study: Collected, name: str, store: Store | None = None) -> Drawn:
    layout, axes = study.manifest["figures"][name], study.manifest["axes"]
    kind, panel_axes = layout["kind"], layout["panels"]
    placed = [layout["compare"], layout["across"], *panel_axes]
    fixed = {axis: next(iter(labels)) for axis, labels in axes.items() if axis not in placed}
    fixed |= layout["where"]
    if "client" in placed and "client" not in axes:
        axes = axes | {"client": client_labels(study)}
        cells = _select(values_by_client(study, layout["metric"]), fixed)
    else:
        cells = _select(study.values(layout["metric"]), fixed)
    notes = _footnotes(study, layout, cells, list(axes))
    if kind == "scatter":
        others = _select(study.values(layout["against"]), fixed)
        cells = cells.assign(x=others["value"])
        notes += _why_not_shown(layout["against"], others, list(axes))
    elif kind == "trend":
        cells, panel_axes = _trends(cells, study, layout), [*panel_axes, "series"]
        axes = axes | {"series": {each: each for each in cells["series"]}}

    plot = _plot(study, layout, axes, cells)
    places, keys = (
        list(itertools.product(*(plot.labels[axis] for axis in panel_axes))),
        _keys(study, plot),
    )
    compared, across = (
        list(map(plot.shown, plot.labels.get(layout[k], ()))) for k in ("compare", "across")
    )
    shares_scale = bool(plot.styles) and {*layout["panels"]} <= _ONE_SCALE and kind != "trend"
    size, width = panel_size(kind, compared, across), layout.get("width", "auto")
    figure, panels, columns = subplots(max(1, len(places)), size, list(keys), width, shares_scale)
    if cells.empty:  # the runs that `where` names were not asked for
        _draw_message(panels[0], "Nothing to show yet")
    for panel, place in zip(panels, [] if cells.empty else places, strict=False):
        own = _select(cells, dict(zip(panel_axes, place, strict=True)))
        if set(own["status"]) - {NOT_APPLICABLE} == {"no data"}:
            _draw_message(panel, "No data")
        elif kind in DATA_KINDS:
            _draw_data(panel, own, study, layout, store or Store.open())
        else:
            _draw_results(panel, own, study, plot)
        title = ", ".join(filter(None, map(plot.shown, place)))
        panel.set_title(label(title, (figure.get_figwidth() - size.left) / columns - 0.15))
    share_labels(panels, columns, with_ticks=kind == "heatmap")
    if keys:
        add_legend(figure, keys)

    if kind in DATA_KINDS:
        fixed = {a: x for a, x in fixed.items() if a not in ("method", "aggregator", "attack")}
    reading = (_NOTES if len(study.manifest["seeds"]) > 1 else _NOTES_FOR_ONE_SEED)[kind]
    caption = " ".join(filter(None, [own_text(study, layout["caption"]), reading, *notes]))
    setting = list(map(plot.shown, fixed.values()))
    if varied := [plot.shown(x) for axis, x in fixed.items() if len(axes[axis]) > 1]:
        caption += f" Shown for {', '.join(varied)}."
    return Drawn(figure, caption, study.caption_ending(setting))


def _plot(
    study: Collected, layout: Layout, axes: dict[str, dict[str, str]], cells: pd.DataFrame
) -> Plot:
    # Labels with nothing to show, such as the attackers' share without attack, take no room.
    present = cells[cells["status"] != NOT_APPLICABLE]
    if present.empty or layout["kind"] in DATA_KINDS:
        present = cells
    labels = {axis: [x for x in axes[axis] if x in set(present[axis])] for axis in axes}
    axis, styles = layout["across" if layout["kind"] == "bars" else "compare"], {}
    if axis and layout["kind"] != "heatmap":
        every = styles_of(axis, axes[axis], study.manifest["table"].get("highlight", ()))
        styles = {name: every[name] for name in labels[axis]}
    names, limits = display_names(study), (cells["value"].min(), cells["value"].max())
    return Plot(layout, labels, styles, lambda name: names.get(name, name), limits)


def _keys(study: Collected, plot: Plot) -> dict[str, Artist]:
    """Return the legend's entries by their text."""
    kind, keys = plot.layout["kind"], dict[str, Artist]()
    if kind == "clients":
        keys |= {PER_CLIENT[k]: Patch(**style) for k, style in result_plots.CLIENT_BARS.items()}  # type: ignore[arg-type]
        keys[PER_CLIENT["weight"]] = Line2D([], [], **result_plots.CLIENT_WEIGHT)
    for place, (name, style) in enumerate(plot.styles.items()):
        if kind == "bars":
            keys[plot.shown(name)] = Patch(**as_bar(style, place))
        else:
            own = result_plots.as_point(style) if kind == "scatter" else style
            keys[plot.shown(name)] = Line2D([], [], **own)
    if kind == "curves" and keys and len(study.manifest["seeds"]) > 1:
        keys["Range of seeds"] = Patch(color="black", **result_plots.BAND)  # type: ignore[arg-type]
    return keys


def _select(cells: pd.DataFrame, labels: dict[str, str]) -> pd.DataFrame:
    """Return the cells that have this label on each of these axes."""
    for axis, wanted in labels.items():
        cells = cells[cells[axis] == wanted]
    return cells


def _footnotes(study: Collected, layout: Layout, cells: pd.DataFrame, axes: list[str]) -> list[str]:
    """Return the sentences on what the figure cannot show, and on stale results."""
    if layout["kind"] in DATA_KINDS:
        return []
    metric, manifest = layout["metric"], study.manifest
    notes = _why_not_shown(metric, cells, axes)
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


def _draw_results(panel: Axes, cells: pd.DataFrame, study: Collected, plot: Plot) -> None:
    kind = plot.layout["kind"]
    if set(cells["status"]) <= {NOT_APPLICABLE}:
        _draw_message(panel, "Not applicable")
    elif kind == "curves":
        result_plots.curves(panel, cells, study.history, plot)
    elif kind == "clients":
        first_run = cells["runs"].iloc[0][:1]
        result_plots.clients(panel, study.clients[study.clients["run"].isin(first_run)])
    else:
        getattr(result_plots, kind)(panel, cells, plot)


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
    """Return the cells that have the trend's setting, with its value `x` and their `series`.

    Along an axis of the user's own, tasks may differ in more than β or the sampling rate, so only
    those that agree in the dataset, the model and the other of the two make one series.
    """
    runs, against = [own[0] if own else "" for own in cells["runs"]], layout["against"]
    series = [""] * len(runs)
    if layout["across"] != against and against in ("beta", "sample_rate"):
        other, symbol = ("sample_rate", "s") if against == "beta" else ("beta", "β")
        found = study.metrics.drop_duplicates("run").set_index("run").reindex(runs)
        titles = study.manifest["datasets"]
        series = [
            f"{titles.get(run)}, {model}" + ("" if pd.isna(x) else f", {symbol} = {x:g}")
            for run, model, x in zip(runs, found["model"], found[other], strict=True)
        ]
    finished = set(study.metrics["run"])
    x = [layout["x"].get(run) if run in finished else None for run in runs]
    cells = cells.assign(x=x, series=series).dropna(subset="x")
    return cells[cells.groupby(["series", layout["compare"]])["x"].transform("nunique") > 1]
