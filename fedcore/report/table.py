"""A study's table as a value: cells summarised over seeds, ranked and annotated."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

import pandas as pd

from fedcore.core.task import Metric
from fedcore.evaluation.metrics import BY_DOMAIN, METRICS
from fedcore.report.collected import WORST_FIRST, Collected
from fedcore.report.comparison import Difference, average_ranks, paired
from fedcore.report.zero_loss import losses_by_run, zero_loss_notes
from fedcore.studies.origins import origin_in_words

WORST = "Worst case"
MARKS = {
    "diverged": "div.",
    "failed": "failed",
    "no data": "no data",
    "missing": "–",
    "not applicable": "n/a",
}
_LEGEND = {
    "diverged": "div.: training diverged (in brackets, in how many of the seeds).",
    "failed": "failed: its jobs ended in an error; `fedcore status` names their logs.",
    "no data": "no data: a dataset could not be had; `fedcore status` says how to get it.",
    "missing": "–: not run yet.",
    "not applicable": "n/a: not applicable.",
}

_TARGET_USE = {"Without target data": "unseen", "With unlabelled target images": "unlabelled"}

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    metric: Metric
    status: str  # completed, or a key of MARKS
    seeds: int  # that have this status
    planned: int
    mean: float | None = None
    sd: float | None = None  # the sample standard deviation; None for one seed
    notes: tuple[str, ...] = ()
    refused: bool = False  # the run itself has no meaning, and a note says why
    rank: int | None = None  # 1 or 2 for the best two of its block and column
    by_seed: tuple[float, ...] = ()
    difference: Difference | None = None  # from the baseline

    def says_anything(self) -> bool:
        return self.status != "not applicable" or self.refused

    def merit(self) -> float:
        """The mean as printed, with the sign that makes higher better."""
        assert self.mean is not None
        metric = self.metric
        printed = float(f"{self.mean:.3g}") if metric.prefixed else round(self.mean, metric.digits)
        return printed if metric.better == "higher" else -printed


@dataclass(frozen=True)
class Panel:
    at: Labels
    rows: list[Labels]  # rows that differ only in their last label form a block
    columns: list[Labels]
    entries: dict[tuple[Labels, Labels], Entry]
    # With a baseline: for each metric, each row's average rank in its block.
    ranks: dict[Metric, dict[Labels, float]] = field(default_factory=dict)

    def blocks(self) -> list[tuple[Labels, list[Labels]]]:
        return [(at, list(rows)) for at, rows in itertools.groupby(self.rows, lambda r: r[:-1])]


@dataclass(frozen=True)
class Table:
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
    manifest, layout = study.manifest, study.manifest["table"]
    metrics = _columns(study)
    known = manifest["axes"] | {"metric": metrics}
    groups = [layout["panels"], layout["rows"], layout["columns"]]
    if not any("metric" in group for group in groups):
        groups[2 if len(metrics) > 1 else 0] = [*groups[2 if len(metrics) > 1 else 0], "metric"]

    values = pd.concat([study.values(name).assign(metric=text) for text, name in metrics.items()])
    if "method" in groups[1] and values["reads_target"].nunique() > 1:
        # Methods that see the target's images are ranked apart from those that do not.
        values["target"] = values["reads_target"].map(dict(enumerate(_TARGET_USE)).get)
        groups[1] = [*groups[1][:-1], "target", groups[1][-1]]
        known["target"] = _TARGET_USE
    axes = {axis: dict(known[axis]) for group in groups for axis in group}
    entries, losses = {}, losses_by_run(study.metrics)
    for at, seeds in values.groupby(list(axes), sort=False):
        first, runs = seeds.iloc[0], list(itertools.chain(*seeds["runs"]))
        notes = [note for run in runs for note in manifest["notes"].get(run, [])]
        name = metrics[first["metric"]].partition("/")[0]
        metric = METRICS[name]
        notes += zero_loss_notes(name, runs, losses)
        entry = _summarise(seeds, metric, [*notes, first["reason"]] if first["reason"] else notes)
        entries[at] = replace(entry, refused=bool(first["reason"]))
    if worst_over := layout["worst_over"]:
        entries |= _worst_cases(entries, list(axes).index(worst_over), axes[worst_over])
        axes[worst_over][WORST] = "worst-case"

    places, rows, columns = (list(itertools.product(*(axes[a] for a in group))) for group in groups)
    rows = [row for row in rows if places[0] + row + columns[0] in entries]
    panels, baseline = [], layout["baseline"]
    for at in places:
        # A metric that no run of a column has, such as success without attack, takes no room.
        shown = [c for c in columns if any(entries[at + row + c].says_anything() for row in rows)]
        own = [r for r in rows if any(entries[at + r + c].says_anything() for c in shown)] or rows
        cells = {(row, c): entries[at + row + c] for row in own for c in shown or columns}
        panels.append(_compared(_ranked(Panel(at, own, shown or columns, cells)), baseline))
    fixed = [next(iter(labels)) for axis, labels in manifest["axes"].items() if axis not in axes]
    caption = _caption(study, fixed)
    row_title = layout["rows"][-1][:1].upper() + layout["rows"][-1][1:]
    return Table(
        manifest["study"],
        manifest["title"],
        manifest["preset"],
        caption,
        axes,
        row_title,
        panels,
        baseline,
        manifest["narrowed"],
    )


def legend(panel: Panel) -> list[str]:
    present = {entry.status for entry in panel.entries.values()}
    return [text for status, text in _LEGEND.items() if status in present]


def _columns(study: Collected) -> dict[str, str]:
    """Each heading's metric, as `Collected.values` names it."""
    found: dict[str, str] = {}
    for name in study.manifest["table"]["metrics"]:
        arrow = {"higher": " ↑", "lower": " ↓", None: ""}[METRICS[name].better]
        titles = {f"{name}/{domain}": title for domain, title in study.domains().items()}
        if name not in BY_DOMAIN or not titles:
            titles = {name: METRICS[name].title}
        for key, title in titles.items():
            heading = title + arrow
            found[f"{title} ({name}){arrow}" if heading in found else heading] = key
    return found


def _summarise(seeds: pd.DataFrame, metric: Metric, notes: list[str]) -> Entry:
    """One diverged seed marks the cell: a mean of the survivors would flatter the method."""
    counts, planned = seeds["status"].value_counts(), len(seeds)
    status = next(s for s in ("diverged", "completed", *MARKS) if s in counts)
    entry = Entry(metric, status, int(counts[status]), planned, notes=tuple(dict.fromkeys(notes)))
    if status != "completed":
        return entry
    values = seeds.loc[seeds["status"] == status, "value"]
    if entry.seeds < planned:
        failed = f"; {counts['failed']} failed" if "failed" in counts else ""
        entry = replace(
            entry, notes=(*entry.notes, f"From {entry.seeds} of {planned} seeds{failed}.")
        )
    entry = replace(entry, by_seed=tuple(seeds["value"]))
    return replace(entry, mean=values.mean(), sd=values.std() if len(values) > 1 else None)


def _worst_cases(
    entries: dict[Labels, Entry], place: int, values: dict[str, str]
) -> dict[Labels, Entry]:
    rivals: dict[Labels, list[Entry]] = {}
    for at, entry in entries.items():
        group = rivals.setdefault((*at[:place], WORST, *at[place + 1 :]), [])
        if values[at[place]].split()[0] != "none" or len(values) == 1:
            group.append(entry)

    def badness(entry: Entry) -> tuple[int, float]:
        return WORST_FIRST.index(entry.status), 0 if entry.mean is None else entry.merit()

    return {at: min(group, key=badness) for at, group in rivals.items()}


def _ranked(panel: Panel) -> Panel:
    """Equal printed means share a rank. Nothing is marked where there is nothing to beat."""
    entries = dict(panel.entries)
    metrics = {entry.metric for entry in entries.values() if entry.metric.better}
    for (_, rows), column, metric in itertools.product(panel.blocks(), panel.columns, metrics):
        rivals = {row: e for row in rows if (e := entries[row, column]).metric == metric}
        scored = {row: e.merit() for row, e in rivals.items() if e.mean is not None}
        order = sorted(set(scored.values()), reverse=True)
        for row, merit in scored.items():
            if (rank := order.index(merit) + 1) <= 2 and len(order) > 1:
                entries[row, column] = replace(entries[row, column], rank=rank)
    return replace(panel, entries=entries)


def _compared(panel: Panel, baseline: str | None) -> Panel:
    entries, ranks = dict(panel.entries), dict[Metric, dict[Labels, float]]()
    for block, rows in panel.blocks():
        if (reference := (*block, baseline)) not in rows:
            continue
        for row, column in itertools.product(rows, panel.columns):
            if row != reference and (entry := entries[row, column]).metric.better:
                difference = paired(entry, entries[(*block, str(baseline)), column])
                entries[row, column] = replace(entry, difference=difference)
        columns = [{row: entries[row, c] for row in rows} for c in panel.columns if WORST not in c]
        for metric in dict.fromkeys(column[rows[0]].metric for column in columns):
            if metric.better:
                own = [column for column in columns if column[rows[0]].metric == metric]
                ranks[metric] = ranks.get(metric, {}) | average_ranks(own)
    return replace(panel, entries=entries, ranks=ranks)


def _caption(study: Collected, fixed: list[str]) -> str:
    manifest = study.manifest
    metrics = [METRICS[name] for name in manifest["table"]["metrics"]]
    baseline = manifest["table"]["baseline"]
    rows = manifest["axes"].get(manifest["table"]["rows"][-1], ())
    sentences = [
        manifest["caption"].strip(),
        *(f"{metric.title}: {metric.meaning}." for metric in metrics),
        "Mean ± standard deviation over seeds." * (len(manifest["seeds"]) > 1),
        "k, M, G, T and P are powers of 1000." * any(metric.prefixed for metric in metrics),
        "The best of a block is in bold and the second is underlined."
        * any(metric.better for metric in metrics),
        f"The baseline, {baseline}, is not among these runs."
        * bool(baseline and baseline not in rows),
        study.origin(fixed),
    ]
    return " ".join(sentence for sentence in sentences if sentence)
