"""A study's figures: their panels, legends and captions."""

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

from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.evaluation.metrics import METRICS, PER_CLIENT
from fedcore.report import panels
from fedcore.report.collected import Collected
from fedcore.report.data_figures import DATA_KINDS
from fedcore.report.look import save, themed
from fedcore.report.panels import Layout
from fedcore.runs.resolve import load_spec
from fedcore.studies import paths
from fedcore.studies.layout import TRENDS
from fedcore.util.errors import UserError


class _Kind(NamedTuple):
    note: str
    subject: str | None = None  # the metric's title unless given
    keyed: bool = False  # whether it has a legend


_KINDS = {
    "curves": _Kind(
        "Lines are means over seeds and bands span them; a line ends where a seed diverged or "
        "stopped.",
        keyed=True,
    ),
    "bars": _Kind("Bars are means over seeds and whiskers span them.", keyed=True),
    "heatmap": _Kind("Cells are means over seeds."),
    "scatter": _Kind("Points are means over seeds; one at no cost is left out.", keyed=True),
    "trend": _Kind("Points are means over seeds.", keyed=True),
    "clients": _Kind(
        "From the first seed's last round. Each kind of bar is scaled to absolute sum 100.",
        "by client",
        keyed=True,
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
    fixed = {a: next(iter(labels)) for a, labels in axes.items() if a not in shown}
    fixed |= layout["where"]
    values = study.values(layout["metric"])
    if layout["kind"] == "scatter":
        values["x"] = study.values(layout["against"])["value"]
    for axis, label in fixed.items():
        values = values[values[axis] == label]
    splitting = layout["panels"]
    if layout["kind"] == "trend":
        values, splitting = _trends(values, study, layout), [*splitting, "series"]
        axes = axes | {"series": list(dict.fromkeys(values["series"]))}
    # Labels with nothing to show, such as the attackers' share without attack, take no room.
    applicable = values[values["status"] != "not applicable"]
    present = applicable if len(applicable) and layout["kind"] not in DATA_KINDS else values
    orders = {axis: [x for x in axes[axis] if x in set(present[axis])] for axis in axes}
    places = list(itertools.product(*(orders[axis] for axis in splitting)))

    figure, canvases = _canvas(layout, orders, max(1, len(places)))
    places = places if len(values) else []  # the runs that `where` names were not asked for
    if not places:
        canvases[0].set(title="Nothing to show yet", xticks=[], yticks=[])
    for panel, place in zip(canvases, places, strict=False):
        here = values
        for axis, label in zip(splitting, place, strict=True):
            here = here[here[axis] == label]
        if set(here["status"]) - {"not applicable"} == {"no data"}:
            _without_data(panel)
        elif layout["kind"] == "curves":
            panels.curves(panel, here, study.history, layout, orders)
        elif layout["kind"] == "clients":
            panels.clients(
                panel, study.clients[study.clients["run"].isin(here["runs"].iloc[0][:1])]
            )
        elif layout["kind"] in DATA_KINDS:
            done = (run for runs in here["runs"] for run in runs if run in manifest["runs"])
            if run := next(done, None):
                _draw_data(layout["kind"], panel, load_spec(paths.spec(run)), store or Store.open())
        elif layout["kind"] == "heatmap":
            panels.heatmap(
                panel, here, layout, orders, (values["value"].min(), values["value"].max())
            )
        else:
            getattr(panels, layout["kind"])(panel, here, layout, orders)
        panel.set_title(", ".join(place))
    if kind.keyed and places:
        _legend(figure, layout, orders)
    title = f"{manifest['title']}: {kind.subject or METRICS[layout['metric']].title.lower()}"
    if layout["kind"] in DATA_KINDS:
        fixed = {a: x for a, x in fixed.items() if a not in ("method", "aggregator", "attack")}
    setting = ", ".join([*fixed.values(), f"preset {manifest['origin']}"])
    figure.suptitle(f"{title} ({setting})", wrap=True)
    save(figure, outputs)
    return f"{layout['caption'].strip()} {kind.note} {study.origin([*fixed.values()])}"


def _draw_data(kind: str, panel: Axes, spec: Spec, store: Store) -> None:
    """A finished run's data may have been deleted since, and be out of reach now."""
    try:
        DATA_KINDS[kind](panel, spec, store)
    except UserError as error:
        if not store.lacking(spec):
            raise
        print(error, file=sys.stderr)
        _without_data(panel)


def _without_data(panel: Axes) -> None:
    panel.set_axis_off()
    panel.text(0.5, 0.5, "No data", ha="center", transform=panel.transAxes)


def _trends(values: pd.DataFrame, study: Collected, layout: Layout) -> pd.DataFrame:
    """The cells that differ from another in `against` alone, with their `x` and their `series`."""
    against = layout["against"]
    (other,) = set(TRENDS) - {against}
    settings = study.metrics.drop_duplicates("run").set_index("run")
    found = settings.reindex([runs[0] if runs else "" for runs in values["runs"]])
    symbol = {"beta": "β", "sample_rate": "s"}[other]
    titles = study.manifest["datasets"]
    series = [
        f"{titles.get(run)}, {model}" + ("" if pd.isna(x) else f", {symbol} = {x:g}")
        for run, model, x in zip(found.index, found["model"], found[other], strict=True)
    ]
    values = values.assign(x=found[against].to_numpy(), series=series).dropna(subset="x")
    return values[values.groupby(["series", layout["compare"]])["x"].transform("nunique") > 1]


def _canvas(layout: Layout, orders: dict[str, list[str]], count: int) -> tuple[Figure, list[Axes]]:
    compared, across = (len(orders.get(layout[key], ())) for key in ("compare", "across"))
    width, height, most = {
        "clients": (4, 2.5, 3),
        "labels": (2.8, 2.8, 4),
        "samples": (7, 3.2, 2),
        "bars": (max(4, 1 + 0.14 * compared * (across + 1)), 3.2, 2),
        "heatmap": (1.6 + 0.6 * across, 1.4 + 0.28 * compared, 2 if count <= 4 else 4),
    }.get(layout["kind"], (3.2, 2.7, 4))
    rows, keyed = math.ceil(count / most), _KINDS[layout["kind"]].keyed
    columns, keys = math.ceil(count / rows), (across if layout["kind"] == "bars" else compared)
    size = (width * columns + 1.6 * keyed, max(height * rows, 0.2 * keys * keyed) + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    # Panels by method, attack or the like share a scale; those by data do not.
    one_scale = keyed and {*layout["panels"]} <= {"method", "attack", "aggregator", "beta", "ratio"}
    grid = figure.subplots(rows, columns, squeeze=False, sharey=one_scale).flatten()
    for unused in grid[count:]:
        unused.remove()
    return figure, list(grid[:count])


def _legend(figure: Figure, layout: Layout, orders: dict[str, list[str]]) -> None:
    kind = layout["kind"]
    labels = orders.get(layout["across" if kind == "bars" else "compare"], [*PER_CLIENT.values()])
    marked = kind in ("scatter", "trend")
    styles = panels.marked(labels, joined=kind == "trend") if marked else panels.styles(labels)
    keys = [
        Patch(color=style["color"]) if kind in ("bars", "clients") else Line2D([], [], **style)
        for style in styles.values()
    ]
    figure.legend(keys, labels, loc="outside right center", frameon=False, handlelength=3)
