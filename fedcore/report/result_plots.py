"""Draws one panel of a figure of results. `cells` holds the panel's rows of `Collected.values`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report.figure_size import LONGEST_LABEL
from fedcore.report.styles import Style, as_bar
from fedcore.report.table import MARKS
from fedcore.report.theme import COLOURS, label

Layout = dict[str, Any]  # a figure's keys in its study
BAND = {"alpha": 0.15, "linewidth": 0}
CLIENT_BARS = {
    "leave-one-out": {"facecolor": COLOURS[0]},
    "shapley": {"facecolor": COLOURS[1], "hatch": "////", "edgecolor": "white", "linewidth": 0},
}
CLIENT_WEIGHT: Style = {"color": "black", "marker": "D", "markersize": 2.5, "linestyle": ""}
_SETTINGS = {
    "beta": "Dirichlet β",
    "ratio": "Share of attackers Υ",
    "clients": "Clients",
    "sample_rate": "Sampling rate",
    "train.lr": "Learning rate",
    "privacy.epsilon": "ε",
}
_MOST_NAMED = 20  # clients


class Plot(NamedTuple):
    """What all panels of a figure share."""

    layout: Layout
    labels: dict[str, list[str]]  # for each axis, those that the figure shows
    styles: dict[str, Style]  # by label, of the axis that the legend shows
    shown: Callable[[str], str]  # gives a label's display name
    limits: tuple[float, float]  # of all panels' values


def axis_title(metric: str) -> str:
    described = METRICS[metric]
    return label(
        f"{described.title} ({described.unit})" if described.unit else described.title, 1.4
    )


def curves(panel: Axes, cells: pd.DataFrame, history: pd.DataFrame, plot: Plot) -> None:
    """Draw the mean over seeds by round, in a band from the lowest seed to the highest."""
    metric = stored_as(plot.layout["metric"])
    history = history[history["run"].isin(cells["runs"].explode())]
    by_run = history.reindex(columns=["round", "run", metric]).pivot(
        index="round", columns="run", values=metric
    )
    for place, (name, style) in enumerate(plot.styles.items()):
        own = cells.loc[cells[plot.layout["compare"]] == name, "runs"]
        done = [by_run[runs] for runs in own if runs and set(runs) <= set(by_run)]
        if done:
            seeds = pd.concat([runs.mean(axis=1, skipna=False) for runs in done], axis=1).dropna()
            step = max(1, len(seeds) // 3)  # the markers are staggered, so that they hide no others
            panel.plot(seeds.index, seeds.mean(axis=1), markevery=(place % step, step), **style)
            band = (seeds.min(axis=1), seeds.max(axis=1))
            panel.fill_between(seeds.index, *band, color=style["color"], **BAND)  # type: ignore[arg-type]
    panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    _set_metric(panel, plot, "Round")


def clients(panel: Axes, values: pd.DataFrame) -> None:
    """Draw what each client adds in points of accuracy, and its weight on an axis at the right."""
    for index, (name, style) in enumerate(CLIENT_BARS.items()):
        own = values[values["metric"] == name]
        panel.bar(own["client"] + 0.4 * (index - 0.5), own["value"], 0.4, **style)  # type: ignore[arg-type]
    weights, right = values[values["metric"] == "weight"], panel.twinx()
    right.plot(weights["client"], 100 * weights["value"], **CLIENT_WEIGHT)
    right.set_ylim(bottom=0, top=110 * max([0.01, *weights["value"]]))
    right.set_ylabel(f"{PER_CLIENT['weight']} (%)")
    right.grid(visible=False)
    own = values[values["metric"].isin(list(PER_CLIENT))].drop_duplicates("client")
    name_clients(panel, dict(zip(own["client"], own["name"], strict=True)))
    panel.set(xlabel="Client", ylabel="Points of accuracy")
    panel.grid(visible=False, axis="x")


def name_clients(panel: Axes, names: dict[int, str]) -> None:
    """Put the clients' names under the panel, unless they are mere numbers or too many."""
    if len(names) > _MOST_NAMED or all(str(number) == name for number, name in names.items()):
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    else:
        panel.set_xticks(list(names), [label(name, 0.9) for name in names.values()], rotation=90)


def scatter(panel: Axes, cells: pd.DataFrame, plot: Plot) -> None:
    """Draw the metric against another, whose values are in the column `x`."""
    other = METRICS[plot.layout["against"]]
    for name, style in plot.styles.items():
        own = _unless_diverged(cells[cells[plot.layout["compare"]] == name])
        if own["x"].mean() > 0:
            panel.plot(own["x"].mean(), own["value"].mean(), **as_point(style))
    if other.prefixed and panel.lines:
        low, high = panel.dataLim.intervalx
        if high > 30 * low:
            panel.set_xscale("log")
            panel.xaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
            panel.xaxis.set_minor_formatter(NullFormatter())
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    if panel.get_xscale() == "linear":
        panel.xaxis.set_major_locator(MaxNLocator(3))
    _set_metric(panel, plot, axis_title(plot.layout["against"]))


def as_point(style: Style) -> Style:
    return style | {"linestyle": "", "markersize": style["markersize"] + 1}


def trend(panel: Axes, cells: pd.DataFrame, plot: Plot) -> None:
    """Draw the metric against a setting, whose values are in the column `x`."""
    for name, style in plot.styles.items():
        own = cells[cells[plot.layout["compare"]] == name]
        means = {x: _unless_diverged(seeds)["value"].mean() for x, seeds in own.groupby("x")}
        panel.plot(list(means), list(means.values()), **style)
    if ticks := sorted(set(cells["x"])):
        if ticks[0] > 0 and ticks[-1] >= 4 * ticks[0]:
            panel.set_xscale("log")
        ticks = ticks[:: 1 + (len(ticks) - 1) // 6]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.xaxis.set_minor_formatter(NullFormatter())
    against: str = plot.layout["against"]
    _set_metric(panel, plot, label(_SETTINGS.get(against, against)))


def _set_metric(panel: Axes, plot: Plot, xlabel: str) -> None:
    panel.set(xlabel=xlabel, ylabel=axis_title(plot.layout["metric"]))
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if METRICS[plot.layout["metric"]].prefixed:
        panel.yaxis.set_major_formatter(EngFormatter(sep=""))


def _unless_diverged(seeds: pd.DataFrame) -> pd.DataFrame:
    """Return no rows if a seed diverged, as a mean of the others would flatter the method."""
    return seeds[:0] if seeds["status"].eq("diverged").any() else seeds


def _summary(cells: pd.DataFrame, plot: Plot) -> tuple[pd.DataFrame, ...]:
    """Return grids of `compare` by `across`: means, lows, highs, and marks for empty places."""
    keys = [plot.layout["compare"], plot.layout["across"]]
    diverged = cells["status"].eq("diverged").groupby([cells[key] for key in keys]).transform("any")
    cells = cells.assign(
        value=cells["value"].mask(diverged),
        mark=cells["status"].mask(diverged, "diverged").map(MARKS),
    )
    groups = cells.groupby(keys)
    series = [*map(groups["value"].agg, ("mean", "min", "max")), groups["mark"].first()]
    index, columns = (plot.labels[key] for key in keys)
    return tuple(each.unstack().reindex(index=index, columns=columns) for each in series)


def _ticks(names: Any, plot: Plot) -> list[str]:
    return [label(plot.shown(name), LONGEST_LABEL) for name in names]


def bars(panel: Axes, cells: pd.DataFrame, plot: Plot) -> None:
    """Draw a group of bars for each label of `compare`, with whiskers that span the seeds."""
    means, lows, highs, marks = _summary(cells, plot)
    width = 0.8 / len(means.columns)
    for index, (name, style) in enumerate(plot.styles.items()):
        places = [row - 0.4 + (index + 0.5) * width for row in range(len(means))]
        reach = [(means - lows)[name].clip(lower=0), (highs - means)[name].clip(lower=0)]
        whiskers = {"yerr": reach, "error_kw": {"elinewidth": 0.7, "ecolor": "0.2"}}
        panel.bar(places, means[name], width, **whiskers, **as_bar(style, index))  # type: ignore[arg-type]
        for place, mean, mark in zip(places, means[name], marks[name], strict=True):
            if pd.isna(mean):
                panel.text(place, 0, f" {mark}", rotation=90, ha="center", va="bottom")
    names = _ticks(means.index, plot)
    panel.set_xticks(range(len(means)), names, rotation=35, ha="right", rotation_mode="anchor")
    panel.set_xlim(-0.6, len(means) - 0.4)
    panel.grid(visible=False, axis="x")
    _set_metric(panel, plot, "")


def heatmap(panel: Axes, cells: pd.DataFrame, plot: Plot) -> None:
    """Draw the means as a grid of numbers on colours, which all panels of a figure share."""
    means, _, _, marks = _summary(cells, plot)
    metric, values = METRICS[plot.layout["metric"]], means.to_numpy(float)
    low, high = (0, 1) if pd.isna(plot.limits[0]) else plot.limits
    goodness = (values - low) / ((high - low) or 1)
    goodness = 1 - goodness if metric.better == "lower" else goodness
    edges = {"edgecolors": "white", "linewidth": 0.5}
    panel.pcolormesh(goodness, cmap=colormaps["viridis"], vmin=0, vmax=1, **edges)  # type: ignore[arg-type]
    for (row, column), value in np.ndenumerate(values):
        text = marks.iloc[row, column] if np.isnan(value) else _short(value, metric.digits)
        colour = "white" if goodness[row, column] < 0.55 else "black"
        panel.text(column + 0.5, row + 0.55, text, ha="center", va="center", color=colour)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(np.arange(means.shape[1]) + 0.5, _ticks(means.columns, plot), **slant)  # type: ignore[arg-type]
    panel.set_yticks(np.arange(means.shape[0]) + 0.5, _ticks(means.index, plot))
    panel.set_ylim(means.shape[0], 0)
    panel.grid(visible=False)
    panel.spines[:].set_visible(False)


def _short(value: float, digits: int) -> str:
    """Return a number in about four characters."""
    if abs(value) >= 1000:
        return EngFormatter(places=0, sep="")(value)
    return f"{value:z.{0 if abs(value) >= 99.95 else max(0, digits - 1)}f}"
