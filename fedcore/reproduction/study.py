"""Reads a study of published cells: what to run for each, and what counts as reproducing it."""

import itertools
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fedcore.core.spec import Spec
from fedcore.evaluation.metrics import METRICS
from fedcore.reproduction import cells
from fedcore.reproduction.cells import PAPERS, Cell, Row, Where, listed, require_known
from fedcore.reproduction.protocol import SEEDS, Given, specs_of
from fedcore.reproduction.replay import Replay
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import NotApplicableError, UserError, located
from fedcore.util.files import read_yaml
from fedcore.util.options import Options, Positive, validate


@dataclass(frozen=True)
class Tolerance(Options):
    """How far our value may be from the published one, for the cells that `where` selects."""

    where: dict[str, Any]
    within: Positive
    basis: str  # how the number was chosen


@dataclass(frozen=True)
class Cause(Options):
    """A known reason that the cells which `where` selects may differ from the published ones."""

    where: dict[str, Any]
    status: Literal["confirmed", "inferred"]
    text: str
    comparable: bool = True  # false if it leaves no sense in comparing the two values
    general: bool = False  # true of a whole table, and so no explanation of one cell
    replayed_by: str | list[str] = field(default_factory=list)  # files of variants that copy it

    def __str__(self) -> str:
        return f"{self.status.capitalize()}: {self.text.strip()}"


@dataclass(frozen=True)
class _CausesFile(Options):
    causes: list[Cause]


@dataclass(frozen=True)
class Further(Options):
    """Cells to run besides the published ones, or published cells with a change of ours."""

    paper: Literal["atr-bench", "pfl-bench"]
    cells: dict[str, Any]
    variant: str = ""
    spec: dict[str, Any] = field(default_factory=dict)  # overrides the paper's settings
    not_comparable: str = ""


@dataclass(frozen=True)
class _StudyFile(Options):
    title: str
    published: Path
    measured: Path
    trains_under: str  # the preset whose runs are long enough to compare
    tolerances: list[Tolerance]
    replay: Path | None = None
    further: list[Further] = field(default_factory=list)
    scatter: list[str] = field(default_factory=list)  # the metrics that the figure shows


class Line(NamedTuple):
    """One line of the ledger: a cell, as published or with a change of ours."""

    cell: Cell
    further: Further | None = None
    replayed: bool = False  # whether its runs follow the paper's code, and not the definitions

    @property
    def variant(self) -> str:
        return self.further.variant if self.further else ""

    @property
    def givens(self) -> list[Given]:
        """The specs of its runs, as a user would write them and without a seed."""
        givens = specs_of(self.cell)
        change = self.further.spec if self.further else {}
        if self.cell.metric == "accuracy-decline":  # the clean run is the yardstick, so it stays
            return [overlay(givens[0], change), *givens[1:]]
        return [overlay(given, change) for given in givens]


def is_reproduction(path: Path) -> bool:
    return "published" in read_yaml(path)


class Reproduction:
    """A reproduction study, with its published values and causes. Reading it checks them all."""

    def __init__(self, path: Path) -> None:
        given = read_yaml(path)
        with located(path):
            self.file = file = validate(_StudyFile, given)
        self.name, self.path = path.stem, path
        self.measured = (path.parent / file.measured).resolve()
        folder = (path.parent / file.published).resolve()
        value_files = [folder / f"{paper}.csv" for paper in PAPERS]
        cause_files = {paper: folder / f"{paper}.causes.yaml" for paper in PAPERS}
        self.sources = [path, *value_files, *cause_files.values()]
        self.published = {row.cell: row for each in value_files for row in _read_published(each)}
        self._specs: dict[str, Spec] = {}
        with located(path):
            if self.measured.is_file():
                raise UserError(f"measured: {self.measured} is a file; name a folder")
            self.replay = None
            if file.replay:
                self.replay = Replay((path.parent / file.replay).resolve())
                self.sources += self.replay.sources
            with located("further"):
                further = [line for entry in file.further for line in _lines_of(entry)]
                self._require_distinct(further)
            self.lines = [*map(Line, self.published), *further]
            columns = zip(*(line.cell for line in self.lines), strict=True)
            # For each column, the values that some cell has.
            self.known = dict(zip(Cell._fields, map(set, columns), strict=True))
            with located("tolerances"):
                self._tolerances = [(Where(t.where, self.known), t) for t in file.tolerances]
            require_known("scatter", file.scatter, METRICS)
        self._causes = [pair for each in cause_files.items() for pair in self._read_causes(*each)]

    def _read_causes(self, paper: str, path: Path) -> list[tuple[Where, Cause]]:
        given = read_yaml(path)
        with located(path):
            causes = validate(_CausesFile, given).causes
            if self.replay:
                named = [file for cause in causes for file in listed(cause.replayed_by)]
                require_known(
                    "replayed_by", named, {v.file for v in self.replay.variants}, "variant"
                )
            return [(Where(each.where | {"paper": paper}, self.known), each) for each in causes]

    def replayed(self, line: Line) -> Line | None:
        """Return the line as its paper's code runs it, or None if no variant applies to it."""
        return line._replace(replayed=True) if self.variants(line) else None

    def variants(self, line: Line) -> set[str]:
        """Return the files of the variants that apply to a published cell."""
        if self.replay is None or line.further:
            return set()
        try:
            specs = self.specs(line._replace(replayed=False), SEEDS[line.cell.paper][0])
        except NotApplicableError:
            return set()
        return {variant.file for spec in specs for variant in self.replay.variants_of(spec)}

    def tolerance(self, cell: Cell) -> Tolerance | None:
        """Return the first tolerance that selects the cell, if any does."""
        return next((each for where, each in self._tolerances if cell in where), None)

    def causes(self, cell: Cell) -> list[Cause]:
        return [each for where, each in self._causes if cell in where]

    def specs(self, line: Line, seed: int) -> list[Spec]:
        """Return the specs of a line's runs. Raise NotApplicableError if it has no meaning."""
        try:
            return [self._spec(given, seed, line.replayed) for given in line.givens]
        except NotApplicableError:
            raise
        except UserError as error:
            cell = line.cell
            raise UserError(f"{error} (in {cell.paper}'s cell {','.join(cell[1:])})") from None

    def _spec(self, given: Given, seed: int, replayed: bool) -> Spec:
        """Resolve a spec only once, since many cells share a run and resolving is slow."""
        key = f"{given!r} {replayed}"
        if key not in self._specs:
            if replayed and self.replay:
                self._specs[key] = self.replay.published(self._spec(given, seed, replayed=False))
            else:
                self._specs[key] = resolve(given)
        if (seeded := f"{key} {seed}") not in self._specs:
            self._specs[seeded] = replace(self._specs[key], seed=seed)
        return self._specs[seeded]

    def _require_distinct(self, further: list[Line]) -> None:
        """Refuse two lines with the same cell and runs, as a measured row would fit both."""
        repeated = {line.cell for line in further if line.cell in self.published}
        seen = set()
        for line in (*map(Line, repeated), *further):
            if (key := (line.cell, *(spec.name for spec in self.specs(line, 0)))) in seen:
                raise UserError(
                    f"the run {key[1]} is there already; change this entry's `spec`, or remove the "
                    "entry"
                )
            if line.further and not line.variant and (line.further.spec or line.cell in repeated):
                raise UserError(
                    "variant: this key is missing; add a label that says how these runs differ"
                )
            seen.add(key)

    def runs(self, seeds: Mapping[str, list[int]], lines: list[Line]) -> dict[str, Spec]:
        """Return these lines' specs by their runs' names, at the seeds given for each paper."""
        runs: dict[str, Spec] = {}
        for line in lines:
            with suppress(NotApplicableError):
                for seed in seeds[line.cell.paper]:
                    runs |= {spec.name: spec for spec in self.specs(line, seed)}
        return runs


def _lines_of(entry: Further) -> list[Line]:
    """Return a line for each combination of the values under `cells`."""
    cells.require_keys("cells", entry.cells, Cell._fields[1:])
    require_known("cells.metric", listed(entry.cells.get("metric", "")), METRICS)
    if "seed" in entry.spec:
        raise UserError("spec.seed: the preset gives the seeds; remove this key")
    rows = itertools.product(*map(listed, entry.cells.values()))
    return [Line(Cell.of(entry.paper, dict(zip(entry.cells, r, strict=True))), entry) for r in rows]


def _read_published(path: Path) -> list[Row]:
    rows = cells.read_rows(path)
    for cell, count in Counter(row.cell for row in rows).items():
        if count > 1:
            raise UserError(
                f"{path}: the cell {','.join(cell[1:])} is there twice; delete one of the two rows"
            )
    return rows
