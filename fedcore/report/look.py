"""What all figures share: their theme, and how they are written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import seaborn as sns
from matplotlib.figure import Figure

from fedcore.files import atomic

COLOURS = [*sns.color_palette("colorblind"), *sns.color_palette("dark")]


@contextmanager
def themed() -> Iterator[None]:
    with matplotlib.rc_context():
        sns.set_theme("paper", "whitegrid", rc={"text.parse_math": False, "pdf.fonttype": 42})
        yield


def save(figure: Figure, outputs: list[Path]) -> None:
    for path in outputs:
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:], dpi=130, bbox_inches="tight")
        figure.set_layout_engine("none")  # the other formats take the same layout
