"""The colours and style of all figures, and how a figure is saved.

Importing seaborn takes longer than drawing most figures, so only the kinds that need it do.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import colormaps, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from fedcore.util.files import atomic

COLOURS = [  # the first ten suit colour-blind readers
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
    *(to_hex(colormaps["tab20b"](k)) for k in range(0, 20, 2)),
]
_THEME = {"text.parse_math": False, "pdf.fonttype": 42, "axes.prop_cycle": cycler(color=COLOURS)}


@contextmanager
def themed() -> Iterator[None]:
    with style.context(["seaborn-v0_8-whitegrid", "seaborn-v0_8-paper", _THEME]):
        yield


def save(figure: Figure, outputs: list[Path]) -> None:
    """Write the figure to each path, in the format that its suffix names."""
    for path in outputs:
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=130, bbox_inches="tight")
        figure.set_layout_engine("none")  # the other formats take the same layout
