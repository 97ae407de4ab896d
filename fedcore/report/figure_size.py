"""Chooses a figure's width, and wraps its panels into rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedcore.report.theme import LETTER, LINE, POINTS_PER_INCH, legend_shape
from fedcore.studies.layout import COLUMN_POINTS, PAGE_POINTS, points_of

_TALLEST = 6.6  # inches, which leaves a page room for the caption
_TALLEST_IN_COLUMN = 3.6
_ROTATED = 0.72  # the height of a slanted label, as a share of its length
LONGEST_LABEL = 2.3  # inches, of a tick
NUMBER = 0.29  # the inches of a heat map's cell that holds a number


class PanelSize(NamedTuple):
    """What one panel needs, in inches."""

    width: float = 1.5  # at least
    height: float | None = None  # or else it follows the width
    left: float = 0.2  # for labels that a row of panels shares
    below: float = 0.15  # for labels that a column of panels shares


def panel_size(kind: str, compared: Sequence[str], across: Sequence[str]) -> PanelSize:
    def slanted(names: Sequence[str]) -> float:
        return _ROTATED * min(LONGEST_LABEL, LETTER * max(map(len, names), default=0)) + LINE

    if kind == "heatmap":
        left = min(LONGEST_LABEL, LETTER * max(map(len, compared), default=0)) + 0.15
        height = 0.122 * len(compared) + 2 * LINE
        return PanelSize(NUMBER * len(across) - 0.1, height, left, slanted(across))
    if kind == "bars":
        width = max(2.0, 0.07 * len(compared) * (len(across) + 1))
        return PanelSize(width, 1.5, below=slanted(compared))
    return {"clients": PanelSize(2.0), "samples": PanelSize(2.9, 1.75)}.get(kind, PanelSize())


def subplots(
    count: int, size: PanelSize, legend: Sequence[str], width: str, shares_scale: bool
) -> tuple[Figure, list[Axes], int]:
    """Return an empty figure, its panels, and how many of them a row has."""
    widths = [COLUMN_POINTS, PAGE_POINTS] if width == "auto" else [points_of(width)]
    for inches in (points / POINTS_PER_INCH for points in widths):
        fitting = int((inches - size.left) / size.width)
        rows = math.ceil(count / max(1, fitting))
        columns = math.ceil(count / rows)
        fixed = legend_shape(legend, inches)[1] + size.below
        usual = min(2.0, 0.72 * inches / columns + LINE)
        height = fixed + rows * (size.height or min(usual, max(1.0, (_TALLEST - fixed) / rows)))
        if fitting and rows == 1 and height <= _TALLEST_IN_COLUMN:
            break
    figure = Figure(figsize=(inches, height), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.025, h_pad=0.025, wspace=0.02, hspace=0.02)  # type: ignore[union-attr, call-arg]
    grid = figure.subplots(rows, columns, squeeze=False, sharey=shares_scale).flatten()
    for unused in grid[count:]:
        unused.remove()
    return figure, list(grid[:count]), columns


def share_labels(panels: list[Axes], columns: int, with_ticks: bool) -> None:
    """Leave the axes' titles only at the left and the bottom, and likewise their ticks if asked."""
    for place, panel in enumerate(panels):
        if place % columns and panels[place - 1].axison:
            panel.set_ylabel("")
            if with_ticks:
                panel.tick_params(labelleft=False)
        if place + columns < len(panels) and panels[place + columns].axison:
            panel.set_xlabel("")
            if with_ticks:
                panel.tick_params(labelbottom=False)
