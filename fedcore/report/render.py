"""Writes a table as LaTeX, Markdown, HTML and CSV."""

import itertools
from html import escape

import pandas as pd

from fedcore.report import escaping
from fedcore.report.table import Table
from fedcore.report.text_table import Style, TextPanel, TextTable, as_text
from fedcore.util.files import slug

_TEX = Style(
    escaping.tex,
    r"\textbf{%s}",
    r"\underline{%s}",
    r"{\scriptsize\,$\pm$\,%s}",
    r"\rlap{\textsuperscript{%s}}",
    r"{\scriptsize\,%s}",
)
_MARKDOWN = Style(escaping.markdown, "**%s**", "<ins>%s</ins>", " ± %s", "<sup>%s</sup>", " %s")
_HTML = Style(
    escape, "<b>%s</b>", "<u>%s</u>", "<small> ± %s</small>", "<sup>%s</sup>", "<small> %s</small>"
)

# LaTeX turns \@nodocument into \relax at \begin{document}, which tells the two uses apart.
_TEX_OPENING = r"""% Compile this file alone, or \input it.
% It needs booktabs, and with graphicx a wide table shrinks to fit.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\fedcorebegin{}\def\fedcoreend{}
\else
  \def\fedcorebegin{\documentclass{article}\usepackage[margin=15mm]{geometry}%
    \usepackage{booktabs,graphicx}\pagestyle{empty}\begin{document}}
  \def\fedcoreend{\end{document}}
\fi
\fedcorebegin
"""
_FLOATS_PER_FLUSH = 40  # LaTeX holds 52 floats that have no page yet
_CSS = """<style>
.fedcore { font: 14px sans-serif; max-width: 80em; overflow-x: auto }
.fedcore table { border-collapse: collapse; border-block: 2px solid; white-space: nowrap }
.fedcore th, .fedcore td { padding: .25em .7em; text-align: right }
.fedcore thead th { text-align: center; border-bottom: 1px solid }
.fedcore tbody th { text-align: left; font-weight: normal }
</style>"""


def latex(table: Table | TextTable) -> str:
    """Return a LaTeX file with a float for each panel. It compiles alone or inside a paper."""
    table, floats = as_text(table), []
    for index, panel in enumerate(table.panels(_TEX)):
        if index > 0 and index % _FLOATS_PER_FLUSH == 0:
            floats.append(r"\clearpage")
        floats.append(_latex_panel(table, panel, index))
    return _TEX_OPENING + "\n".join(floats) + "\n\\fedcoreend\n"


def _latex_panel(table: TextTable, panel: TextPanel, index: int) -> str:
    text, lines = _TEX.escape, []
    *groups, last = _header_rows(panel)
    for level in groups:
        headings = [rf"\multicolumn{{{span}}}{{c}}{{{text(label)}}}" for label, span in level]
        lines.append(" & ".join(["", *headings]) + r" \\")
        starts = itertools.accumulate((span for _, span in level), initial=2)
        rules = [rf"\cmidrule(lr){{{a}-{b - 1}}}" for a, b in itertools.pairwise(starts)]
        lines.append("".join(rules))
    lines.append(" & ".join(map(text, [table.row_title, *(label for label, _ in last)])) + r" \\")
    for block, rows in panel.blocks:
        lines.append(r"\midrule")
        if block:
            width, heading = len(panel.columns) + 1, text(", ".join(block))
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{heading}}}}} \\")
        lines += [" & ".join(panel.cells[row]) + r" \\" for row in rows]
    label = f"tab:{slug(table.name)}" + (f"-{index + 1}" if index else "")
    caption = f"As in the first panel. {table.reminder}" if index else table.caption
    caption = text(f"{panel.heading}. {panel.caption or caption}")
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}\label{{{label}}}",
        r"\smallskip\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(panel.columns)}}}",
        r"\toprule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if panel.notes:
        lines.append(rf"\par\smallskip{{\footnotesize\raggedright {' '.join(panel.notes)}\par}}")
    return "\n".join([*lines, r"\end{table}"])


def _notes(panel: TextPanel, style: Style) -> list[str]:
    """Return a panel's notes, and its own caption if it has one."""
    return [*panel.notes, style.escape(panel.caption)] if panel.caption else panel.notes


def markdown(table: Table | TextTable) -> str:
    table, text, parts = as_text(table), _MARKDOWN.escape, []
    for panel in table.panels(_MARKDOWN):
        cells, notes = panel.cells, _notes(panel, _MARKDOWN)
        headings = ["<br>".join(map(text, filter(None, column))) for column in panel.columns]
        lines = [[text(table.row_title), *headings], [":--", *["--:"] * len(panel.columns)]]
        for block, rows in panel.blocks:
            if block:
                lines.append([f"*{text(', '.join(block))}*", *[""] * len(panel.columns)])
            lines += [cells[row] for row in rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        parts += [f"### {text(panel.heading)}", grid, *notes]
    return "\n\n".join([*parts, text(table.caption)]) + "\n"


def html(table: Table | TextTable) -> str:
    table = as_text(table)
    lines = ['<meta charset="utf-8">', _CSS, '<div class="fedcore">']
    for panel in table.panels(_HTML):
        cells, notes = panel.cells, _notes(panel, _HTML)
        lines.append(f"<h3>{escape(panel.heading)}</h3><table><thead>")
        for level in _header_rows(panel):
            spans = "".join(f'<th colspan="{span}">{escape(label)}</th>' for label, span in level)
            lines.append(f"<tr><td></td>{spans}</tr>")
        lines.append("</thead><tbody>")
        for block, rows in panel.blocks:
            if block:
                lines.append(f"<tr><th><i>{escape(', '.join(block))}</i></th></tr>")
            for row in rows:
                data = "".join(f"<td>{cell}</td>" for cell in cells[row][1:])
                lines.append(f"<tr><th>{cells[row][0]}</th>{data}</tr>")
        lines.append(f"</tbody></table><p><small>{' '.join(notes)}</small></p>")
    return "\n".join([*lines, f"<p>{escape(table.caption)}</p></div>\n"])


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


def _header_rows(panel: TextPanel) -> list[list[tuple[str, int]]]:
    """Return, for each row of the header, its labels and how many columns each spans."""
    rows = []
    for depth in range(1, len(panel.columns[0]) + 1):
        groups = itertools.groupby(column[:depth] for column in panel.columns)
        rows.append([(labels[-1], len(list(same))) for labels, same in groups])
    return rows
