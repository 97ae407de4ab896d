"""The colours and fonts of all figures, their legends, and how a figure is saved.

Importing seaborn takes longer than drawing most figures, so only the kinds that need it do.
"""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from fedcore.report import escaping
from fedcore.util.files import atomic

# Okabe and Ito's colours for colour-blind readers, with grey in the place of their faint yellow.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#707070"]
POINTS_PER_INCH = 72.27
LETTER, LINE = 0.057, 0.125  # the inches that a letter and a line of the smallest font take
_SMALLEST = 7  # points
_THEME = {
    "pdf.fonttype": 42,  # embeds the fonts as text that publishers accept
    "font.family": "DejaVu Sans",
    "axes.prop_cycle": cycler(color=COLOURS),
    **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), _SMALLEST),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), _SMALLEST),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad", "axes.labelpad", "axes.titlepad"), 2.5),
    **dict.fromkeys(("grid.linewidth", "axes.linewidth", "lines.markeredgewidth"), 0.6),
    "hatch.linewidth": 0.5,
    "grid.color": "0.9",
    "axes.formatter.useoffset": False,
}
_KEY = 0.45  # the inches of a legend's key, with its gaps


@contextmanager
def themed() -> Iterator[None]:
    with style.context(["seaborn-v0_8-whitegrid", _THEME]):
        yield


def label(text: str, inches: float = math.inf) -> str:
    """Return the text as matplotlib takes it, broken into lines of at most this width."""
    if inches < math.inf and not escaping.has_maths(text):
        text = "\n".join(textwrap.wrap(text, max(8, int(inches / LETTER))))
    return escaping.for_matplotlib(text)


def legend_shape(names: Sequence[str], width: float) -> tuple[int, float]:
    """Return the columns of a legend below a figure of this width, and its height in inches."""
    if not names:
        return 1, 0
    lines = [label(name, width - _KEY).splitlines() or [""] for name in names]
    longest = max(len(line) for own in lines for line in own)
    rows = math.ceil(len(names) / max(1, int(width / (_KEY + LETTER * longest))))
    return math.ceil(len(names) / rows), 0.1 + LINE * rows * max(map(len, lines))


def add_legend(figure: Figure, keys: Mapping[str, Artist]) -> None:
    width = figure.get_figwidth()
    figure.legend(
        list(keys.values()),
        [label(name, width - _KEY) for name in keys],
        loc="outside lower center",
        ncols=legend_shape(list(keys), width)[0],
        frameon=False,
        handlelength=2.6,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.25,
        borderpad=0,
    )


def save(figure: Figure, outputs: list[Path], about: str) -> None:
    """Write the figure at its exact size, in the format that each path's suffix names."""
    for path in outputs:
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=200, metadata={"Title": about})
        figure.set_layout_engine("none")  # the other formats take the same layout
