"""A study's table as numbers: its panels, and an entry for each cell."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from fedcore.evaluation.metrics import Description
from fedcore.report.collected import NOT_APPLICABLE
from fedcore.report.comparison import Difference
from fedcore.studies.origins import origin_in_words

WORST = "Worst case"
MARKS = {
    "diverged": "div.",
    "failed": "failed",
    "no data": "no data",
    "missing": "–",
    NOT_APPLICABLE: "n/a",
}

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """One cell of a table, summarised over its seeds."""

    metric: Description
    status: str  # completed, or a key of MARKS
    seeds: int  # how many seeds have this status
    planned: int  # how many seeds the study has
    mean: float | None = None
    sd: float | None = None  # the sample standard deviation; None for one seed
    notes: tuple[str, ...] = ()
    requested: bool = True  # false for a place in the grid that the study never asked to fill
    rank: int | None = None  # 1 or 2 for the best two of its block and column
    by_seed: tuple[float, ...] = ()
    difference: Difference | None = None  # from the baseline
    worst_of: str = ""  # for a worst case, the label of the cell that it repeats
    runs: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()  # why it is not applicable

    def score(self) -> float:
        """Return the mean as printed, with the sign that makes higher better. No mean is worst."""
        if self.mean is None:
            return -math.inf
        metric = self.metric
        printed = float(f"{self.mean:.3g}") if metric.prefixed else round(self.mean, metric.digits)
        return printed if metric.better == "higher" else -printed


@dataclass(frozen=True)
class Panel:
    """One grid of a table. A study with `table.panels` has several."""

    at: Labels  # its label on each of the axes that make panels
    rows: list[Labels]  # rows that differ only in their last label form a block
    columns: list[Labels]
    entries: dict[tuple[Labels, Labels], Entry]
    # With a baseline: for each metric, each row's average rank in its block.
    ranks: dict[Description, dict[Labels, float]] = field(default_factory=dict)
    heading: str = ""
    caption: str = ""

    def blocks(self) -> list[tuple[Labels, list[Labels]]]:
        """Return the labels that the rows of each block share, and those rows."""
        return [(at, list(rows)) for at, rows in itertools.groupby(self.rows, lambda r: r[:-1])]


@dataclass(frozen=True)
class Table:
    """A study's table as numbers. `text_table.py` turns them into text."""

    name: str
    title: str
    preset: str
    notes: list[str]  # on all panels
    axes: dict[str, dict[str, str]]  # in the order panels, rows, columns; label to plain value
    row_title: str
    panels: list[Panel]
    baseline: str | None = None
    narrowed: str = ""
    compared: str = "metric"  # the axis along which the best are marked
    names: dict[str, str] = field(default_factory=dict)  # display names, by label
    highlighted: Collection[str] = ()
    width: str = "auto"
    label: str | None = None

    def shown(self, label: str) -> str:
        return self.names.get(label, label)

    @property
    def origin(self) -> str:
        return origin_in_words(self.preset, self.narrowed)
