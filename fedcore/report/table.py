"""Builds a study's table: each cell's mean over seeds, its rank and its footnotes."""

import itertools
import math
from dataclasses import dataclass, field, replace

import pandas as pd

from fedcore.evaluation.metrics import BY_DOMAIN, METRICS, Description
from fedcore.report.collected import NOT_APPLICABLE, WORST_FIRST, Collected
from fedcore.report.comparison import Difference, paired_difference
from fedcore.report.zero_loss import losses_by_run, zero_loss_notes
from fedcore.studies.origins import origin_in_words

WORST = "Worst case"
MARKS = {
    "diverged": "div.",
    "failed": "failed",
    "no data": "no data",
    "missing": "–",
    NOT_APPLICABLE: "n/a",
}
_TARGET_USE = {"Without target data": "unseen", "With unlabelled target images": "unlabelled"}

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """One cell of a table, summarised over its seeds."""

    metric: Description
    status: str  # completed, or a key of MARKS
    seeds: int  # how many seeds have this status
    planned: int  # how many seeds the study has
    mean: float | None = None
    sd: float | None = None  # the sample standard deviation; None for one seed
    notes: tuple[str, ...] = ()
    requested: bool = True  # false for a place in the grid that the study never asked to fill
    rank: int | None = None  # 1 or 2 for the best two of its block and column
    by_seed: tuple[float, ...] = ()
    difference: Difference | None = None  # from the baseline
    worst_of: str = ""  # for a worst case, the label of the cell that it repeats

    def score(self) -> float:
        """Return the mean as printed, with the sign that makes higher better. No mean is worst."""
        if self.mean is None:
            return -math.inf
        metric = self.metric
        printed = float(f"{self.mean:.3g}") if metric.prefixed else round(self.mean, metric.digits)
        return printed if metric.better == "higher" else -printed


@dataclass(frozen=True)
class Panel:
    """One grid of a table. A study with `table.panels` has several."""

    at: Labels  # its label on each of the axes that make panels
    rows: list[Labels]  # rows that differ only in their last label form a block
    columns: list[Labels]
    entries: dict[tuple[Labels, Labels], Entry]
    # With a baseline: for each metric, each row's average rank in its block.
    ranks: dict[Description, dict[Labels, float]] = field(default_factory=dict)

    def blocks(self) -> list[tuple[Labels, list[Labels]]]:
        """Return the labels that the rows of each block share, and those rows."""
        return [(at, list(rows)) for at, rows in itertools.groupby(self.rows, lambda r: r[:-1])]


@dataclass(frozen=True)
class Table:
    """A study's table as numbers. `render.py` writes it in each format."""

    name: str
    title: str
    preset: str
    caption: str
    axes: dict[str, dict[str, str]]  # in the order panels, rows, columns; label to plain value
    row_title: str
    panels: list[Panel]
    baseline: str | None = None
    narrowed: str = ""

    @property
    def origin(self) -> str:
        return origin_in_words(self.preset, self.narrowed)


def build_table(study: Collected) -> Table:
    """Lay out a study's results as the `table` key of its file asks."""
    manifest, layout = study.manifest, study.manifest["table"]
    metrics = _metric_headings(study)
    known = manifest["axes"] | {"metric": metrics, "target": _TARGET_USE}
    panel_axes, row_axes, column_axes = (list(layout[k]) for k in ("panels", "rows", "columns"))
    if "metric" not in (*panel_axes, *row_axes, *column_axes):
        (column_axes if len(metrics) > 1 else panel_axes).append("metric")

    values = pd.concat([study.values(name).assign(metric=text) for text, name in metrics.items()])
    if "method" in row_axes and values["reads_target"].nunique() > 1:
        # Methods that see the target's images are ranked apart from those that do not.
        without_target, with_target = _TARGET_USE
        values["target"] = values["reads_target"].map({False: without_target, True: with_target})
        row_axes.insert(-1, "target")
    axes = {axis: dict(known[axis]) for axis in (*panel_axes, *row_axes, *column_axes)}

    entries, losses = {}, losses_by_run(study.metrics)
    for at, seeds in values.groupby(list(axes), sort=False):
        runs = list(itertools.chain(*seeds["runs"]))
        notes = [note for run in runs for note in manifest["notes"].get(run, [])]
        name = metrics[seeds["metric"].iloc[0]].partition("/")[0]
        metric = METRICS[name]
        entries[at] = _summarise(seeds, metric, notes + zero_loss_notes(name, runs, losses))
    if worst_over := layout["worst_over"]:
        position, is_named = list(axes).index(worst_over), layout.get("name_worst", False)
        entries |= _worst_cases(entries, position, axes[worst_over], is_named)
        axes[worst_over][WORST] = "worst-case"

    def combinations(names: list[str]) -> list[Labels]:
        return list(itertools.product(*(axes[name] for name in names)))

    places, columns = combinations(panel_axes), combinations(column_axes)
    rows = [row for row in combinations(row_axes) if places[0] + row + columns[0] in entries]
    panels = [_with_best_marked(_panel(entries, at, rows, columns)) for at in places]
    fixed = [next(iter(labels)) for axis, labels in manifest["axes"].items() if axis not in axes]
    return Table(
        name=manifest["study"],
        title=manifest["title"],
        preset=manifest["preset"],
        caption=_caption(study, fixed),
        axes=axes,
        row_title=row_axes[-1][:1].upper() + row_axes[-1][1:],
        panels=[_compared_with(layout["baseline"], panel) for panel in panels],
        baseline=layout["baseline"],
        narrowed=manifest["narrowed"],
    )


def _metric_headings(study: Collected) -> dict[str, str]:
    """Return each heading, and its metric as `Collected.values` names it."""
    planned = [cell for cell in study.manifest["cells"] if cell["specs"] or cell["reason"]]
    found: dict[str, str] = {}
    for name in study.manifest["table"]["metrics"]:
        arrow = {"higher": " ↑", "lower": " ↓", None: ""}[METRICS[name].better]
        titles = {}
        if name in BY_DOMAIN:
            titles = {f"{name}/{domain}": title for domain, title in study.domains().items()}
        if not titles or not all(cell["domains"] for cell in planned):
            titles[name] = METRICS[name].title  # a dataset without domains has its n/a here
        for key, title in titles.items():
            heading = title + arrow
            found[f"{title} ({name}){arrow}" if heading in found else heading] = key
    return found


def _summarise(seeds: pd.DataFrame, metric: Description, notes: list[str]) -> Entry:
    """Turn a cell's rows of `Collected.values` into its entry.

    One diverged seed marks the whole cell, as a mean of the others would flatter the method.
    """
    counts, planned = seeds["status"].value_counts(), len(seeds)
    status = next(s for s in ("diverged", "completed", *MARKS) if s in counts)
    entry = Entry(metric, status, int(counts[status]), planned)
    if status == NOT_APPLICABLE:
        entry = replace(entry, requested=bool(seeds["requested"].any()))
        notes = [*notes, *filter(None, seeds["reason"])]
    elif status == "completed":
        values = seeds.loc[seeds["status"] == status, "value"]
        sd = values.std() if len(values) > 1 else None
        entry = replace(entry, mean=values.mean(), sd=sd, by_seed=tuple(seeds["value"]))
        if entry.seeds < planned:
            failed = f"; {counts['failed']} failed" if "failed" in counts else ""
            notes = [*notes, f"From {entry.seeds} of {planned} seeds{failed}."]
    return replace(entry, notes=tuple(dict.fromkeys(notes)))


def _worst_cases(
    entries: dict[Labels, Entry], position: int, values: dict[str, str], is_named: bool
) -> dict[Labels, Entry]:
    """Return the worst entries along the axis at this position. `none` counts only if alone."""
    groups: dict[Labels, list[Entry]] = {}
    for at, entry in entries.items():
        group = groups.setdefault((*at[:position], WORST, *at[position + 1 :]), [])
        if values[at[position]].split()[0] != "none" or len(values) == 1:
            group.append(replace(entry, worst_of=at[position]) if is_named else entry)

    def worst_first(entry: Entry) -> tuple[int, bool, float]:
        return WORST_FIRST.index(entry.status), not entry.requested, entry.score()

    return {at: min(group, key=worst_first) for at, group in groups.items()}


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


def _with_best_marked(panel: Panel) -> Panel:
    """Rank the best two of each block and column. Equal printed means share a rank."""
    entries = dict(panel.entries)
    metrics = {entry.metric for entry in entries.values() if entry.metric.better}
    for (_, rows), column, metric in itertools.product(panel.blocks(), panel.columns, metrics):
        rivals = {row: entries[row, column] for row in rows}
        scores = {r: e.score() for r, e in rivals.items() if e.metric == metric and e.by_seed}
        order = sorted(set(scores.values()), reverse=True)
        for row, score in scores.items():
            if len(order) > 1 and score in order[:2]:
                entries[row, column] = replace(rivals[row], rank=order.index(score) + 1)
    return replace(panel, entries=entries)


def _compared_with(baseline: str | None, panel: Panel) -> Panel:
    """Add differences and average ranks to each block that has the baseline among its rows."""
    entries = dict(panel.entries)
    ranks: dict[Description, dict[Labels, float]] = {}
    for block, rows in panel.blocks():
        if baseline is None or (*block, baseline) not in rows:
            continue
        for row, column in itertools.product(rows, panel.columns):
            entry, theirs = entries[row, column], entries[(*block, baseline), column]
            if row[-1] != baseline and entry.metric.better:
                difference = paired_difference(entry.by_seed, theirs.by_seed)
                entries[row, column] = replace(entry, difference=difference)
        by_metric: dict[Description, list[list[Entry]]] = {}
        for column in panel.columns:
            own = [entries[row, column] for row in rows]
            applies = any(entry.status != NOT_APPLICABLE for entry in own)
            if applies and own[0].metric.better and WORST not in column:
                by_metric.setdefault(own[0].metric, []).append(own)
        for metric, columns in by_metric.items():
            ranks[metric] = ranks.get(metric, {}) | _average_ranks(rows, columns)
    return replace(panel, entries=entries, ranks=ranks)


def _average_ranks(rows: list[Labels], columns: list[list[Entry]]) -> dict[Labels, float]:
    """Average each row's rank over the columns in which every row that has run at all has run.

    Ties share a rank, and a diverged cell is last.
    """

    def score(entry: Entry) -> float:
        return entry.score() if entry.status in ("completed", "diverged") else math.nan

    scores = pd.DataFrame([list(map(score, column)) for column in columns]).T
    scores = scores.dropna(how="all").dropna(axis="columns")
    ranks = scores.rank(ascending=False).mean(axis="columns").dropna()
    return {rows[index]: rank for index, rank in ranks.items()}


def _caption(study: Collected, fixed_labels: list[str]) -> str:
    manifest = study.manifest
    metrics = [METRICS[name] for name in manifest["table"]["metrics"]]
    baseline = manifest["table"]["baseline"]
    sentences = [manifest["caption"].strip()]
    sentences += [f"{metric.title}: {metric.meaning}." for metric in metrics]
    if len(manifest["seeds"]) > 1:
        sentences.append("Mean ± standard deviation over seeds.")
    if any(metric.prefixed for metric in metrics):
        sentences.append("k, M, G, T and P are powers of 1000.")
    if any(metric.better for metric in metrics):
        sentences.append("The best of a block is in bold and the second is underlined.")
    if baseline and baseline not in manifest["axes"].get(manifest["table"]["rows"][-1], ()):
        sentences.append(f"The baseline, {baseline}, is not among these runs.")
    return " ".join([*sentences, study.caption_ending(fixed_labels)]).lstrip()
