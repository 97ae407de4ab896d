"""Expands a study into its cells: one for each combination of its axes' values, and each seed."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fedcore.core.dataset import Domains
from fedcore.core.method import Method
from fedcore.core.protocol import Fragment
from fedcore.core.spec import Spec
from fedcore.evaluation.metrics import LEAVE_ONE_OUT
from fedcore.runs.overlay import overlay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import dataset_of, resolve
from fedcore.studies.axes import Axes, allowed_labels, by_label, csv_value, spec_at
from fedcore.studies.display import check_display, x_values
from fedcore.studies.layout import check_layout
from fedcore.studies.selection import Matches, Selection
from fedcore.studies.settings import Preset, Seeds
from fedcore.studies.study import Runs, Study, load_study
from fedcore.studies.study_metrics import with_metrics, with_reported_names
from fedcore.studies.study_options import check_study_options, with_study_options
from fedcore.util.errors import NotApplicableError, UserError, located
from fedcore.util.files import reading_from
from fedcore.util.limits import MOST_CELLS
from fedcore.util.options import check


@dataclass(frozen=True)
class Cell:
    """One combination of the axes' values, at one seed.

    An ordinary cell has one spec, under the key "". For an out-client metric it has a spec for
    each domain, which holds that domain out. If the combination has no meaning, it has none.
    """

    at: dict[str, str]  # its label on each axis
    domains: dict[str, str] = field(default_factory=dict)  # its dataset's, with their titles
    reads_target: bool = False  # whether its method sees the images of a held-out domain
    specs: dict[str, Spec] = field(default_factory=dict)
    cleans: dict[str, Spec] = field(default_factory=dict)  # the same without attack or defence
    reason: str | None = None  # the footnote that says why it has no spec


@dataclass(frozen=True)
class Grid:
    """A study with all of its cells under one preset."""

    study: Study
    axes: dict[str, dict[str, str]]  # for each axis, each label's value in a CSV file
    seeds: list[int]
    cells: list[Cell]
    matches: Matches  # the names in the user's selection that this study has

    @functools.cached_property
    def runs(self) -> dict[str, Spec]:
        """The spec of every run that the cells need, by the run's name."""
        specs = (spec for c in self.cells for spec in (*c.specs.values(), *c.cleans.values()))
        return {spec.name: spec for spec in specs}

    @functools.cached_property
    def trends(self) -> dict[str, dict[str, float]]:
        """For each figure of a trend, each run's place on the x axis."""
        figures = self.study.figures.items()
        return {
            name: x_values(f"figures.{name}", figure, self.runs)
            for name, figure in figures
            if figure.kind == "trend"
        }


def expand(
    path: Path, preset_name: str, preset: Preset, seeds: list[int] | None, selection: Selection
) -> Grid:
    """Return the selected cells of the study in this file. Any mistake in it is raised here."""
    study, owner = load_study(path)
    with located(path), reading_from(path.parent):
        changes = study.presets.get(preset_name) or study.presets.get(preset.like or "", Runs())
        base, base_seeds = _base_and_seeds(study, changes, preset)
        grid = study.grid | changes.grid
        study_seeds = grid.pop("seed", base_seeds)
        seeds = seeds or check(Seeds, study_seeds, "grid.seed")
        if len(set(seeds)) < len(seeds):
            raise UserError(f"seed: {seeds} names a seed twice; keep one")
        axes = {axis: by_label(axis, values) for axis, values in grid.items()}
        if (count := len(seeds) * math.prod(map(len, axes.values()))) > MOST_CELLS:
            raise UserError(f"grid: it has {count:,} cells, over {MOST_CELLS:,}; split the study")
        combinations = dict(_combinations(base, axes))
        # These come after the combinations, whose plugins may define the names that they use.
        check_layout(path.stem, study.table, study.figures, axes)
        check_study_options(study.options)
        check_display(study, _axes_of(list(combinations), axes))

        matches = {labels: selection.matches(spec) for labels, spec in combinations.items()}
        chosen = {
            labels: with_study_options(overlay(spec, preset.override), study.options)
            for labels, spec in combinations.items()
            if selection.admits(matches[labels])
        }
        shown_axes = _axes_of(list(chosen), axes)
        cells = []
        for labels, seed in itertools.product(itertools.product(*shown_axes.values()), seeds):
            at = dict(zip(axes, labels, strict=True))
            if labels in chosen:
                cells.append(_cell(at, chosen[labels] | {"seed": seed}, study, owner))
            elif chosen:  # an `only` has left a gap in the table
                cells.append(Cell(at))
    study = with_reported_names(study, [spec for cell in cells for spec in cell.specs.values()])
    study = replace(study, note=f"{study.note} {changes.note}".strip())
    expanded = Grid(study, shown_axes, seeds, cells, set().union(*matches.values()))
    with located(path):
        expanded.trends  # noqa: B018 - a setting that no run has is refused here
    return expanded


def _base_and_seeds(study: Study, changes: Runs, preset: Preset) -> tuple[Fragment, list[int]]:
    """Return the study's `base` over the preset's, and the seeds for a grid that names none."""
    own = overlay({"plugins": study.plugins, "tune": study.tune}, study.base, changes.base)
    load(own.get("plugins"))
    budget = preset.protocols.get(str(own.get("protocol")).lower(), preset)
    defaults = budget.base
    if own.get("tune"):  # a search keeps what the spec sets, but a preset's rate is only a default
        train = {key: value for key, value in defaults.get("train", {}).items() if key != "lr"}
        defaults = defaults | {"train": train}
    base = overlay(defaults, own)
    return base, [base["seed"]] if "seed" in base else budget.seeds


def _combinations(base: Fragment, axes: Axes) -> Iterator[tuple[tuple[str, ...], Fragment]]:
    """Yield the labels and the spec of each combination that no `only` rules out."""
    allowed = {
        (axis, label): allowed_labels(value, axes)
        for axis, values in axes.items()
        for label, value in values.items()
    }
    for labels in itertools.product(*axes.values()):
        at = dict(zip(axes, labels, strict=True))
        if all(at[axis] in only for place in at.items() for axis, only in allowed[place].items()):
            spec = spec_at(base, {axis: axes[axis][at[axis]] for axis in at})
            load(spec.get("plugins"))
            yield labels, spec


def _axes_of(combinations: list[tuple[str, ...]], axes: Axes) -> dict[str, dict[str, str]]:
    """Return for each axis the labels that these combinations use, with their CSV values."""
    shown = {}
    for index, (axis, values) in enumerate(axes.items()):
        used = {labels[index] for labels in combinations}
        shown[axis] = {key: csv_value(axis, key, values[key]) for key in values if key in used}
    return shown


def _cell(at: dict[str, str], given: dict[str, Any], study: Study, owner: Study) -> Cell:
    """Resolve the runs that one cell needs for the metrics that the study shows."""
    try:
        dataset = dataset_of(given).settled(None)
        # The owner's metrics, so that a study with `runs_of` has the very same runs.
        given = with_metrics(given, dataset, owner.shown_metrics)
        known = dataset.known if isinstance(dataset, Domains) else {}
        domains = {name: known[name].title for name in getattr(dataset, "names", ())}
        cell = Cell(at, domains, Method.parse(given.get("method") or "fedavg").reads_target)
        variants = {"": given}
        if study.shown_metrics & LEAVE_ONE_OUT:
            if not domains:
                return replace(cell, reason=f"{dataset.full_title} has no domain to hold out.")
            if isinstance(partition := given.get("partition"), dict) and partition.get("held_out"):
                raise UserError(
                    "partition.held_out: an out-client metric holds out every domain in turn; "
                    "remove one of the two"
                )
            variants = {d: overlay(given, {"partition": {"held_out": d}}) for d in domains}
        try:
            cell = replace(cell, specs={d: resolve(spec) for d, spec in variants.items()})
        except NotApplicableError as error:
            return replace(cell, reason=error.footnote)
    except UserError as error:
        raise UserError(f"{error} (in the cell {', '.join(at.values())})") from None
    if "accuracy-decline" not in study.shown_metrics:
        return cell
    clean = {"attack": "none", "aggregator": "mean"}
    return replace(cell, cleans={d: resolve(spec | clean) for d, spec in variants.items()})
