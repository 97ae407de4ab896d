"""Each published cell beside ours, as defined and as published, with a verdict."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean, stdev

from fedcore.reproduction.cells import Cell, Row, listed
from fedcore.reproduction.measured import read_measured, spec_hash
from fedcore.reproduction.protocol import SEEDS
from fedcore.reproduction.study import Cause, Line, Reproduction
from fedcore.util.errors import NotApplicableError

REPRODUCED = "reproduced"
EXPLAINED = "explained"
DIFFERS = "differs"
NOT_COMPARABLE = "not comparable"
NOT_RUN = "not run"
VERDICTS = (REPRODUCED, EXPLAINED, DIFFERS, NOT_COMPARABLE, NOT_RUN)


@dataclass(frozen=True)
class Measurement:
    """What one way of running a cell has given."""

    runs: list[str] = field(default_factory=list)  # at the paper's first seed
    rows: list[Row] = field(default_factory=list)  # one for each seed

    @property
    def _values(self) -> list[float]:
        """None at all if a seed diverged, as a mean of the survivors would flatter the method."""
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

    def less(self, published: float | None) -> float | None:
        return None if self.mean is None or published is None else self.mean - published


@dataclass(frozen=True)
class Entry:
    cell: Cell
    variant: str
    printed: Row | None  # the paper's, if it has this cell
    runs: list[str]  # as defined, at the paper's first seed
    rows: list[Row]  # as defined, one for each seed
    tolerance: float | None
    reason: str  # why it is not comparable
    causes: list[Cause]
    replay: Measurement = field(default_factory=Measurement)  # has no runs if no variant applies
    tested: list[Cause] = field(default_factory=list)  # the causes that a measured replay copies

    @property
    def published(self) -> float | None:
        return self.printed and self.printed.value

    @property
    def defined(self) -> Measurement:
        return Measurement(self.runs, self.rows)

    @property
    def ours(self) -> float | None:
        return self.defined.mean

    @property
    def sd(self) -> float | None:
        return self.defined.sd

    @property
    def difference(self) -> float | None:
        return self.defined.less(self.published)

    @property
    def seeds(self) -> list[int]:
        return self.defined.seeds

    @property
    def is_measured(self) -> bool:
        return bool(self.rows or self.replay.rows)

    def is_close(self, measurement: Measurement) -> bool:
        difference = measurement.less(self.published)
        if difference is None or self.tolerance is None:
            return False
        return round(abs(difference), 9) <= self.tolerance

    @property
    def verdict(self) -> str:
        if self.reason or self.tolerance is None:
            return NOT_COMPARABLE
        if not self.is_measured:
            return NOT_RUN
        # Where only the replay made the cell comparable, the definition can agree only by chance.
        if self.is_close(self.defined) and all(cause.comparable for cause in self.causes):
            return REPRODUCED
        return EXPLAINED if self.is_close(self.replay) else DIFFERS


@dataclass(frozen=True)
class Ledger:
    study: Reproduction
    entries: list[Entry]
    ignored: int  # measured rows whose run is not, or no longer, the one that the protocol asks for

    @classmethod
    def of(cls, study: Reproduction) -> "Ledger":
        measured = defaultdict(list)
        for row in (rows := read_measured(study.measured)):
            measured[row.cell].append(row)
        pairs = [_entry(study, line, measured[line.cell]) for line in study.lines]
        return cls(study, [entry for entry, _ in pairs], len(rows) - sum(n for _, n in pairs))

    @property
    def published(self) -> list[Entry]:
        """One entry for each of the papers' cells."""
        return [entry for entry in self.entries if entry.printed and not entry.variant]


def by_number(entries: list[Entry]) -> list[list[Entry]]:
    """Groups of entries that are one number, as the papers print many in several tables."""
    groups = defaultdict(list)
    for entry in entries:
        cell = entry.cell
        setting = tuple(entry.runs) or cell._replace(table="")
        groups[setting, cell.domain, cell.metric, entry.published, entry.reason].append(entry)
    return list(groups.values())


def _measurement(study: Reproduction, line: Line, measured: list[Row]) -> tuple[Measurement, int]:
    """With the number of rows that fit the line. Of several for one seed, the last is shown."""
    runs = [spec.name for spec in study.specs(line, SEEDS[line.cell.paper][0])]
    fitting = [
        row
        for row in measured
        if row.text["spec_hash"] == spec_hash(study.specs(line, int(row.text["seed"])))
    ]
    by_seed = {int(row.text["seed"]): row for row in fitting}
    return Measurement(runs, [by_seed[seed] for seed in sorted(by_seed)]), len(fitting)


def _entry(study: Reproduction, line: Line, measured: list[Row]) -> tuple[Entry, int]:
    """With the number of rows that count for it."""
    defined, replay, counted = Measurement(), Measurement(), 0
    refusal = ""
    try:
        defined, counted = _measurement(study, line, measured)
        if replayed := study.replayed(line):
            replay, replay_rows = _measurement(study, replayed, measured)
            counted += replay_rows
    except NotApplicableError as error:
        refusal = error.footnote

    printed, tolerance = study.published.get(line.cell), study.tolerance(line.cell)
    causes = study.causes(line.cell)
    tested = copied_causes(study, line) if replay.rows else []
    entry = Entry(
        cell=line.cell,
        variant=line.variant,
        printed=printed,
        runs=defined.runs,
        rows=defined.rows,
        tolerance=tolerance.within if tolerance else None,
        reason=obstacle(study, line, tested, refusal),
        causes=[cause for cause in causes if printed and (cause.comparable or cause in tested)],
        replay=replay,
        tested=tested,
    )
    return entry, counted


def copied_causes(study: Reproduction, line: Line) -> list[Cause]:
    """The cell's known causes that the variants of its replay copy."""
    variants = study.variants(line)
    return [cause for cause in study.causes(line.cell) if variants & {*listed(cause.replayed_by)}]


def obstacle(study: Reproduction, line: Line, tested: list[Cause], refusal: str = "") -> str:
    """Why the cell cannot be compared, if so. A cause that a replay has tested is no obstacle."""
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
