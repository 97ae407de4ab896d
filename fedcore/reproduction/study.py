"""A study of published cells: what to run for each, and what counts as reproducing it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fedcore.core.spec import Spec
from fedcore.evaluation.metrics import METRICS
from fedcore.reproduction.cells import PAPERS, Cell, Row, Where, listed, read_rows
from fedcore.reproduction.protocol import SEEDS, Given, specs_of
from fedcore.reproduction.replay import Replay
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import NotApplicableError, UserError, located, suggest
from fedcore.util.files import read_yaml
from fedcore.util.options import Options, Positive, validate


@dataclass(frozen=True)
class Tolerance(Options):
    where: dict[str, Any]
    within: Positive
    basis: str


@dataclass(frozen=True)
class Cause(Options):
    where: dict[str, Any]
    status: Literal["confirmed", "inferred"]
    text: str
    comparable: bool = True
    general: bool = False  # true of a whole table, and so no explanation of one cell
    replayed_by: str | list[str] = field(default_factory=list)  # files of variants that copy it

    def __str__(self) -> str:
        return f"{self.status.capitalize()}: {self.text.strip()}"


@dataclass(frozen=True)
class _Causes(Options):
    causes: list[Cause]


@dataclass(frozen=True)
class Further(Options):
    paper: Literal["atr-bench", "pfl-bench"]
    cells: dict[str, Any]
    variant: str = ""
    spec: dict[str, Any] = field(default_factory=dict)  # over the published protocol's
    not_comparable: str = ""


@dataclass(frozen=True)
class _File(Options):
    title: str
    published: Path
    measured: Path
    trains_under: str
    tolerances: list[Tolerance]
    replay: Path | None = None
    further: list[Further] = field(default_factory=list)
    scatter: list[str] = field(default_factory=list)


class Line(NamedTuple):
    """A cell, as published or with a change of ours."""

    cell: Cell
    further: Further | None = None
    replayed: bool = False  # whether its runs follow the paper's code, and not the definitions

    @property
    def variant(self) -> str:
        return self.further.variant if self.further else ""

    @property
    def givens(self) -> list[Given]:
        """Only the first run of a decline is changed, as the second is what it is held against."""
        givens, change = specs_of(self.cell), self.further.spec if self.further else {}
        changed = 1 if self.cell.metric == "accuracy-decline" else len(givens)
        return [overlay(given, change) for given in givens[:changed]] + givens[changed:]


def is_reproduction(path: Path) -> bool:
    return "published" in read_yaml(path)


class Reproduction:
    """Reading one checks all of its files."""

    def __init__(self, path: Path) -> None:
        given = read_yaml(path)
        with located(path):
            self.file = file = validate(_File, given)
        self.name, self.path = path.stem, path
        self.measured = (path.parent / file.measured).resolve()
        folder = (path.parent / file.published).resolve()
        numbers = [folder / f"{paper}.csv" for paper in PAPERS]
        causes = {paper: folder / f"{paper}.causes.yaml" for paper in PAPERS}
        self.sources = [path, *numbers, *causes.values()]
        self.published = {row.cell: row for each in numbers for row in _read_published(each)}
        self._specs: dict[str, Spec] = {}
        with located(path):
            if self.measured.is_file():
                raise UserError(f"measured: {self.measured} is a file; name a folder")
            self.replay = Replay((path.parent / file.replay).resolve()) if file.replay else None
            self.sources += self.replay.sources if self.replay else []
            with located("further"):
                further = [line for entry in file.further for line in _lines_of(entry)]
                self._require_distinct(further)
            self.lines = [*map(Line, self.published), *further]
            columns = zip(*(line.cell for line in self.lines), strict=True)
            self.known = known = dict(zip(Cell._fields, map(set, columns), strict=True))
            with located("tolerances"):
                self._tolerances = [(Where(t.where, known), t) for t in file.tolerances]
            for metric in (name for name in file.scatter if name not in METRICS):
                raise UserError(f"scatter: unknown name '{metric}'; {suggest(metric, METRICS)}")
        self._causes = [pair for each in causes.items() for pair in self._read_causes(*each)]

    def _read_causes(self, paper: str, path: Path) -> list[tuple[Where, Cause]]:
        given = read_yaml(path)
        with located(path):
            causes = validate(_Causes, given).causes
            if self.replay:
                self.replay.require_known(name for c in causes for name in listed(c.replayed_by))
            return [(Where(each.where | {"paper": paper}, self.known), each) for each in causes]

    def replayed(self, line: Line) -> Line | None:
        """A published cell as its paper's code runs it; None if no variant applies to it."""
        return line._replace(replayed=True) if self.variants(line) else None

    def variants(self, line: Line) -> set[str]:
        """The files of the variants that apply to a published cell."""
        if self.replay is None or line.further:
            return set()
        try:
            specs = self.specs(line._replace(replayed=False), SEEDS[line.cell.paper][0])
        except NotApplicableError:
            return set()
        return {variant.file for spec in specs for variant in self.replay.variants_of(spec)}

    def tolerance(self, cell: Cell) -> Tolerance | None:
        return next((each for where, each in self._tolerances if cell in where), None)

    def causes(self, cell: Cell) -> list[Cause]:
        return [each for where, each in self._causes if cell in where]

    def specs(self, line: Line, seed: int) -> list[Spec]:
        """Raises NotApplicableError for a cell that has no meaning."""
        try:
            return [self._spec(given, seed, line.replayed) for given in line.givens]
        except NotApplicableError:
            raise
        except UserError as error:
            cell = line.cell
            raise UserError(f"{error} (in {cell.paper}'s cell {','.join(cell[1:])})") from None

    def _spec(self, given: Given, seed: int, replayed: bool) -> Spec:
        """Many cells share a run, and resolving one is what planning spends its time on."""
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
        """A measured row names its cell and its runs, which must lead to one line."""
        cells = {line.cell for line in further if line.cell in self.published}
        seen = set()
        for line in (*map(Line, cells), *further):
            if (key := (line.cell, *(spec.name for spec in self.specs(line, 0)))) in seen:
                raise UserError(f"the run {key[1]} is there already; change `spec`, or remove it")
            if line.further and not line.variant and (line.further.spec or line.cell in cells):
                raise UserError("variant: missing; name what sets these runs apart")
            seen.add(key)

    def runs(self, seeds: Mapping[str, list[int]], lines: list[Line]) -> dict[str, Spec]:
        """For each paper's seeds."""
        runs: dict[str, Spec] = {}
        for line in lines:
            try:
                specs = [s for seed in seeds[line.cell.paper] for s in self.specs(line, seed)]
            except NotApplicableError:
                continue
            runs |= {spec.name: spec for spec in specs}
        return runs


def _lines_of(entry: Further) -> list[Line]:
    keys = Cell._fields[1:]
    for key in (key for key in entry.cells if key not in keys):
        raise UserError(f"cells.{key}: unknown key; {suggest(key, keys)}")
    for metric in (name for name in listed(entry.cells.get("metric", "")) if name not in METRICS):
        raise UserError(f"cells.metric: unknown name '{metric}'; {suggest(metric, METRICS)}")
    if "seed" in entry.spec:
        raise UserError("spec.seed: the preset gives the seeds; remove it")
    rows = itertools.product(*map(listed, entry.cells.values()))
    return [Line(Cell.of(entry.paper, dict(zip(entry.cells, r, strict=True))), entry) for r in rows]


def _read_published(path: Path) -> list[Row]:
    rows = read_rows(path)
    for cell, count in Counter(row.cell for row in rows).items():
        if count > 1:
            raise UserError(f"{path}: the cell {','.join(cell[1:])} is there twice; keep one")
    return rows
