"""Writes a table as Markdown and CSV. LaTeX and HTML have modules of their own."""

import pandas as pd

from fedcore.report import escaping
from fedcore.report.table import Table
from fedcore.report.text_table import Style, TextTable, as_text

_MARKDOWN = Style(escaping.markdown, "**%s**", "<ins>%s</ins>", " ± %s", "<sup>%s</sup>", " %s")


def markdown(table: Table | TextTable) -> str:
    table, text, parts = as_text(table), _MARKDOWN.escape, []

    def heading(label: str) -> str:
        return _MARKDOWN.bold % text(label) if label in panel.marked else text(label)

    for panel in table.panels(_MARKDOWN):
        headings = ["<br>".join(map(heading, filter(None, column))) for column in panel.columns]
        lines = [[text(table.row_title), *headings], [":--", *["--:"] * len(panel.columns)]]
        for block, rows in panel.blocks:
            if block:
                lines.append([f"*{text(', '.join(block))}*", *[""] * len(panel.columns)])
            lines += [panel.cells[row] for row in rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        parts += [f"### {text(panel.heading)}", grid, text(panel.caption), *panel.notes]
    return "\n\n".join([*parts, text(" ".join(table.notes))]) + "\n"


def csv(table: Table) -> str:
    """Return a row for each cell, with plain names and unrounded numbers."""
    rows = []
    for panel in table.panels:
        for (row, column), entry in panel.entries.items():
            labels = zip(table.axes.items(), panel.at + row + column, strict=True)
            rows.append(
                {axis: values[label] for (axis, values), label in labels}
                | {"mean": entry.mean, "sd": entry.sd, "seeds": entry.seeds, "status": entry.status}
                | {"preset": table.preset, "note": " ".join(entry.notes)}
                | {"narrowed_to": table.narrowed}
            )
            if entry.worst_of:
                rows[-1]["worst_of"] = entry.worst_of
            if table.baseline:
                mean, pairs, ends = entry.difference or (None, None, None)
                low, high = ends or (None, None)
                rank = panel.ranks.get(entry.metric, {}).get(row)
                rows[-1] |= {"difference": mean, "low": low, "high": high, "pairs": pairs}
                rows[-1] |= {"average_rank": rank}
    return escaping.csv(pd.DataFrame(rows))
