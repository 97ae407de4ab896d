"""Ours against the published values."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedcore.report.ledger_table import distinct, metric_title, origin
from fedcore.report.look import COLOURS, save, themed
from fedcore.reproduction.cells import PAPERS
from fedcore.reproduction.ledger import DIFFERS, NOT_COMPARABLE, REPRODUCED, Entry, Ledger

_MARKS: dict[str, dict[str, Any]] = {
    NOT_COMPARABLE: {"marker": "s", "color": "0.55", "markerfacecolor": "none"},
    DIFFERS: {"marker": "X", "color": COLOURS[3]},
    REPRODUCED: {"marker": "o", "color": COLOURS[0]},
}


def draw_ledger(ledger: Ledger, preset: str, outputs: list[Path]) -> str:
    """Write the figure to each output, and return its caption."""
    groups = defaultdict(list)
    for entry, _ in distinct(ledger.entries):
        if entry.difference is not None and entry.cell.metric in ledger.study.file.scatter:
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
        shown = list(reversed(_MARKS))
        keys = [Line2D([], [], linestyle="", **_MARKS[verdict]) for verdict in shown]
        figure.legend(keys, shown, loc="outside lower center", ncols=3, frameon=False)
        figure.suptitle(f"{ledger.study.file.title} (published protocols)")
        save(figure, outputs)
    return (
        "A point is a published cell, and on the line if ours equals it. Points are means over "
        f"seeds and whiskers one standard deviation; a diverged cell has none. {origin(preset)}"
    )


def _points(panel: Axes, entries: list[Entry]) -> None:
    for verdict, mark in _MARKS.items():
        if own := [(e.published, e.ours, e.sd or 0) for e in entries if e.verdict == verdict]:
            x, y, spread = zip(*own, strict=True)
            panel.errorbar(x, y, spread, linestyle="", elinewidth=0.5, alpha=0.8, **mark)
    ends = (*panel.get_xlim(), *panel.get_ylim())
    limits = min(ends), max(ends)
    panel.plot(limits, limits, color="0.3", linewidth=0.7, zorder=1)
    panel.set(xlim=limits, ylim=limits, aspect="equal", xlabel="Published", ylabel="Ours")
