"""Compares a table's cells: the best two, worst cases, and differences from a baseline."""

import itertools
import math
from dataclasses import replace

import pandas as pd

from fedcore.evaluation.metrics import Description
from fedcore.report.by_client import ALL
from fedcore.report.collected import NOT_APPLICABLE, WORST_FIRST
from fedcore.report.comparison import paired_difference
from fedcore.report.table import WORST, Entry, Labels, Panel
from fedcore.util.grouping import grouped


def worst_cases(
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


def with_best_marked(panel: Panel, across: bool, bold: str = "best") -> Panel:
    """Rank the best two of each block and column, or of each row. Equal printed means tie.

    `bold` can ask for the worst two instead, as a table of attacks does, or for none.
    """
    if bold == "none":
        return panel
    entries = dict(panel.entries)
    groups = [[(row, column) for column in panel.columns] for row in panel.rows]
    if not across:
        pairs = itertools.product(panel.blocks(), panel.columns)
        groups = [[(row, column) for row in rows] for (_, rows), column in pairs]
    for places in groups:
        scored = [at for at in places if entries[at].by_seed and entries[at].metric.better]
        for rivals in grouped(scored, lambda at: entries[at].metric).values():
            order = sorted({entries[at].score() for at in rivals}, reverse=bold == "best")
            for at in rivals:
                if len(order) > 1 and (score := entries[at].score()) in order[:2]:
                    entries[at] = replace(entries[at], rank=order.index(score) + 1)
    return replace(panel, entries=entries)


def compared_with(baseline: str | None, panel: Panel) -> Panel:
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


def best_first(panel: Panel) -> Panel:
    """Sort each block's rows by their mean rank in the columns of the first metric."""
    rows = []
    for _, own in panel.blocks():
        first = panel.entries[own[0], panel.columns[0]].metric
        columns = [[panel.entries[row, column] for row in own] for column in panel.columns]
        ranks = _average_ranks(own, [each for each in columns if each[0].metric == first])
        rows += sorted(own, key=lambda row: (row[-1] == ALL, ranks.get(row, math.inf)))
    return replace(panel, rows=rows)
