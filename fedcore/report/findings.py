"""What the tables show, in short: a sentence for each study, and an overview across studies."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from fedcore.report import escaping
from fedcore.report.captions import listed
from fedcore.report.table import WORST, Entry, Table
from fedcore.report.text_table import formatted
from fedcore.studies.manifests import Manifest
from fedcore.studies.study import TRACKS

_COSTS = ("flops", "bytes", "seconds", "memory-mb")  # how the names of such metrics end
_COMPARED = ("method", "aggregator")


class Contest(NamedTuple):
    """Cells of one metric that differ only in one axis."""

    metric: str
    entries: dict[str, Entry]

    def standings(self) -> "pd.Series[float]":
        """Return the percentage of the others that each label beats. A tie counts as a half."""
        scores = pd.Series({label: entry.score() for label, entry in self.entries.items()})
        return 100 * (scores.rank() - 1) / (len(scores) - 1)


def contests(table: Table, axis: str) -> Iterator[Contest]:
    """Yield every comparison of two or more labels along the axis. A diverged cell comes last."""
    names, groups = list(table.axes), dict[tuple[str, ...], dict[str, Entry]]()
    place, metric_place = names.index(axis), names.index("metric")
    for panel in table.panels:
        for (row, column), entry in panel.entries.items():
            at = panel.at + row + column
            if (
                entry.status in ("completed", "diverged")
                and entry.metric.better
                and WORST not in at
            ):
                groups.setdefault((*at[:place], "", *at[place + 1 :]), {})[at[place]] = entry
    for at, entries in groups.items():
        if len(entries) > 1:
            yield Contest(table.axes["metric"][at[metric_place]].partition("/")[0], entries)


def finding(table: Table) -> str:
    """Say which label does best and which worst, by the table's first metric that compares any."""
    found = [] if table.compared == "metric" else list(contests(table, table.compared))
    order = [name.partition("/")[0] for name in table.axes["metric"].values()]
    if not found:
        return "Its table compares nothing yet."
    first = min((contest.metric for contest in found), key=order.index)
    own = [contest for contest in found if contest.metric == first]
    means = pd.concat([contest.standings() for contest in own], axis=1).mean(axis=1)
    title = next(iter(own[0].entries.values())).metric.title
    if means.max() == means.min():
        return f"{title} does not tell the {len(means)} rows apart."

    def named(standing: float) -> str:
        labels = list(means.index[means == standing])
        shown = [escaping.without_marks(table.shown(label)) for label in labels]
        text = listed(shown) if len(shown) <= 3 else f"{shown[0]} and {len(shown) - 1} others"
        if len(own) > 1:
            return text
        entry = own[0].entries[labels[0]]
        return f"{text} ({'diverged' if entry.mean is None else formatted(entry.mean, entry)})"

    over = f", by mean rank over {len(own)} comparisons" if len(own) > 1 else ""
    return f"{title} is best for {named(means.max())}, and worst for {named(means.min())}{over}."


def overview(studies: Iterable[tuple[Manifest, Table]]) -> pd.DataFrame:
    """Return each method's and rule's mean standing in each track, and in how many comparisons.

    A study counts with its table's first metric for its `track`, and with any costs for `cost`.
    """
    rows = []
    for manifest, table in studies:
        track, leading = manifest.get("track"), manifest["table"]["metrics"][0]
        for axis in filter(table.axes.__contains__, _COMPARED):
            for contest in contests(table, axis):
                own = "cost" if contest.metric.endswith(_COSTS) else None
                own = own or (track if contest.metric == leading and track != "cost" else None)
                if own:
                    rows += [(label, own, x) for label, x in contest.standings().items()]
    frame = pd.DataFrame(rows, columns=["method", "track", "standing"])
    return frame.groupby(["method", "track"], sort=False)["standing"].agg(["mean", "size"])


def overview_html(standings: pd.DataFrame) -> str:
    lines = ['<div class="fedcore"><table><thead><tr><th>Method or rule</th>']
    lines += [*(f"<th>{track.capitalize()}</th>" for track in TRACKS), "</tr></thead><tbody>"]
    for label in standings.index.unique("method"):
        lines.append(f"<tr><th>{escaping.html(label)}</th>")
        for mean, size in standings.loc[label].reindex(TRACKS).to_numpy():
            if math.isnan(mean):
                lines.append("<td>–</td>")
            else:
                shade = f"background: rgba(0, 114, 178, {mean / 220:.2f})"
                lines.append(f'<td style="{shade}">{mean:.0f}<small> ({size:.0f})</small></td>')
        lines.append("</tr>")
    return "".join([*lines, "</tbody></table></div>"])
