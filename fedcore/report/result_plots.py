"""Draws one panel of a figure of results.

`cells` holds the panel's rows of `Collected.values`, and `layout` the figure's keys in its study.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report.table import MARKS
from fedcore.report.theme import COLOURS

Layout = dict[str, Any]
Labels = dict[str, list[str]]  # for each axis, the labels that the figure shows
_LINES = ("-", "--", "-.", ":")
_MARKERS = "os^DvP*"
_X_TITLES = {"beta": "Dirichlet concentration (α or β)", "sample_rate": "Sampling rate"}


def styles(names: Iterable[str], kind: str) -> dict[str, dict[str, Any]]:
    """Return the colour, line and marker of each name in this kind of figure."""
    return {
        name: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": "" if kind == "scatter" else _LINES[index % len(_LINES)],
            "marker": _MARKERS[index % len(_MARKERS)] if kind in ("scatter", "trend") else "",
        }
        for index, name in enumerate(names)
    }


def curves(
    panel: Axes, cells: pd.DataFrame, history: pd.DataFrame, layout: Layout, labels: Labels
) -> None:
    """Draw the mean over seeds by round, in a band from the lowest seed to the highest."""
    metric = stored_as(layout["metric"])
    history = history.reindex(columns=["round", "run", metric])
    by_run = history.pivot(index="round", columns="run", values=metric)
    for label, style in styles(labels[layout["compare"]], "curves").items():
        own = cells.loc[cells[layout["compare"]] == label, "runs"]
        done = [by_run[runs] for runs in own if runs and set(runs) <= set(by_run)]
        if done:
            seeds = pd.concat([runs.mean(axis=1, skipna=False) for runs in done], axis=1).dropna()
            if len(seeds) == 1:
                style["marker"] = "o"
            panel.plot(seeds.index, seeds.mean(axis=1), **style)
            band = (seeds.min(axis=1), seeds.max(axis=1))
            panel.fill_between(seeds.index, *band, color=style["color"], alpha=0.15, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.set(xlabel="Round", ylabel=METRICS[layout["metric"]].title)


def clients(panel: Axes, values: pd.DataFrame) -> None:
    """Draw a bar for each client and measure of its contribution."""
    for index, (name, style) in enumerate(styles(PER_CLIENT, "clients").items()):
        own = values[values["metric"] == name]
        heights = 100 * own["value"] / (own["value"].abs().sum() or 1)
        panel.bar(own["client"] + 0.27 * (index - 1), heights, 0.27, color=style["color"], lw=0)
    panel.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    panel.set(xlabel="Client", ylabel="Percent")
    panel.grid(visible=False, axis="x")


def scatter(panel: Axes, cells: pd.DataFrame, layout: Layout, labels: Labels) -> None:
    """Draw the metric against another, whose values are in the column `x`."""
    other = METRICS[layout["against"]]
    for label, style in styles(labels[layout["compare"]], "scatter").items():
        own = _unless_diverged(cells[cells[layout["compare"]] == label])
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


def trend(panel: Axes, cells: pd.DataFrame, layout: Layout, labels: Labels) -> None:
    """Draw the metric against a setting, whose values are in the column `x`."""
    for label, style in styles(labels[layout["compare"]], "trend").items():
        own = cells[cells[layout["compare"]] == label]
        means = {x: _unless_diverged(seeds)["value"].mean() for x, seeds in own.groupby("x")}
        panel.plot(list(means), list(means.values()), **style)
    if ticks := sorted(set(cells["x"])):
        panel.set_xscale("log")
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.xaxis.set_minor_formatter(NullFormatter())
    panel.set(xlabel=_X_TITLES[layout["against"]], ylabel=METRICS[layout["metric"]].title)


def _unless_diverged(seeds: pd.DataFrame) -> pd.DataFrame:
    """Return no rows if a seed diverged, as a mean of the others would flatter the method."""
    return seeds[:0] if seeds["status"].eq("diverged").any() else seeds


def _summary(cells: pd.DataFrame, layout: Layout, labels: Labels) -> tuple[pd.DataFrame, ...]:
    """Return grids of `compare` by `across`: means, lows, highs, and marks for empty places."""
    keys = [layout["compare"], layout["across"]]
    diverged = cells["status"].eq("diverged").groupby([cells[key] for key in keys]).transform("any")
    cells = cells.assign(
        value=cells["value"].mask(diverged),
        mark=cells["status"].mask(diverged, "diverged").map(MARKS),
    )
    groups = cells.groupby(keys)
    series = [*map(groups["value"].agg, ("mean", "min", "max")), groups["mark"].first()]
    return tuple(
        s.unstack().reindex(index=labels[keys[0]], columns=labels[keys[1]]) for s in series
    )


def bars(panel: Axes, cells: pd.DataFrame, layout: Layout, labels: Labels) -> None:
    """Draw a group of bars for each label of `compare`, with whiskers that span the seeds."""
    means, lows, highs, marks = _summary(cells, layout, labels)
    width = 0.8 / len(means.columns)
    for index, (label, style) in enumerate(styles(means.columns, "bars").items()):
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
    panel: Axes, cells: pd.DataFrame, layout: Layout, labels: Labels, limits: tuple[float, float]
) -> None:
    """Draw the means as a grid of colours. All panels of a figure share the colours' `limits`."""
    import seaborn as sns

    means, _, _, marks = _summary(cells, layout, labels)
    metric = METRICS[layout["metric"]]
    low, high = (0, 1) if pd.isna(limits[0]) else limits
    colours = "viridis" if metric.better == "higher" else "viridis_r"
    form = ".2g" if metric.prefixed else f"z.{max(0, metric.digits - 1)}f"
    options = {"annot": True, "fmt": form, "cbar": False, "linewidths": 0.5}
    sns.heatmap(means.astype(float), ax=panel, vmin=low, vmax=high, cmap=colours, **options)
    for row, column in zip(*means.isna().to_numpy().nonzero(), strict=True):
        mark = marks.iloc[row, column]
        panel.text(column + 0.5, row + 0.5, mark, ha="center", va="center", size="x-small")
    panel.set_xticks(np.arange(means.shape[1]) + 0.5, means.columns, rotation=35, ha="right")
    panel.set_yticks(np.arange(means.shape[0]) + 0.5, means.index, rotation=0)
    panel.set(xlabel="", ylabel="")
    panel.grid(visible=False)
