"""A manifest is all that decides a study's table and figures, apart from the results themselves."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from fedcore.studies import missing_data, paths
from fedcore.studies.axes import label_of
from fedcore.studies.study import Expanded
from fedcore.util.files import digest

Manifest = dict[str, Any]


def of_grid(each: Expanded) -> Manifest:
    table, runs = each.study.table, each.runs
    figures = {
        key: dataclasses.asdict(figure)
        | {"where": {axis: label_of(axis, value) for axis, value in figure.where.items()}}
        for key, figure in each.study.figures.items()
    }
    return {
        "title": each.study.title,
        "caption": each.study.caption,
        "seeds": each.seeds,
        "axes": each.axes,
        "plugins": sorted({entry for spec in runs.values() for entry in spec.plugins}),
        "datasets": {run: spec.dataset.full_title for run, spec in runs.items()},
        "table": dataclasses.asdict(table)
        | {"baseline": table.baseline and label_of(table.rows[-1], table.baseline)},
        "figures": figures,
        "cells": [
            vars(cell)
            | {
                key: {domain: spec.name for domain, spec in getattr(cell, key).items()}
                for key in ("specs", "cleans")
            }
            for cell in each.cells
        ],
    }


def sealed(manifest: Manifest) -> Manifest:
    return manifest | {"digest": digest(json.dumps(manifest))}


def as_built(study: str) -> Manifest:
    """That of the table which is there now, if any."""
    try:
        return json.loads(paths.collected(study).read_bytes())
    except (OSError, ValueError):
        return {}


def after_downloads(path: Path) -> Manifest:
    """A planned manifest, less the runs whose data turned out to be missing."""
    manifest = json.loads(path.read_bytes())
    manifest["without_data"] = without = {}
    for run, listings in manifest.pop("waits_for", {}).items():
        missing = missing_data.among(map(Path, listings))
        if missing and not paths.result(run).exists():
            without[run] = [each.title for each in missing]
    manifest["runs"] = [run for run in manifest["runs"] if run not in without]
    return manifest
