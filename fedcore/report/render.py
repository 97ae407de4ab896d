"""A table as LaTeX, Markdown, HTML and CSV."""

import itertools
import re
import string
from collections.abc import Callable
from html import escape
from typing import NamedTuple

import pandas as pd

from fedcore.report.table import MARKS, Entry, Panel, Table, legend


class _Style(NamedTuple):
    text: Callable[[str], str]
    bold: str
    underline: str
    spread: str
    raised: str


_TEX_SYMBOLS = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "–": "--", "−": "$-$"},
    **{"±": r"$\pm$", "≥": r"$\geq$", "≤": r"$\leq$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"},
    **{"α": r"$\alpha$", "β": r"$\beta$", "γ": r"$\gamma$", "δ": r"$\delta$", "η": r"$\eta$"},
    **{"ε": r"$\varepsilon$", "λ": r"$\lambda$", "μ": r"$\mu$", "ρ": r"$\rho$"},
    **{"≈": r"$\approx$", "∞": r"$\infty$", "≠": r"$\neq$", "θ": r"$\theta$", "Δ": r"$\Delta$"},
    **{"σ": r"$\sigma$", "τ": r"$\tau$", "Υ": r"$\Upsilon$"},
}
_TEX = _Style(
    lambda text: text.translate(str.maketrans(_TEX_SYMBOLS)),
    r"\textbf{%s}",
    r"\underline{%s}",
    r"{\scriptsize\,$\pm$\,%s}",
    r"\rlap{\textsuperscript{%s}}",
)
_MARKDOWN = _Style(
    lambda text: re.sub(r"([\\`*_|\[\]])", r"\\\1", escape(text, quote=False)),
    "**%s**",
    "<ins>%s</ins>",
    " ± %s",
    "<sup>%s</sup>",
)
_HTML = _Style(escape, "<b>%s</b>", "<u>%s</u>", "<small> ± %s</small>", "<sup>%s</sup>")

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
_CSS = """<style>
.fedcore { font: 14px sans-serif; max-width: 80em; overflow-x: auto }
.fedcore table { border-collapse: collapse; border-block: 2px solid; white-space: nowrap }
.fedcore th, .fedcore td { padding: .25em .7em; text-align: right }
.fedcore thead th { text-align: center; border-bottom: 1px solid }
.fedcore tbody th { text-align: left; font-weight: normal }
</style>"""


def latex(table: Table) -> str:
    floats = [_latex_panel(table, panel, index) for index, panel in enumerate(table.panels)]
    return _TEX_OPENING + "\n".join(floats) + "\n\\fedcoreend\n"


def _latex_panel(table: Table, panel: Panel, index: int) -> str:
    text, (cells, notes) = _TEX.text, _cells(panel, _TEX)
    lines = []
    *groups, last = _header(panel)
    for level in groups:
        lines.append(
            " & ".join(["", *(rf"\multicolumn{{{n}}}{{c}}{{{text(t)}}}" for t, n in level)])
            + r" \\"
        )
        starts = itertools.accumulate((span for _, span in level), initial=2)
        lines.append(
            "".join(rf"\cmidrule(lr){{{a}-{b - 1}}}" for a, b in itertools.pairwise(starts))
        )
    lines.append(" & ".join(map(text, [table.row_title, *(label for label, _ in last)])) + r" \\")
    for block, rows in panel.blocks():
        lines.append(r"\midrule")
        if block:
            width, heading = len(panel.columns) + 1, text(", ".join(block))
            lines.append(rf"\multicolumn{{{width}}}{{l}}{{\textit{{{heading}}}}} \\")
        lines += [" & ".join(cells[row]) + r" \\" for row in rows]
    label = f"tab:{table.name}" + (f"-{index + 1}" if index else "")
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{text(_heading(table, panel))}. {text(table.caption)}}}\label{{{label}}}",
            r"\smallskip\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(panel.columns)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            *([rf"\par\smallskip{{\footnotesize {' '.join(notes)}\par}}"] if notes else []),
            r"\end{table}",
        ]
    )


def markdown(table: Table) -> str:
    text, parts = _MARKDOWN.text, []
    for panel in table.panels:
        cells, notes = _cells(panel, _MARKDOWN)
        header = [text(table.row_title), *("<br>".join(map(text, c)) for c in panel.columns)]
        lines = [header, [":--", *["--:"] * len(panel.columns)]]
        for block, rows in panel.blocks():
            if block:
                lines.append([f"*{text(', '.join(block))}*", *[""] * len(panel.columns)])
            lines += [cells[row] for row in rows]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        parts += [f"### {text(_heading(table, panel))}", grid, *notes]
    return "\n\n".join([*parts, text(table.caption)]) + "\n"


def html(table: Table) -> str:
    lines = ['<meta charset="utf-8">', _CSS, '<div class="fedcore">']
    for panel in table.panels:
        cells, notes = _cells(panel, _HTML)
        lines.append(f"<h3>{escape(_heading(table, panel))}</h3><table><thead>")
        for level in _header(panel):
            spans = "".join(f'<th colspan="{span}">{escape(label)}</th>' for label, span in level)
            lines.append(f"<tr><td></td>{spans}</tr>")
        lines.append("</thead><tbody>")
        for block, rows in panel.blocks():
            if block:
                lines.append(f"<tr><th><i>{escape(', '.join(block))}</i></th></tr>")
            for row in rows:
                data = "".join(f"<td>{cell}</td>" for cell in cells[row][1:])
                lines.append(f"<tr><th>{cells[row][0]}</th>{data}</tr>")
        lines.append(f"</tbody></table><p><small>{' '.join(notes)}</small></p>")
    return "\n".join([*lines, f"<p>{escape(table.caption)}</p></div>\n"])


def csv(table: Table) -> str:
    """One row a cell, with plain names and unrounded numbers."""
    rows = []
    for panel in table.panels:
        for (row, column), entry in panel.entries.items():
            labels = zip(table.axes.items(), panel.at + row + column, strict=True)
            rows.append(
                {axis: values[label] for (axis, values), label in labels}
                | {"mean": entry.mean, "sd": entry.sd, "seeds": entry.seeds, "status": entry.status}
                | {"preset": table.preset, "note": " ".join(entry.notes)}
            )
    return pd.DataFrame(rows).to_csv(index=False)


def _heading(table: Table, panel: Panel) -> str:
    return f"{table.title}: {', '.join(panel.at)}" if panel.at else table.title


def _header(panel: Panel) -> list[list[tuple[str, int]]]:
    """For each header line, its labels and how many columns each spans."""
    return [
        [
            (at[-1], len(list(run)))
            for at, run in itertools.groupby(c[:depth] for c in panel.columns)
        ]
        for depth in range(1, len(panel.columns[0]) + 1)
    ]


def _cells(panel: Panel, style: _Style) -> tuple[dict[tuple[str, ...], list[str]], list[str]]:
    """Each row's label and cells, and the footnotes. A whole row's note marks its label."""
    entries = panel.entries.values()
    notes = list(dict.fromkeys(note for entry in entries for note in entry.notes))
    ran = [entry for entry in entries if entry.status in ("completed", "diverged")]
    general = [note for note in notes if ran and all(note in entry.notes for entry in ran)]
    names = (
        "".join(p) for n in (1, 2, 3) for p in itertools.product(string.ascii_lowercase, repeat=n)
    )
    letters = dict(zip((note for note in notes if note not in general), names, strict=False))

    def marked(text: str, own: set[str]) -> str:
        marks = ",".join(letter for note, letter in letters.items() if note in own)
        return text + (style.raised % marks if marks else "")

    cells = {}
    for row in panel.rows:
        line = [panel.entries[row, column] for column in panel.columns]
        shared = set(notes).intersection(*(entry.notes for entry in line))
        numbers = (marked(_number(entry, style), set(entry.notes) - shared) for entry in line)
        cells[row] = [marked(style.text(row[-1]), shared), *numbers]
    lettered = [f"({letter}) {note}" for note, letter in letters.items()]
    return cells, [style.text(note) for note in (*legend(panel), *general, *lettered)]


def _number(entry: Entry, style: _Style) -> str:
    if entry.mean is None:
        count = f" ({entry.seeds}/{entry.planned})" if entry.status == "diverged" else ""
        return style.text(MARKS[entry.status] + count)
    mean = style.text(_digits(entry.mean, entry).replace("-", "−"))
    mean = {1: style.bold, 2: style.underline, None: "%s"}[entry.rank] % mean
    constant = entry.sd == 0 and (entry.metric.prefixed or not entry.metric.better)
    return mean if entry.sd is None or constant else mean + style.spread % _digits(entry.sd, entry)


def _digits(value: float, entry: Entry) -> str:
    if entry.metric.prefixed:
        rounded = float(f"{value:.3g}")
        power = sum(rounded >= 1000**k for k in range(1, 7))
        return f"{rounded / 1000**power:.3g} {' kMGTPE'[power]}".strip()
    return (
        f"{value:z.{entry.metric.digits}f}"
        if abs(value) < 1e6 or not entry.metric.better
        else f"{value:.1e}"
    )
