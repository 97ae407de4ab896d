"""Ours against the published values."""

import math
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedcore.report.ledger_table import dataset_title, distinct, metric_title, origin
from fedcore.report.theme import COLOURS, save, themed
from fedcore.reproduction.cells import PAPERS
from fedcore.reproduction.ledger import (
    DIFFERS,
    EXPLAINED,
    NOT_COMPARABLE,
    REPRODUCED,
    Entry,
    Ledger,
)

_COLOURS = {
    REPRODUCED: COLOURS[0],
    EXPLAINED: COLOURS[2],
    DIFFERS: COLOURS[3],
    NOT_COMPARABLE: "0.55",
}
_MARKERS = "os^DvP*X<>ph"


def draw_ledger(ledger: Ledger, preset: str, outputs: list[Path]) -> str:
    """Write the figure to each output, and return its caption."""
    groups = defaultdict(list)
    for entry, _ in distinct(ledger.entries):
        if entry.published is not None and entry.cell.metric in ledger.study.file.scatter:
            groups[entry.cell.paper, entry.cell.metric].append(entry)
    count = max(1, len(groups))
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    with themed():
        figure = Figure(figsize=(max(4, 3.1 * columns), 3.2 * rows + 0.6), layout="constrained")
        for index, ((paper, metric), entries) in enumerate(groups.items(), 1):
            panel = figure.add_subplot(rows, columns, index)
            panel.set_title(f"{PAPERS[paper]}: {metric_title(metric).lower()}")
            _points(panel, entries)
        if not groups:
            figure.add_subplot().set(title="Nothing to show yet", xticks=[], yticks=[])
        keys: list[Artist] = [Patch(color=colour) for colour in _COLOURS.values()]
        keys += [_key("o", fillstyle) for fillstyle in ("none", "full")]
        labels = [*_COLOURS, "as defined", "as published"]
        figure.legend(keys, labels, loc="outside lower center", ncols=3, frameon=False)
        figure.suptitle(f"{ledger.study.file.title} (published protocols)")
        save(figure, outputs)
    return (
        "A point is a published cell, and on the line if ours equals it. Hollow points follow the "
        "definitions, and filled ones the paper's code. Points are means over seeds and whiskers "
        f"one standard deviation; a diverged cell has none. {origin(preset)}"
    )


def _key(marker: str, fillstyle: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color="0.3", fillstyle=fillstyle, mew=0.8)


def _points(panel: Axes, entries: list[Entry]) -> None:
    """A verdict has a colour, and a dataset a marker."""
    groups = defaultdict(list)
    for entry in entries:
        groups[dataset_title(entry.cell), entry.verdict].append(entry)
    markers = dict(zip(dict.fromkeys(name for name, _ in groups), cycle(_MARKERS)))
    for (dataset, verdict), own in groups.items():
        look: dict[str, Any] = {"fmt": markers[dataset], "color": _COLOURS[verdict], "alpha": 0.75}
        for fillstyle, pairs in (
            ("none", [(entry.published, entry.defined) for entry in own]),
            ("full", [(entry.published, entry.replay) for entry in own]),
        ):
            points = [(x, y.mean, y.sd or 0) for x, y in pairs if y.mean is not None]
            if points:
                x, y, spread = zip(*points, strict=True)
                panel.errorbar(x, y, spread, fillstyle=fillstyle, mew=0.8, elinewidth=0.4, **look)
    keys = [_key(marker, "full") for marker in markers.values()]
    panel.legend(keys, list(markers), fontsize="small", handletextpad=0, frameon=True)
    ends = (*panel.get_xlim(), *panel.get_ylim())
    limits = min(ends), max(ends)
    panel.plot(limits, limits, color="0.3", linewidth=0.7, zorder=1)
    panel.set(xlim=limits, ylim=limits, aspect="equal", xlabel="Published", ylabel="Ours")
