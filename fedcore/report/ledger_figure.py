"""Draws our values against the published ones, in a panel for each paper and metric."""

from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedcore.report.figure_size import PanelSize, subplots
from fedcore.report.ledger_table import dataset_title, measured_numbers, metric_title, origin
from fedcore.report.theme import COLOURS, add_legend, label, save, themed
from fedcore.reproduction.cells import PAPERS
from fedcore.reproduction.ledger import Entry, Ledger, Verdict

_COLOURS = {
    Verdict.REPRODUCED: COLOURS[0],
    Verdict.EXPLAINED: COLOURS[2],
    Verdict.DIFFERS: COLOURS[3],
    Verdict.NOT_COMPARABLE: "0.55",
}
_MARKERS = "os^DvP*X<>phdH8123"


@themed()
def draw_ledger(ledger: Ledger, preset: str, outputs: list[Path]) -> str:
    """Write the figure to each output, and return its caption."""
    metrics = ledger.study.file.scatter
    groups = defaultdict(list)
    for entry, *_ in measured_numbers(ledger):
        if entry.published is not None and entry.cell.metric in metrics:
            groups[entry.cell.paper, entry.cell.metric].append(entry)
    # A dataset has the same marker in every panel.
    datasets = (dataset_title(entry.cell) for entries in groups.values() for entry in entries)
    markers = dict(zip(dict.fromkeys(datasets), cycle(_MARKERS)))

    keys: dict[str, Artist] = {verdict: Patch(color=c) for verdict, c in _COLOURS.items()}
    keys |= {"hollow: as defined": _key("o", "none"), "filled: as published": _key("o", "full")}
    keys |= {dataset: _key(marker, "none") for dataset, marker in markers.items()}
    size = PanelSize(height=1.85)
    figure, panels, _ = subplots(max(1, len(groups)), size, list(keys), "page", False)
    for panel, ((paper, metric), entries) in zip(panels, groups.items(), strict=False):
        panel.set_title(label(f"{PAPERS[paper]}: {metric_title(metric).lower()}", 1.3))
        _draw_points(panel, entries, markers)
    if not groups:
        panels[0].set(title="Nothing to show yet", xticks=[], yticks=[])
    add_legend(figure, keys)
    save(figure, outputs, f"{ledger.study.file.title} (published protocols)")

    sentences = [
        "A point is a published cell, and on the line if ours equals it. Hollow points follow the "
        "definitions, and filled ones the paper's code. Points are means over seeds and whiskers "
        "one standard deviation; a diverged cell has none."
    ]
    shown = {metric for _, metric in groups}
    if absent := [metric_title(metric).lower() for metric in metrics if metric not in shown]:
        sentences.append(f"Not measured yet: {', '.join(absent)}.")
    return " ".join([*sentences, origin(preset)])


def _key(marker: str, fillstyle: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color="0.3", fillstyle=fillstyle, ms=4)


def _draw_points(panel: Axes, entries: list[Entry], markers: dict[str, str]) -> None:
    """Draw each entry's two values, in its verdict's colour and with its dataset's marker."""
    style: dict[str, Any] = {"alpha": 0.75, "mew": 0.6, "ms": 3, "elinewidth": 0.4}
    for entry in entries:
        style |= {"fmt": markers[dataset_title(entry.cell)], "color": _COLOURS[entry.verdict]}
        for fillstyle, ours in (("none", entry.defined), ("full", entry.replay)):
            if entry.published is not None and ours.mean is not None:
                panel.errorbar(entry.published, ours.mean, ours.sd, fillstyle=fillstyle, **style)
    ends = (*panel.get_xlim(), *panel.get_ylim())
    limits = min(ends), max(ends)
    panel.plot(limits, limits, color="0.3", linewidth=0.7, zorder=1)
    panel.set(xlim=limits, ylim=limits, xlabel="Published", ylabel="Ours")
