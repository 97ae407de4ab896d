"""A study's figures: curves by round, heat maps and bars, in panels."""

import itertools
import math
from pathlib import Path
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedcore.data.store import Store
from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.files import atomic
from fedcore.pipeline import paths
from fedcore.report.collected import Collected
from fedcore.report.data_figures import DATA_KINDS
from fedcore.report.table import MARKS
from fedcore.spec import load_spec

Layout = dict[str, Any]
_SPREAD = {
    "curves": "Lines are means over seeds and bands span them; a line ends where a seed diverged.",
    "bars": "Bars are means over seeds and whiskers span them.",
    "heatmap": "Cells are means over seeds.",
    "clients": "From the first seed's last round. Each kind of bar is scaled to absolute sum 100.",
    "labels": "From the first seed. A dot's area is the number of samples.",
    "samples": "Each class's first training image, for up to ten classes, as prepared.",
}
_SUBJECTS = {"clients": "by client", "labels": "label mix", "samples": "sample images"}
_KEYED = ("curves", "bars", "clients")  # these have a legend, and panels on one scale


def draw(study: Collected, name: str, outputs: list[Path], store: Store | None = None) -> str:
    """Write the figure to each output, and return its caption."""
    manifest = study.manifest
    layout, axes = manifest["figures"][name], manifest["axes"]
    shown = [layout["compare"], layout["across"], *layout["panels"]]
    fixed = {a: next(iter(labels)) for a, labels in axes.items() if a not in shown} | layout[
        "where"
    ]
    values = study.values(layout["metric"])
    for axis, label in fixed.items():
        values = values[values[axis] == label]
    # Labels with nothing to show, such as the attackers' share without attack, take no room.
    applicable = values[values["status"] != "not applicable"]
    present = applicable if len(applicable) else values
    orders = {axis: [x for x in axes[axis] if x in set(present[axis])] for axis in axes}
    places = list(itertools.product(*(orders[axis] for axis in layout["panels"])))

    sns.set_theme("paper", "whitegrid", rc={"text.parse_math": False, "pdf.fonttype": 42})
    figure, panels = _canvas(layout, orders, len(places))
    for panel, place in zip(panels, places, strict=True):
        here = values
        for axis, label in zip(layout["panels"], place, strict=True):
            here = here[here[axis] == label]
        if layout["kind"] == "curves":
            _curves(panel, here, study.history, layout, orders)
        elif layout["kind"] == "clients":
            _clients(panel, study.clients[study.clients["run"].isin(here["runs"].iloc[0][:1])])
        elif layout["kind"] in DATA_KINDS:
            done = (run for runs in here["runs"] for run in runs if run in manifest["runs"])
            if run := next(done, None):
                DATA_KINDS[layout["kind"]](panel, load_spec(paths.spec(run)), store or Store.open())
        elif layout["kind"] == "bars":
            _bars(panel, here, layout, orders)
        else:
            _heatmap(panel, here, layout, orders, (values["value"].min(), values["value"].max()))
        panel.set_title(", ".join(place))
    if layout["kind"] in _KEYED:
        _legend(figure, layout, orders)
    subject = _SUBJECTS.get(layout["kind"], METRICS[layout["metric"]].title)
    title = f"{manifest['title']}: {subject.lower()}"
    if layout["kind"] in DATA_KINDS:
        fixed = {
            a: label for a, label in fixed.items() if a not in ("method", "aggregator", "attack")
        }
    figure.suptitle(f"{title} ({', '.join([*fixed.values(), 'preset ' + manifest['preset']])})")
    for path in outputs:
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=130, bbox_inches="tight")
    return (
        f"{layout['caption'].strip()} {_SPREAD[layout['kind']]} {study.origin([*fixed.values()])}"
    )


def _canvas(layout: Layout, orders: dict[str, list[str]], count: int) -> tuple[Figure, list[Axes]]:
    compared, across = (len(orders.get(layout[key], ())) for key in ("compare", "across"))
    width, height, most = {
        "curves": (3.2, 2.7, 4),
        "clients": (4, 2.5, 3),
        "labels": (2.8, 2.8, 4),
        "samples": (7, 3.2, 2),
        "bars": (max(4, 1 + 0.14 * compared * (across + 1)), 3.2, 2),
        "heatmap": (1.6 + 0.6 * across, 1.4 + 0.28 * compared, 2 if count <= 4 else 4),
    }[layout["kind"]]
    rows = math.ceil(count / most)
    columns = math.ceil(count / rows)
    margin = 1.3 * (layout["kind"] in _KEYED)
    figure = Figure(figsize=(width * columns + margin, height * rows + 0.3), layout="constrained")
    one_scale = layout["kind"] in _KEYED and "dataset" not in layout["panels"]
    grid = figure.subplots(rows, columns, squeeze=False, sharey=one_scale).flatten()
    for unused in grid[count:]:
        unused.remove()
    return figure, list(grid[:count])


def _styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    colours = [*sns.color_palette("colorblind"), *sns.color_palette("dark")]
    return {
        label: {"color": colours[i % len(colours)], "linestyle": ("-", "--", "-.", ":")[i % 4]}
        for i, label in enumerate(labels)
    }


def _legend(figure: Figure, layout: Layout, orders: dict[str, list[str]]) -> None:
    curves = layout["kind"] == "curves"
    styles = _styles(orders.get(layout["compare" if curves else "across"], [*PER_CLIENT.values()]))
    keys = [Line2D([], [], **s) if curves else Patch(color=s["color"]) for s in styles.values()]
    figure.legend(keys, list(styles), loc="outside right center", frameon=False, handlelength=3)


def _curves(
    panel: Axes, cells: pd.DataFrame, history: pd.DataFrame, layout: Layout, orders: Layout
) -> None:
    metric = stored_as(layout["metric"])
    if metric in history:
        by_run = history.pivot(index="round", columns="run", values=metric)
    for label, style in _styles(orders[layout["compare"]]).items():
        own = cells.loc[cells[layout["compare"]] == label, "runs"] if metric in history else []
        done = [by_run[runs] for runs in own if runs and set(runs) <= set(by_run)]
        if done:
            seeds = pd.concat([runs.mean(axis=1, skipna=False) for runs in done], axis=1).dropna()
            panel.plot(seeds.index, seeds.mean(axis=1), marker="o" * (len(seeds) == 1), **style)
            band = (seeds.min(axis=1), seeds.max(axis=1))
            panel.fill_between(seeds.index, *band, color=style["color"], alpha=0.15, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set(xlabel="Round", ylabel=METRICS[layout["metric"]].title)


def _clients(panel: Axes, values: pd.DataFrame) -> None:
    for index, (name, style) in enumerate(_styles(list(PER_CLIENT)).items()):
        own = values[values["metric"] == name]
        heights = 100 * own["value"] / (own["value"].abs().sum() or 1)
        panel.bar(own["client"] + 0.27 * (index - 1), heights, 0.27, color=style["color"], lw=0)
    panel.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    panel.set(xlabel="Client", ylabel="Percent")
    panel.grid(visible=False, axis="x")


def _summary(cells: pd.DataFrame, layout: Layout, orders: Layout) -> tuple[pd.DataFrame, ...]:
    """Means by `compare` and `across`, and the mark for each place that has none."""
    keys = [layout["compare"], layout["across"]]
    diverged = cells["status"].eq("diverged").groupby([cells[key] for key in keys]).transform("any")
    cells = cells.assign(
        value=cells["value"].mask(diverged),
        mark=cells["status"].mask(diverged, "diverged").map(MARKS),
    )
    groups = cells.groupby(keys)
    return tuple(
        frame.unstack().reindex(index=orders[keys[0]], columns=orders[keys[1]])
        for frame in (
            *(groups["value"].agg(f) for f in ("mean", "min", "max")),
            groups["mark"].first(),
        )
    )


def _bars(panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout) -> None:
    means, lows, highs, marks = _summary(cells, layout, orders)
    width = 0.8 / len(means.columns)
    for index, (label, style) in enumerate(_styles(list(means.columns)).items()):
        places = [row - 0.4 + (index + 0.5) * width for row in range(len(means))]
        reach = [(means - lows)[label].clip(lower=0), (highs - means)[label].clip(lower=0)]
        whiskers = {"elinewidth": 0.7, "ecolor": "0.2"}
        panel.bar(places, means[label], width, yerr=reach, color=style["color"], error_kw=whiskers)
        for place, mean, mark in zip(places, means[label], marks[label], strict=True):
            if pd.isna(mean):
                panel.text(place, 0, f" {mark}", rotation=90, ha="center", va="bottom", size=6)
    panel.set_xticks(range(len(means)), list(means.index), rotation=35, ha="right")
    panel.set(ylabel=METRICS[layout["metric"]].title, xlim=(-0.6, len(means) - 0.4))
    panel.grid(visible=False, axis="x")


def _heatmap(
    panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout, limits: tuple[float, float]
) -> None:
    means, _, _, marks = _summary(cells, layout, orders)
    metric = METRICS[layout["metric"]]
    low, high = (0, 1) if pd.isna(limits[0]) else limits
    colours = "viridis" if metric.better == "higher" else "viridis_r"
    options = {"annot": True, "fmt": f"z.{metric.digits - 1}f", "cbar": False, "linewidths": 0.5}
    sns.heatmap(means.astype(float), ax=panel, vmin=low, vmax=high, cmap=colours, **options)
    for row, column in zip(*means.isna().to_numpy().nonzero(), strict=True):
        panel.text(column + 0.5, row + 0.5, marks.iloc[row, column], ha="center", va="center")
    panel.set_xticks(
        [x + 0.5 for x in range(means.shape[1])], means.columns, rotation=35, ha="right"
    )
    panel.set_yticks([y + 0.5 for y in range(len(means))], means.index, rotation=0)
    panel.set(xlabel="", ylabel="")
    panel.grid(visible=False)
