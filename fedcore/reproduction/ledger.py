"""Puts each published value beside ours, and gives it a verdict.

A cell is run in two ways: as each method's own paper defines it, and as the benchmark's code has
it. The second is called the replay.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean, stdev

from fedcore.reproduction.cells import Cell, Row, listed
from fedcore.reproduction.measured import read_measured, spec_hash
from fedcore.reproduction.protocol import SEEDS
from fedcore.reproduction.study import Cause, Line, Reproduction
from fedcore.util.errors import NotApplicableError
from fedcore.util.grouping import grouped


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    EXPLAINED = "explained"
    DIFFERS = "differs"
    NOT_COMPARABLE = "not comparable"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Measurement:
    """What one way of running a cell has given."""

    runs: list[str] = field(default_factory=list)  # their names, at the paper's first seed
    rows: list[Row] = field(default_factory=list)  # the latest for each seed
    row_count: int = 0  # of all the measured rows that are from these runs

    @property
    def _values(self) -> list[float]:
        """Empty if a seed diverged, as a mean of the others would flatter the method."""
        values = [row.value for row in self.rows if row.value is not None]
        return values if len(values) == len(self.rows) else []

    @property
    def mean(self) -> float | None:
        return fmean(self._values) if self._values else None

    @property
    def sd(self) -> float | None:
        return stdev(self._values) if len(self._values) > 1 else None

    @property
    def seeds(self) -> list[int]:
        return [int(row.text["seed"]) for row in self.rows]

    def difference(self, published: float | None) -> float | None:
        return None if self.mean is None or published is None else self.mean - published


@dataclass(frozen=True)
class Entry:
    """One line of the ledger, with everything that decides its verdict."""

    cell: Cell
    variant: str
    printed: Row | None  # the paper's row, if it has this cell
    defined: Measurement
    replay: Measurement  # has no runs if no variant applies
    tolerance: float | None
    reason: str  # why it is not comparable
    causes: list[Cause]
    tested: list[Cause]  # the causes that a measured replay copies

    @property
    def published(self) -> float | None:
        return self.printed.value if self.printed else None

    @property
    def is_measured(self) -> bool:
        return bool(self.defined.rows or self.replay.rows)

    def is_close(self, measurement: Measurement) -> bool:
        """Return whether its mean is within the tolerance of the published value."""
        difference = measurement.difference(self.published)
        if difference is None or self.tolerance is None:
            return False
        return round(abs(difference), 9) <= self.tolerance

    @property
    def verdict(self) -> Verdict:
        if self.reason or self.tolerance is None:
            return Verdict.NOT_COMPARABLE
        if not self.is_measured:
            return Verdict.NOT_RUN
        # Where only the replay made the cell comparable, the definition can agree only by chance.
        if self.is_close(self.defined) and all(cause.comparable for cause in self.causes):
            return Verdict.REPRODUCED
        return Verdict.EXPLAINED if self.is_close(self.replay) else Verdict.DIFFERS


@dataclass(frozen=True)
class Ledger:
    """An entry for each line of a reproduction study, in the study's order."""

    study: Reproduction
    entries: list[Entry]
    ignored: int  # measured rows whose run is not, or no longer, the one that the protocol asks for

    @classmethod
    def of(cls, study: Reproduction) -> "Ledger":
        rows = read_measured(study.measured)
        by_cell = grouped(rows, lambda row: row.cell)
        entries = [_entry(study, line, by_cell.get(line.cell, [])) for line in study.lines]
        used = sum(entry.defined.row_count + entry.replay.row_count for entry in entries)
        return cls(study, entries, len(rows) - used)

    @property
    def published(self) -> list[Entry]:
        """One entry for each of the papers' cells."""
        return [entry for entry in self.entries if entry.printed and not entry.variant]


def by_number(entries: list[Entry]) -> list[list[Entry]]:
    """Group the entries that are one number, since the papers print many in several tables."""
    groups = defaultdict(list)
    for entry in entries:
        cell = entry.cell
        setting = tuple(entry.defined.runs) or cell._replace(table="")
        groups[setting, cell.domain, cell.metric, entry.published, entry.reason].append(entry)
    return list(groups.values())


def _measurement(study: Reproduction, line: Line, measured: list[Row]) -> Measurement:
    """Pick, from a cell's measured rows, those that are from this line's runs."""
    runs = [spec.name for spec in study.specs(line, SEEDS[line.cell.paper][0])]
    fitting = [
        row
        for row in measured
        if row.text["spec_hash"] == spec_hash(study.specs(line, int(row.text["seed"])))
    ]
    by_seed = {int(row.text["seed"]): row for row in fitting}
    return Measurement(runs, [by_seed[seed] for seed in sorted(by_seed)], len(fitting))


def _entry(study: Reproduction, line: Line, measured: list[Row]) -> Entry:
    defined, replay, refusal = Measurement(), Measurement(), ""
    try:
        defined = _measurement(study, line, measured)
        if replayed := study.replayed(line):
            replay = _measurement(study, replayed, measured)
    except NotApplicableError as error:
        refusal = error.footnote

    printed, tolerance = study.published.get(line.cell), study.tolerance(line.cell)
    causes = study.causes(line.cell) if printed else []
    tested = copied_causes(study, line) if replay.rows else []
    return Entry(
        cell=line.cell,
        variant=line.variant,
        printed=printed,
        defined=defined,
        replay=replay,
        tolerance=tolerance.within if tolerance else None,
        reason=obstacle(study, line, tested, refusal),
        causes=[cause for cause in causes if cause.comparable or cause in tested],
        tested=tested,
    )


def copied_causes(study: Reproduction, line: Line) -> list[Cause]:
    """Return the cell's known causes that the variants of its replay copy."""
    variants = study.variants(line)
    return [cause for cause in study.causes(line.cell) if variants & {*listed(cause.replayed_by)}]


def obstacle(study: Reproduction, line: Line, tested: list[Cause], refusal: str = "") -> str:
    """Return why the cell cannot be compared, or "". A cause that was tested is no obstacle."""
    printed = study.published.get(line.cell)
    if printed is None:
        return "The paper has no such cell."
    if printed.value is None:
        return "The paper prints no value."
    if refusal:
        return refusal
    if line.further and line.further.not_comparable:
        return line.further.not_comparable
    for cause in study.causes(line.cell):
        if not cause.comparable and cause not in tested:
            return str(cause)
    return "" if study.tolerance(line.cell) else "No tolerance is set for it."
