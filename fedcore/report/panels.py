"""Panels that show results."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report.look import COLOURS
from fedcore.report.table import MARKS

Layout = dict[str, Any]
_MARKERS = "os^DvP*"
_COORDINATES = {"beta": "Dirichlet concentration (α or β)", "sample_rate": "Sampling rate"}


def styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    return {
        label: {"color": COLOURS[i % len(COLOURS)], "linestyle": ("-", "--", "-.", ":")[i % 4]}
        for i, label in enumerate(labels)
    }


def curves(
    panel: Axes, cells: pd.DataFrame, history: pd.DataFrame, layout: Layout, orders: Layout
) -> None:
    metric = stored_as(layout["metric"])
    if metric in history:
        by_run = history.pivot(index="round", columns="run", values=metric)
    for label, style in styles(orders[layout["compare"]]).items():
        own = cells.loc[cells[layout["compare"]] == label, "runs"] if metric in history else []
        done = [by_run[runs] for runs in own if runs and set(runs) <= set(by_run)]
        if done:
            seeds = pd.concat([runs.mean(axis=1, skipna=False) for runs in done], axis=1).dropna()
            panel.plot(seeds.index, seeds.mean(axis=1), marker="o" * (len(seeds) == 1), **style)
            band = (seeds.min(axis=1), seeds.max(axis=1))
            panel.fill_between(seeds.index, *band, color=style["color"], alpha=0.15, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set(xlabel="Round", ylabel=METRICS[layout["metric"]].title)


def clients(panel: Axes, values: pd.DataFrame) -> None:
    for index, (name, style) in enumerate(styles(list(PER_CLIENT)).items()):
        own = values[values["metric"] == name]
        heights = 100 * own["value"] / (own["value"].abs().sum() or 1)
        panel.bar(own["client"] + 0.27 * (index - 1), heights, 0.27, color=style["color"], lw=0)
    panel.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    panel.set(xlabel="Client", ylabel="Percent")
    panel.grid(visible=False, axis="x")


def scatter(panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout) -> None:
    """Each cell's `x` is its value of the other metric."""
    other = METRICS[layout["against"]]
    for label, style in marked(orders[layout["compare"]], joined=False).items():
        own = _whole(cells[cells[layout["compare"]] == label])
        if own["x"].mean() > 0:
            panel.plot(own["x"].mean(), own["value"].mean(), alpha=0.85, **style)
    if other.prefixed and panel.lines:
        low, high = panel.dataLim.intervalx
        if high > 30 * low:
            panel.set_xscale("log")
        panel.xaxis.set_major_formatter(EngFormatter())
    if panel.get_xscale() == "linear":
        panel.xaxis.set_major_locator(MaxNLocator(4))
    panel.set(xlabel=other.title, ylabel=METRICS[layout["metric"]].title)


def trend(panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout) -> None:
    """Each cell's `x` is its setting."""
    for label, style in marked(orders[layout["compare"]]).items():
        own = cells[cells[layout["compare"]] == label]
        means = {x: _whole(seeds)["value"].mean() for x, seeds in own.groupby("x")}
        panel.plot(list(means), list(means.values()), **style)
    if ticks := sorted(set(cells["x"])):
        panel.set_xscale("log")
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set(xlabel=_COORDINATES[layout["against"]], ylabel=METRICS[layout["metric"]].title)


def marked(labels: list[str], joined: bool = True) -> dict[str, dict[str, Any]]:
    numbered, line = enumerate(styles(labels).items()), {} if joined else {"linestyle": ""}
    return {
        label: style | line | {"marker": _MARKERS[k % len(_MARKERS)]}
        for k, (label, style) in numbered
    }


def _whole(seeds: pd.DataFrame) -> pd.DataFrame:
    """None if any diverged, as a mean of the survivors would flatter the method."""
    return seeds[:0] if seeds["status"].eq("diverged").any() else seeds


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


def bars(panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout) -> None:
    means, lows, highs, marks = _summary(cells, layout, orders)
    width = 0.8 / len(means.columns)
    for index, (label, style) in enumerate(styles(list(means.columns)).items()):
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


def heatmap(
    panel: Axes, cells: pd.DataFrame, layout: Layout, orders: Layout, limits: tuple[float, float]
) -> None:
    import seaborn as sns

    means, _, _, marks = _summary(cells, layout, orders)
    metric = METRICS[layout["metric"]]
    low, high = (0, 1) if pd.isna(limits[0]) else limits
    colours = "viridis" if metric.better == "higher" else "viridis_r"
    options = {
        "annot": True,
        "fmt": ".2g" if metric.prefixed else f"z.{max(0, metric.digits - 1)}f",
        "cbar": False,
        "linewidths": 0.5,
    }
    sns.heatmap(means.astype(float), ax=panel, vmin=low, vmax=high, cmap=colours, **options)
    for row, column in zip(*means.isna().to_numpy().nonzero(), strict=True):
        mark = marks.iloc[row, column]
        panel.text(column + 0.5, row + 0.5, mark, ha="center", va="center", size="x-small")
    panel.set_xticks(
        [x + 0.5 for x in range(means.shape[1])], means.columns, rotation=35, ha="right"
    )
    panel.set_yticks([y + 0.5 for y in range(len(means))], means.index, rotation=0)
    panel.set(xlabel="", ylabel="")
    panel.grid(visible=False)
