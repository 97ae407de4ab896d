"""A study: a grid of runs, and the table and figures made from them."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fedcore.component import name_and_options
from fedcore.data.datasets import Domains
from fedcore.errors import NotApplicableError, UserError, located, suggest
from fedcore.evaluation.metrics import BY_DOMAIN, IN_FEDERATION, LEAVE_ONE_OUT, METRICS
from fedcore.files import read_yaml
from fedcore.methods import Method
from fedcore.options import Options, validate
from fedcore.pipeline.settings import Names, Preset
from fedcore.spec import KEYS, KINDS, Spec, dataset_of, overlay, resolve

Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]

# An axis is a key of the spec, a dotted option such as `train.lr`, or one of these.
_SHORTHANDS = {
    "beta": ("partition.beta", "β"),
    "ratio": ("attack.ratio", "Υ"),
    "clients": ("partition.clients", "K"),
    "sample_rate": ("train.sample_rate", "s"),
}
_NEEDS = {"curves": ["compare"], "heatmap": ["compare", "across"], "bars": ["compare", "across"]}


@dataclass(frozen=True)
class Runs(Options):
    base: dict[str, Any] = field(default_factory=dict)
    grid: Grid = field(default_factory=dict)


@dataclass(frozen=True)
class TableLayout(Options):
    rows: Names
    metrics: Names = field(default_factory=lambda: ["accuracy"])
    columns: Names = field(default_factory=lambda: ["metric"])
    panels: list[str] = field(default_factory=list)
    worst_over: str | None = None


@dataclass(frozen=True)
class FigureLayout(Options):
    kind: Literal["curves", "heatmap", "bars", "clients", "labels", "samples"]
    caption: str
    compare: str | None = None
    across: str | None = None
    metric: str = "accuracy"
    panels: list[str] = field(default_factory=list)
    where: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Study(Runs):
    title: str
    table: TableLayout
    caption: str = ""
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


def expand(path: Path, preset_name: str, preset: Preset, seeds: list[int] | None) -> Expanded:
    """Every cell of the study's grid under a preset. Any mistake in the file is raised here."""
    given = read_yaml(path)
    with located(path):
        study = validate(Study, given)
        narrowed = study.presets.get(preset_name, Runs())
        base = overlay(preset.base, study.base, narrowed.base)
        grid = study.grid | narrowed.grid
        own_seeds = grid.pop("seed", [base["seed"]] if "seed" in base else preset.seeds)
        seeds = seeds or own_seeds
        if any(seeds.count(seed) > 1 for seed in seeds):
            raise UserError(f"seed: {seeds} names a seed twice; keep one")
        labelled = {axis: _labelled(axis, values) for axis, values in grid.items()}
        _check_layout(study, path.stem, labelled)
        shown = {*study.table.metrics, *(figure.metric for figure in study.figures.values())}
        cells = []
        for labels, seed in itertools.product(itertools.product(*labelled.values()), seeds):
            at = dict(zip(grid, labels, strict=True))
            spec = _spec_at(base, {axis: labelled[axis][at[axis]] for axis in at})
            cells.append(_cell(at, spec | {"seed": seed}, shown))
    axes = {
        a: {label: _plain(a, v) for label, v in values.items()} for a, values in labelled.items()
    }
    return Expanded(study, axes, seeds, cells)


def label_of(axis: str, value: Any) -> str:
    """A value as tables and figures print it, with any options that the study gave."""
    if axis != "method" and axis not in KINDS:
        return f"{_SHORTHANDS.get(axis, (axis, axis))[1]} = {_plain(axis, value)}"
    parts = Method.parse(value).parts if axis == "method" else [KINDS[axis].parse(value)]
    return "-".join(part.full_title for part in parts) + _options_text(axis, value)


def _plain(axis: str, value: Any) -> str:
    if axis == "method" or axis in KINDS:
        name = Method.parse(value).name if axis == "method" else KINDS[axis].parse(value).full_name
        return name + _options_text(axis, value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _options_text(axis: str, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    given = (pair for item in items for pair in name_and_options(item, axis)[1].items())
    options = [
        f"{key}={'/'.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in given
        if key != "nnm"
    ]
    return f" ({', '.join(options)})" if options else ""


def _labelled(axis: str, values: list[Any]) -> dict[str, Any]:
    if axis not in _SHORTHANDS and axis.partition(".")[0] not in KEYS:
        raise UserError(f"grid.{axis}: unknown axis; {suggest(axis, [*KEYS, *_SHORTHANDS])}")
    with located("grid"):
        labelled = {label_of(axis, value): value for value in values}
    if len(labelled) < len(values):
        raise UserError(f"grid.{axis}: a value is listed twice; keep one")
    return labelled


def _spec_at(base: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    components, options = [], []
    for axis, value in values.items():
        key, _, option = _SHORTHANDS.get(axis, (axis, axis))[0].partition(".")
        if option:
            options.append({key: {option: value}})
        else:
            components.append({key: value})
    return overlay(base, *components, *options)


def _cell(at: dict[str, str], given: dict[str, Any], metrics: set[str]) -> Cell:
    try:
        dataset = dataset_of(given).settled(None)
        known = dataset.known if isinstance(dataset, Domains) else {}
        domains = {name: known[name].title for name in getattr(dataset, "names", ())}
        cell = Cell(at, domains, Method.parse(given.get("method") or "fedavg").reads_target)
        variants = {"": given}
        if metrics & LEAVE_ONE_OUT:
            if not domains:
                return replace(cell, reason=f"{dataset.title} has no domain to hold out.")
            if isinstance(own := given.get("partition"), dict) and own.get("held_out"):
                raise UserError(
                    "partition.held_out: an out-client metric holds out every domain in turn; "
                    "remove one of the two"
                )
            variants = {d: overlay(given, {"partition": {"held_out": d}}) for d in domains}
        try:
            specs = {domain: resolve(variant) for domain, variant in variants.items()}
        except NotApplicableError as error:
            return replace(cell, reason=str(error))
    except UserError as error:
        raise UserError(f"{error} (in the cell {', '.join(at.values())})") from None
    undisturbed = variants.items() if "accuracy-decline" in metrics else ()
    cleans = {d: resolve(v | {"attack": "none", "aggregator": "mean"}) for d, v in undisturbed}
    return replace(cell, specs=specs, cleans=cleans)


def _check_layout(study: Study, name: str, axes: dict[str, dict[str, Any]]) -> None:
    def require(key: str, names: list[str | None], known: list[str]) -> None:
        for word in names:
            if word is not None and word not in known:
                raise UserError(f"{key}: unknown name '{word}'; {suggest(word, known)}")

    for word in (name, *study.figures):
        if not re.fullmatch(r"[\w-]+", word):
            raise UserError(f"'{word}' will name files; use only letters, digits, _ and -")
    table = study.table
    placed = [*table.panels, *table.rows, *table.columns]
    require("table", [*placed], [*axes, "metric"])
    require("table.worst_over", [table.worst_over], [axis for axis in placed if axis in axes])
    require("table.metrics", [*table.metrics], list(METRICS))
    shown = {*table.metrics, *(f.metric for f in study.figures.values() if f.metric != "accuracy")}
    if shown & LEAVE_ONE_OUT and (others := shown & IN_FEDERATION):
        raise UserError(
            f"table.metrics: {min(others)} needs every domain to take part, and "
            f"{min(shown & LEAVE_ONE_OUT)} holds one out; put them in two studies"
        )
    for axis in [*axes, "metric"]:
        if placed.count(axis) > 1 or (len(axes.get(axis, ())) > 1 and axis not in placed):
            raise UserError(f"table: put '{axis}' in exactly one of `rows`, `columns` and `panels`")
    for figure_name, figure in study.figures.items():
        key = f"figures.{figure_name}"
        require(key, [figure.compare, figure.across, *figure.panels, *figure.where], list(axes))
        known = [n for n, metric in METRICS.items() if metric.by_round or figure.kind != "curves"]
        require(f"{key}.metric", [figure.metric], [name for name in known if name not in BY_DOMAIN])
        for option in ("compare", "across"):
            if (needed := option in _NEEDS.get(figure.kind, ())) != bool(getattr(figure, option)):
                mend = "needs it; add it" if needed else "takes none; remove it"
                raise UserError(f"{key}.{option}: the kind '{figure.kind}' {mend}")
        for axis, value in figure.where.items():
            require(f"{key}.where.{axis}", [label_of(axis, value)], list(axes[axis]))
