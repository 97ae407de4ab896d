"""Builds a study's table from its results: each cell's mean over seeds, and its footnotes."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fedcore.evaluation.metrics import BY_DOMAIN, METRICS, Description
from fedcore.report.by_client import client_labels, values_by_client
from fedcore.report.captions import caption_of, notes_of, own_text
from fedcore.report.collected import NOT_APPLICABLE, Collected
from fedcore.report.ranking import best_first, compared_with, with_best_marked, worst_cases
from fedcore.report.table import MARKS, WORST, Entry, Labels, Panel, Table
from fedcore.report.zero_loss import losses_by_run, zero_loss_notes
from fedcore.util.grouping import grouped

_ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}
_TARGET_USE = {"Without target data": "unseen", "With unlabelled target images": "unlabelled"}


def build_table(study: Collected) -> Table:
    """Lay out a study's results as the `table` key of its file asks."""
    manifest, layout = study.manifest, study.manifest["table"]
    metrics = _metric_headings(study)
    known = manifest["axes"] | {"metric": metrics, "target": _TARGET_USE}
    panel_axes, row_axes, column_axes = (list(layout[k]) for k in ("panels", "rows", "columns"))
    if "metric" not in (*panel_axes, *row_axes, *column_axes):
        (column_axes if len(metrics) > 1 else panel_axes).append("metric")
    by_client = "client" in (*panel_axes, *row_axes, *column_axes) and "client" not in known
    values_of = partial(values_by_client, study) if by_client else study.values
    if by_client:
        known["client"] = client_labels(study)

    values = pd.concat([values_of(name).assign(metric=text) for text, name in metrics.items()])
    if "method" in row_axes and values["reads_target"].nunique() > 1:
        # Methods that see the target's images are ranked apart from those that do not.
        without_target, with_target = _TARGET_USE
        values["target"] = values["reads_target"].map({False: without_target, True: with_target})
        row_axes.insert(-1, "target")
    axes = {axis: dict(known[axis]) for axis in (*panel_axes, *row_axes, *column_axes)}
    entries = _entries(study, values, axes)
    if worst_over := layout["worst_over"]:
        position, is_named = list(axes).index(worst_over), layout.get("name_worst", False)
        entries |= worst_cases(entries, position, axes[worst_over], is_named)
        axes[worst_over][WORST] = "worst-case"

    def combinations(names: list[str]) -> list[Labels]:
        return list(itertools.product(*(_in_order(axes[name], layout) for name in names)))

    # Clients are no rivals, so in their rows the columns are compared.
    across = by_client and row_axes[-1] == "client"
    places, columns = combinations(panel_axes), combinations(column_axes)
    rows = [row for row in combinations(row_axes) if places[0] + row + columns[0] in entries]
    names, panels = display_names(study), []
    for at in places:
        panel = with_best_marked(
            _panel(entries, at, rows, columns), across, layout.get("bold", "best")
        )
        panel = best_first(panel) if layout.get("order") == "best" else panel
        panels.append(_captioned(compared_with(layout["baseline"], panel), study, names))
    fixed = [next(iter(labels)) for axis, labels in manifest["axes"].items() if axis not in axes]
    compared = [axis for axis in column_axes if axis != "metric"] if across else row_axes
    return Table(
        name=manifest["study"],
        title=manifest["title"],
        preset=manifest["preset"],
        notes=notes_of(study, [names.get(x, x) for x in fixed], "row" if across else "block"),
        axes=axes,
        row_title=row_axes[-1][:1].upper() + row_axes[-1][1:],
        panels=panels,
        baseline=layout["baseline"],
        narrowed=manifest["narrowed"],
        compared=compared[-1] if compared else "metric",
        names=names,
        highlighted=layout.get("highlight", ()),
        width=layout.get("width", "auto"),
        label=layout.get("label"),
    )


def display_names(study: Collected) -> dict[str, str]:
    """Return what the study wants printed in the place of a label or of a metric's heading."""
    given = study.manifest["table"].get("names", {})
    names = {label: own_text(study, name) for label, name in given.items()}
    for heading, metric in _metric_headings(study).items():
        if metric in names:
            names[heading] = names[metric] + _ARROWS[METRICS[metric].better]
    return names


def _entries(
    study: Collected, values: pd.DataFrame, axes: dict[str, dict[str, str]]
) -> dict[Labels, Entry]:
    """Summarise the seeds of each cell."""
    entries, losses = {}, losses_by_run(study.metrics)
    decimals = study.manifest["table"].get("decimals")
    records = values.to_dict("records")
    for at, seeds in grouped(records, lambda row: tuple(row[axis] for axis in axes)).items():
        runs = tuple(run for seed in seeds for run in seed["runs"])
        notes = [note for run in runs for note in study.manifest["notes"].get(run, [])]
        notes += filter(None, (seed.get("remark") for seed in seeds))
        name = axes["metric"][seeds[0]["metric"]].partition("/")[0]
        metric, digits = (
            METRICS[name],
            decimals.get(name) if isinstance(decimals, dict) else decimals,
        )
        if digits is not None and (
            metric.digits or isinstance(decimals, dict)
        ):  # counts stay whole
            metric = metric._replace(digits=digits)
        entry = _summarise(seeds, metric, notes + zero_loss_notes(name, list(runs), losses))
        entries[at] = replace(entry, runs=runs)
    return entries


def _in_order(labels: Collection[str], layout: dict[str, Any]) -> list[str]:
    """Return an axis's labels, with those first that the study's `order` lists."""
    order = layout.get("order") or []
    first = [label for label in order if label in labels] if order != "best" else []
    return list(dict.fromkeys([*first, *labels]))


def _captioned(panel: Panel, study: Collected, names: dict[str, str]) -> Panel:
    title, at = (
        own_text(study, study.manifest["title"]),
        ", ".join(names.get(x, x) for x in panel.at),
    )
    heading = f"{title}: {at}" if at else title
    runs = (run for entry in panel.entries.values() for run in entry.runs)
    own_at = at if study.manifest["table"]["panels"] else ""
    return replace(panel, heading=heading, caption=caption_of(study, heading, own_at, runs))


def _metric_headings(study: Collected) -> dict[str, str]:
    """Return each heading, and its metric as `Collected.values` names it."""
    planned = [cell for cell in study.manifest["cells"] if cell["specs"] or cell["reason"]]
    found: dict[str, str] = {}
    for name in study.manifest["table"]["metrics"]:
        arrow = _ARROWS[METRICS[name].better]
        titles = {}
        if name in BY_DOMAIN:
            titles = {f"{name}/{domain}": title for domain, title in study.domains().items()}
        if not titles or not all(cell["domains"] for cell in planned):
            titles[name] = METRICS[name].title  # a dataset without domains has its n/a here
        for key, title in titles.items():
            heading = title + arrow
            found[f"{title} ({name}){arrow}" if heading in found else heading] = key
    return found


def _summarise(seeds: list[dict[str, Any]], metric: Description, notes: list[str]) -> Entry:
    """Turn a cell's rows of `Collected.values` into its entry.

    One diverged seed marks the whole cell, as a mean of the others would flatter the method.
    """
    counts, planned = Counter(seed["status"] for seed in seeds), len(seeds)
    status = next(s for s in ("diverged", "completed", *MARKS) if s in counts)
    entry = Entry(metric, status, counts[status], planned)
    if status == NOT_APPLICABLE:
        entry = replace(entry, requested=any(seed["requested"] for seed in seeds))
        reasons = tuple(dict.fromkeys(seed["reason"] for seed in seeds if seed["reason"]))
        entry, notes = replace(entry, reasons=reasons), [*notes, *reasons]
    elif status == "completed":
        values = np.array([seed["value"] for seed in seeds if seed["status"] == status])
        sd = float(values.std(ddof=1)) if len(values) > 1 else None
        by_seed = tuple(seed["value"] for seed in seeds)
        entry = replace(entry, mean=float(values.mean()), sd=sd, by_seed=by_seed)
        if entry.seeds < planned:
            failed = f"; {counts['failed']} failed" if "failed" in counts else ""
            notes = [*notes, f"From {entry.seeds} of {planned} seeds{failed}."]
    return replace(entry, notes=tuple(dict.fromkeys(notes)))


def _panel(
    entries: dict[Labels, Entry], at: Labels, rows: list[Labels], columns: list[Labels]
) -> Panel:
    """Leave out the rows and columns never asked for, such as another dataset's domains."""
    places = itertools.product(rows, columns)
    if requested := [(row, col) for row, col in places if entries[at + row + col].requested]:
        used_rows, used_columns = map(set, zip(*requested, strict=True))
        rows = [row for row in rows if row in used_rows]
        columns = [column for column in columns if column in used_columns]
    cells = {(row, col): entries[at + row + col] for row, col in itertools.product(rows, columns)}
    return Panel(at, rows, columns, cells)
