"""A study: a grid of runs, and the table and figures made from them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedcore.core.dataset import Domains
from fedcore.core.method import Method
from fedcore.core.spec import Spec
from fedcore.evaluation.metrics import LEAVE_ONE_OUT
from fedcore.runs.overlay import overlay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import dataset_of, resolve
from fedcore.studies.axes import by_label, labels_allowed, plain, spec_at
from fedcore.studies.layout import FigureLayout, TableLayout, check_layout
from fedcore.studies.selection import Selection
from fedcore.studies.settings import Names, Preset, Seeds, named_file
from fedcore.studies.study_options import check_study_options, with_study_options
from fedcore.util.errors import NotApplicableError, UserError, located
from fedcore.util.files import read_yaml, reading_from
from fedcore.util.limits import MOST_CELLS
from fedcore.util.options import Options, check, validate


@dataclass(frozen=True)
class Runs(Options):
    base: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Study(Runs):
    title: str
    table: TableLayout
    caption: str = ""
    plugins: Names | None = None
    tune: Any = None  # as in a spec
    runs_of: str | None = None  # another study, whose runs it shows
    # For each component named here, options that it has in every cell and that no label shows.
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    presets: dict[str, Runs] = field(default_factory=dict)
    figures: dict[str, FigureLayout] = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    """Its specs go by the domain that they hold out in turn; an ordinary cell has one, under ""."""

    at: dict[str, str]  # its label on each axis
    domains: dict[str, str]  # the titles of its dataset's
    reads_target: bool
    specs: dict[str, Spec] = field(default_factory=dict)  # none if the combination has no meaning
    cleans: dict[str, Spec] = field(default_factory=dict)  # the same without attack or defence
    reason: str | None = None


@dataclass(frozen=True)
class Expanded:
    study: Study
    axes: dict[str, dict[str, str]]  # for each axis, each label's plain value
    seeds: list[int]
    cells: list[Cell]
    matches: set[tuple[str, str]]  # the selection's names that its grid has

    @functools.cached_property
    def runs(self) -> dict[str, Spec]:
        specs = (spec for c in self.cells for spec in (*c.specs.values(), *c.cleans.values()))
        return {spec.name: spec for spec in specs}


def expand(
    path: Path, preset_name: str, preset: Preset, seeds: list[int] | None, selection: Selection
) -> Expanded:
    """Every cell of the study's grid under a preset. Any mistake in the file is raised here."""
    study = _load(path)
    with located(path), reading_from(path.parent):
        narrowed = study.presets.get(preset_name) or study.presets.get(preset.like or "", Runs())
        own = overlay({"plugins": study.plugins, "tune": study.tune}, study.base, narrowed.base)
        load(own.get("plugins"))
        budget = preset.protocols.get(str(own.get("protocol")).lower(), preset)
        base = overlay(_searchable(budget.base) if own.get("tune") else budget.base, own)
        grid = study.grid | narrowed.grid
        own_seeds = grid.pop("seed", [base["seed"]] if "seed" in base else budget.seeds)
        seeds = seeds or check(Seeds, own_seeds, "grid.seed")
        if len(set(seeds)) < len(seeds):
            raise UserError(f"seed: {seeds} names a seed twice; keep one")
        labelled = {axis: by_label(axis, values) for axis, values in grid.items()}
        if (count := len(seeds) * math.prod(map(len, labelled.values()))) > MOST_CELLS:
            raise UserError(f"grid: it has {count:,} cells, over {MOST_CELLS:,}; split the study")
        check_layout(path.stem, study.table, study.figures, labelled)
        places = list(_places(base, labelled, selection))
        chosen = [at for at, _, matches in places if selection.admits(matches)]
        axes = {
            axis: {
                k: plain(axis, k, v)
                for k, v in values.items()
                if any(at[axis] == k for at in chosen)
            }
            for axis, values in labelled.items()
        }
        check_study_options(study.options)
        shown = {*study.table.metrics, *(figure.metric for figure in study.figures.values())}
        specs = {
            tuple(at.values()): with_study_options(overlay(spec, preset.override), study.options)
            for at, spec, found in places
            if selection.admits(found)
        }
        cells = []
        for labels, seed in itertools.product(
            itertools.product(*axes.values()), seeds if specs else ()
        ):
            at, spec = dict(zip(axes, labels, strict=True)), specs.get(labels)
            cells.append(
                Cell(at, {}, False) if spec is None else _cell(at, spec | {"seed": seed}, shown)
            )
    matches = {pair for _, _, found in places for pair in found}
    return Expanded(_with_own_metrics(study, cells), axes, seeds, cells, matches)


def _places(
    base: dict[str, Any], labelled: dict[str, dict[str, Any]], selection: Selection
) -> Iterator[tuple[dict[str, str], dict[str, Any], set[tuple[str, str]]]]:
    """The labels, spec and selected names of each combination that no `only` rules out."""
    allowed = {
        (axis, label): labels_allowed(value, labelled)
        for axis, values in labelled.items()
        for label, value in values.items()
    }
    for labels in itertools.product(*labelled.values()):
        at = dict(zip(labelled, labels, strict=True))
        if all(at[axis] in only for place in at.items() for axis, only in allowed[place].items()):
            spec = spec_at(base, {axis: labelled[axis][at[axis]] for axis in at})
            load(spec.get("plugins"))
            yield at, spec, selection.matches(spec)


def _searchable(base: dict[str, Any]) -> dict[str, Any]:
    """A search leaves alone what the spec sets, but a preset's rate is only a default."""
    return base | {"train": {k: v for k, v in base.get("train", {}).items() if k != "lr"}}


def _load(path: Path) -> Study:
    given = read_yaml(path)
    with located(path):
        study = validate(Study, given)
        if study.runs_of is None:
            return study
        if study.base or study.grid or study.presets:
            raise UserError("runs_of: it takes the place of `base`, `grid` and `presets`; keep one")
        if study.options:
            raise UserError(f"options: the runs are {study.runs_of}'s; set them in that study")
        lender = named_file(path.parent, study.runs_of, "runs_of")
        if "runs_of" in read_yaml(lender):
            raise UserError(f"runs_of: {study.runs_of} has no runs of its own; name one that has")
    other = _load(lender)
    return replace(
        study,
        base=other.base,
        grid=other.grid,
        plugins=other.plugins,
        tune=other.tune,
        options=other.options,
        presets=other.presets,
    )


def _with_own_metrics(study: Study, cells: list[Cell]) -> Study:
    """Where each client is scored, plain `accuracy` would not say which mean it is."""
    specs = [spec for cell in cells for spec in cell.specs.values()]
    names = {}
    for metric in ("accuracy", "loss"):
        # Where only some runs have this metric, the others do not decide its name.
        having = [spec for spec in specs if metric in spec.task.metrics] or specs
        reported = {spec.procedure.reported_as(metric, spec.task) for spec in having}
        if len(reported) == 1:
            names[metric] = reported.pop()
    metrics = list(dict.fromkeys(names.get(name, name) for name in study.table.metrics))
    figures = {
        k: replace(f, metric=names.get(f.metric, f.metric)) for k, f in study.figures.items()
    }
    return replace(study, table=replace(study.table, metrics=metrics), figures=figures)


def _cell(at: dict[str, str], given: dict[str, Any], metrics: set[str]) -> Cell:
    try:
        dataset = dataset_of(given).settled(None)
        known = dataset.known if isinstance(dataset, Domains) else {}
        domains = {name: known[name].title for name in getattr(dataset, "names", ())}
        cell = Cell(at, domains, Method.parse(given.get("method") or "fedavg").reads_target)
        variants = {"": given}
        if metrics & LEAVE_ONE_OUT:
            if not domains:
                return replace(cell, reason=f"{dataset.full_title} has no domain to hold out.")
            if isinstance(own := given.get("partition"), dict) and own.get("held_out"):
                raise UserError(
                    "partition.held_out: an out-client metric holds out every domain in turn; "
                    "remove one of the two"
                )
            variants = {d: overlay(given, {"partition": {"held_out": d}}) for d in domains}
        try:
            specs = {domain: resolve(variant) for domain, variant in variants.items()}
        except NotApplicableError as error:
            return replace(cell, reason=error.footnote)
    except UserError as error:
        raise UserError(f"{error} (in the cell {', '.join(at.values())})") from None
    undisturbed = variants.items() if "accuracy-decline" in metrics else ()
    cleans = {d: resolve(v | {"attack": "none", "aggregator": "mean"}) for d, v in undisturbed}
    return replace(cell, specs=specs, cleans=cleans)
