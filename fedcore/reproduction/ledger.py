"""Each published cell beside ours, with a verdict."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev

from fedcore.errors import NotApplicableError
from fedcore.reproduction.cells import Cell, Row
from fedcore.reproduction.measured import read_measured, spec_hash
from fedcore.reproduction.protocol import SEEDS
from fedcore.reproduction.study import Cause, Line, Reproduction

REPRODUCED = "reproduced"
DIFFERS = "differs"
NOT_COMPARABLE = "not comparable"
NOT_RUN = "not run"
VERDICTS = (REPRODUCED, DIFFERS, NOT_COMPARABLE, NOT_RUN)


@dataclass(frozen=True)
class Entry:
    cell: Cell
    variant: str
    printed: Row | None  # the paper's, if it has this cell
    runs: list[str]  # at the paper's first seed
    rows: list[Row]  # ours, one for each seed
    tolerance: float | None
    reason: str  # why it is not comparable
    causes: list[Cause]

    @property
    def published(self) -> float | None:
        return self.printed and self.printed.value

    @property
    def _values(self) -> list[float]:
        """None at all if a seed diverged, as a mean of the survivors would flatter the method."""
        values = [row.value for row in self.rows if row.value is not None]
        return values if len(values) == len(self.rows) else []

    @property
    def ours(self) -> float | None:
        return fmean(self._values) if self._values else None

    @property
    def sd(self) -> float | None:
        return stdev(self._values) if len(self._values) > 1 else None

    @property
    def difference(self) -> float | None:
        return None if self.ours is None or self.published is None else self.ours - self.published

    @property
    def seeds(self) -> list[int]:
        return [int(row.text["seed"]) for row in self.rows]

    @property
    def verdict(self) -> str:
        if self.reason or self.tolerance is None:
            return NOT_COMPARABLE
        if not self.rows:
            return NOT_RUN
        close = self.difference is not None and round(abs(self.difference), 9) <= self.tolerance
        return REPRODUCED if close else DIFFERS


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


def _entry(study: Reproduction, line: Line, measured: list[Row]) -> tuple[Entry, int]:
    """With the number of rows that fit it. Of several for one seed, the last is shown."""
    cell, printed = line.cell, study.published.get(line.cell)
    tolerance, causes = study.tolerance(cell), study.causes(cell)
    runs, fitting, refusal = [], [], ""
    try:
        runs = [spec.name for spec in study.specs(line, SEEDS[cell.paper][0])]
        fitting = [
            row
            for row in measured
            if row.text["spec_hash"] == spec_hash(study.specs(line, int(row.text["seed"])))
        ]
    except NotApplicableError as error:
        refusal = error.footnote
    reasons = [
        "The paper has no such cell." * (printed is None),
        "The paper prints no value." * bool(printed and printed.value is None),
        refusal,
        line.further.not_comparable if line.further else "",
        *(str(cause) for cause in causes if not cause.comparable),
        "No tolerance is set for it." * (tolerance is None),
    ]
    by_seed = {int(row.text["seed"]): row for row in fitting}
    entry = Entry(
        cell=cell,
        variant=line.variant,
        printed=printed,
        runs=runs,
        rows=[by_seed[seed] for seed in sorted(by_seed)],
        tolerance=tolerance.within if tolerance else None,
        reason=next(filter(None, reasons), ""),
        causes=[cause for cause in causes if cause.comparable and printed],
    )
    return entry, len(fitting)
