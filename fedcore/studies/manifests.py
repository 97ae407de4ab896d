"""A manifest lists all that decides a study's table and figures, apart from the results."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from fedcore.studies import missing_data, paths
from fedcore.studies.axes import label_of
from fedcore.studies.display import labels_meant
from fedcore.studies.grid import Grid
from fedcore.studies.study_metrics import metric_components

Manifest = dict[str, Any]


def of_grid(grid: Grid) -> Manifest:
    """Return the study's layout, axes and cells as plain data, with each spec as its run's name."""
    study, table = grid.study, dataclasses.asdict(grid.study.table)
    if study.table.baseline is not None:
        table["baseline"] = label_of(study.table.rows[-1], study.table.baseline)
    table |= _display(grid)
    figures = {name: dataclasses.asdict(figure) for name, figure in study.figures.items()}
    for figure in figures.values():
        figure["where"] = {axis: label_of(axis, value) for axis, value in figure["where"].items()}
    for name, values in grid.trends.items():
        across = figures[name]["across"] or figures[name]["against"]
        figures[name] |= {"x": values, "across": across}
    plugins = {entry for spec in grid.runs.values() for entry in spec.plugins}
    # The table needs a metric's title even if the metric suits none of the runs.
    plugins |= {each.origin.entry for each in metric_components(study.shown_metrics) if each.origin}
    cells = [dict(vars(cell)) for cell in grid.cells]
    for cell in cells:
        for key in ("specs", "cleans"):
            cell[key] = {domain: spec.name for domain, spec in cell[key].items()}
    return {
        "title": study.title,
        "caption": study.caption,
        "note": study.note,
        "track": study.track,
        "seeds": grid.seeds,
        "axes": grid.axes,
        "plugins": sorted(plugins),
        "datasets": {run: spec.dataset.full_title for run, spec in grid.runs.items()},
        "data": {run: [spec.partition_name, spec.dataset.key] for run, spec in grid.runs.items()},
        "table": table,
        "figures": figures,
        "cells": cells,
    }


def _display(grid: Grid) -> dict[str, Any]:
    """Return the table's `names`, `order` and `highlight` by label."""
    table = grid.study.table

    def labels(words: Any) -> list[str]:
        return [label for word in words for label in labels_meant(word, grid.axes) or [str(word)]]

    return {
        "names": {label: name for word, name in table.names.items() for label in labels([word])},
        "order": table.order if table.order == "best" else labels(table.order),
        "highlight": labels(table.highlight),
    }


def as_built(study: str) -> Manifest:
    """Return the manifest of the study's present table, or an empty one if there is none."""
    try:
        return json.loads(paths.collected(study).read_bytes())
    except (OSError, ValueError):
        return {}


def after_downloads(path: Path) -> Manifest:
    """Read a planned manifest, and move the runs whose data is missing to `without_data`."""
    manifest = json.loads(path.read_bytes())
    manifest["without_data"] = without = {}
    for run, listings in manifest.pop("waits_for", {}).items():
        missing = missing_data.among(map(Path, listings))
        if missing and not paths.result(run).exists():
            without[run] = [each.title for each in missing]
    manifest["runs"] = [run for run in manifest["runs"] if run not in without]
    return manifest
