"""Writes a table as LaTeX that fits a column or a page without shrinking.

A table takes the largest of three font sizes at which it fits a column, and otherwise the width of
the page. One that is still too wide is split into groups of columns, and one that is too long into
several floats.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from fedcore.report import escaping
from fedcore.report.table import Labels, Table
from fedcore.report.tex_widths import FOOTNOTE, SCRIPT, SMALL, FontSize, width_of, wrapped
from fedcore.report.text_table import Style, TextPanel, TextTable, as_text, header_rows
from fedcore.studies.layout import COLUMN_POINTS, PAGE_POINTS, points_of
from fedcore.util.files import slug

# A superscript would be smaller than \scriptsize, so a note's letter is raised instead.
STYLE = Style(
    escaping.tex,
    r"\textbf{%s}",
    r"\underline{%s}",
    r"{\scriptsize\,$\pm$\,%s}",
    r"\raisebox{.5ex}{\scriptsize\,\textit{%s}}",
    r"{\scriptsize\,%s}",
)
# LaTeX turns \@nodocument into \relax at \begin{document}, which tells the two uses apart.
_OPENING = r"""% Compile this file alone, or \input it into a paper that loads booktabs.
% A highlighted row is shaded if the paper loads colortbl too.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\fedcorebegin{}\def\fedcoreend{}
\else
  \def\fedcorebegin{\documentclass{article}\usepackage[margin=15mm]{geometry}%
    \usepackage{booktabs,colortbl}\pagestyle{empty}\begin{document}}
  \def\fedcoreend{\end{document}}
\fi
\fedcorebegin
"""
_BETWEEN = "\\par\\smallskip\n"
_FLOATS_PER_FLUSH = 20  # LaTeX holds 52 floats that have no page yet
_PAGE_HEIGHT = 480  # points, below a caption, on the page of LaTeX's `article`
_GAP = 3  # points on each side of a cell
_SLACK = 0.98  # of the room, as widths are estimates
_RULE = 6  # points that a rule takes, with the space around it


class _Piece(NamedTuple):
    """A tabular or a paragraph of notes. Pieces are never split between floats."""

    tex: str
    height: float


def latex(table: Table | TextTable) -> str:
    """Return a LaTeX file with floats for each panel. It compiles alone or inside a paper."""
    table, floats = as_text(table), list[str]()
    for index, panel in enumerate(table.panels(STYLE)):
        floats += _floats(table, panel, index)
    for place in reversed(range(_FLOATS_PER_FLUSH, len(floats), _FLOATS_PER_FLUSH)):
        floats.insert(place, r"\clearpage")
    return _OPENING + "\n".join(floats) + "\n\\fedcoreend\n"


def _floats(table: TextTable, panel: TextPanel, index: int) -> Iterator[str]:
    general = [table.reminder] if index else table.notes
    notes = [*panel.notes, *map(escaping.tex, general)]
    layout = _Layout.best(table, panel, notes)
    pages: list[list[_Piece]] = [[]]
    pieces = [*layout.tabulars()]
    for paragraph in _paragraphs(notes, layout.room):  # notes stay with their table, if they can
        last = pieces[-1]
        if last.height + paragraph.height <= _PAGE_HEIGHT:
            pieces[-1] = _Piece(last.tex + _BETWEEN + paragraph.tex, last.height + paragraph.height)
        else:
            pieces.append(paragraph)
    for piece in pieces:
        if pages[-1] and sum(each.height for each in pages[-1]) + piece.height > _PAGE_HEIGHT:
            pages.append([])
        pages[-1].append(piece)

    kind = "table*" if layout.room > COLUMN_POINTS * 1.2 else "table"
    label = (table.label or f"tab:{slug(table.name)}") + (f"-{index + 1}" if index else "")
    for page, pieces in enumerate(pages):
        caption = f"{panel.heading}, continued." if page else panel.caption
        own_label = f"{label}-part-{page + 1}" if page else label
        lines = [
            rf"\begin{{{kind}}}[tp]",
            rf"\caption{{{escaping.tex(caption)}}}\label{{{own_label}}}",
            rf"\smallskip\centering{layout.size.command}\setlength{{\tabcolsep}}{{{_GAP}pt}}",
            _BETWEEN.join(piece.tex for piece in pieces),
            rf"\end{{{kind}}}",
        ]
        yield "\n".join(lines)


def _paragraphs(notes: list[str], room: float) -> Iterator[_Piece]:
    """Yield the notes as paragraphs, each short enough to share a page with a table."""
    paragraphs, most = [""], 15 * room
    for note in notes:
        if paragraphs[-1] and width_of(f"{paragraphs[-1]} {note}", SCRIPT) > most:
            paragraphs.append("")
        paragraphs[-1] = f"{paragraphs[-1]} {note}".lstrip()
    for text in filter(None, paragraphs):
        lines = math.ceil(width_of(text, SCRIPT) / (0.92 * room))
        yield _Piece(rf"{{\scriptsize\raggedright {text}\par}}", SCRIPT.line * lines + _RULE)


class _Layout:
    """A panel at one font size, in this much room."""

    def __init__(
        self, table: TextTable, panel: TextPanel, size: FontSize, room: float, wraps: bool = True
    ) -> None:
        self.size, self.room, self._panel, self._row_title = size, room, panel, table.row_title
        self._wraps = wraps  # whether headings are broken into lines, to save width
        self._labels = {row: self._label(row) for row in panel.cells}
        lines = [*itertools.chain(*self._labels.values()), escaping.tex(table.row_title)]
        self._first = self._widest(lines) + 2 * _GAP
        self._body = [
            self._widest([cells[place] for cells in panel.cells.values()])
            for place in range(1, len(panel.columns) + 1)
        ]

    @classmethod
    def best(cls, table: TextTable, panel: TextPanel, notes: list[str]) -> "_Layout":
        rooms = [COLUMN_POINTS, PAGE_POINTS] if table.width == "auto" else [points_of(table.width)]
        for room, size in itertools.product(rooms, (SMALL, FOOTNOTE, SCRIPT)):
            layout = cls(table, panel, size, room)
            if len(layout._groups()) == 1:
                pieces = (*layout.tabulars(), *_paragraphs(notes, room))
                if sum(piece.height for piece in pieces) <= _PAGE_HEIGHT:
                    break
        unwrapped = cls(table, panel, size, room, wraps=False)
        return unwrapped if unwrapped._fits(list(range(len(panel.columns))), room) else layout

    def tabulars(self) -> Iterator[_Piece]:
        for places in self._groups():
            header = self._header(places)
            body, height = list[str](), header.height
            for block, rows in self._panel.blocks:
                heading = self._block_heading(block, places)
                for number, row in enumerate(rows):
                    own = self._row(row, places)
                    if body and height + heading.height + own.height > _PAGE_HEIGHT:
                        yield self._tabular(header, body, height, places)
                        body, height = [], header.height
                    if not number or not body:
                        body.append(heading.tex)
                        height += heading.height
                    body.append(own.tex)
                    height += own.height
            yield self._tabular(header, body, height, places)

    def _groups(self) -> list[list[int]]:
        """Divide the columns into as few groups as fit, of about equal width."""
        groups = self._groups_within(self.room)
        for share in (0.9, 0.8, 0.7, 0.6) if groups[1:] else ():
            if len(narrower := self._groups_within(share * self.room)) == len(groups):
                groups = narrower
        return groups

    def _groups_within(self, room: float) -> list[list[int]]:
        """Columns under one top heading stay together if they fit the whole room."""
        columns, groups = self._panel.columns, [list[int]()]
        for _, own in itertools.groupby(range(len(columns)), lambda place: columns[place][0]):
            together = list(own)
            fits = self._fits(together, self.room)
            for places in [together] if fits else [[place] for place in together]:
                if groups[-1] and not self._fits(groups[-1] + places, room):
                    groups.append([])
                groups[-1] += places
        return groups

    def _fits(self, places: list[int], room: float) -> bool:
        return self._first + sum(self._widths(places)) <= _SLACK * room

    def _widths(self, places: list[int]) -> list[float]:
        """Return the columns' widths with their gaps, once their headings are wrapped."""
        widths = [self._body[place] + 2 * _GAP for place in places]
        for level in reversed(header_rows([self._panel.columns[place] for place in places])):
            start = 0
            for label, span in level:
                room = sum(widths[start : start + span]) - 2 * _GAP
                widths[start + span - 1] += max(0, self._widest(self._heading(label, room)) - room)
                start += span
        return widths

    def _heading(self, label: str, room: float) -> list[str]:
        lines = wrapped(
            label, max(room, 5.5 * self.size.em if self._wraps else self.room), self.size
        )
        return [STYLE.bold % line for line in lines] if label in self._panel.marked else lines

    def _label(self, row: Labels) -> list[str]:
        """Return the lines of a row's label. One without markup is wrapped if it is long."""
        whole, (text, ending) = self._panel.cells[row][0], self._panel.row_label(row, STYLE)
        lines = wrapped(text, 0.42 * self.room, self.size)
        if len(lines) == 1:
            return [whole]
        lines = [STYLE.bold % line for line in lines] if text in self._panel.marked else lines
        return [*lines[:-1], lines[-1] + ending]

    def _widest(self, lines: list[str]) -> float:
        return max((width_of(line, self.size) for line in lines), default=0)

    def _header(self, places: list[int]) -> _Piece:
        levels = header_rows([self._panel.columns[place] for place in places])
        widths, lines, height = self._widths(places), [], 3.0 * _RULE
        for depth, level in enumerate(levels, 1):
            is_last = depth == len(levels)
            starts = list(itertools.accumulate((span for _, span in level), initial=0))
            cells, tallest = [escaping.tex(self._row_title) if is_last else ""], 1
            for (label, span), start in zip(level, starts, strict=False):
                own = self._heading(label, sum(widths[start : start + span]) - 2 * _GAP)
                text, tallest = _stacked(own, "b", "r" if is_last else "c"), max(tallest, len(own))
                cells.append(text if is_last else rf"\multicolumn{{{span}}}{{c}}{{{text}}}")
            lines.append(" & ".join(cells) + r" \\")
            height += tallest * self.size.line
            if not is_last:
                pairs = itertools.pairwise(starts)
                lines.append("".join(rf"\cmidrule(lr){{{a + 2}-{b + 1}}}" for a, b in pairs))
                height += _RULE
        return _Piece("\n".join(lines), height)

    def _block_heading(self, block: Labels, places: list[int]) -> _Piece:
        if not block:
            return _Piece(r"\midrule", _RULE)
        room = max(self._first + sum(self._widths(places)), self.room / 2) - 2 * _GAP
        lines = [rf"\textit{{{x}}}" for x in wrapped(", ".join(block), 0.9 * room, self.size)]
        heading = rf"\multicolumn{{{len(places) + 1}}}{{l}}{{{_stacked(lines, 't', 'l')}}} \\"
        return _Piece(f"\\midrule\n{heading}", _RULE + len(lines) * self.size.line)

    def _row(self, row: Labels, places: list[int]) -> _Piece:
        label, cells = self._labels[row], self._panel.cells[row]
        tex = " & ".join([_stacked(label, "t", "l"), *(cells[place + 1] for place in places)])
        if self._panel.row_label(row, STYLE)[0] in self._panel.marked:
            tex = rf"\ifdefined\rowcolor\rowcolor[gray]{{.9}}\fi {tex}"
        is_raised = r"\raisebox" in tex
        return _Piece(tex + r" \\", len(label) * self.size.line + 1.5 * is_raised)

    def _tabular(self, header: _Piece, body: list[str], height: float, places: list[int]) -> _Piece:
        # In a paper with narrower text, the box lets it reach equally into both margins.
        opening = rf"\makebox[\linewidth]{{\begin{{tabular}}{{l{'r' * len(places)}}}"
        lines = [opening, r"\toprule", header.tex, *body, r"\bottomrule", r"\end{tabular}}"]
        return _Piece("\n".join(lines), height)


def _stacked(lines: list[str], anchor: str, side: str) -> str:
    if len(lines) == 1:
        return lines[0]
    rows = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{rows}\end{{tabular}}"


def figure_float(name: str, caption: str, points: float) -> str:
    """Return the float that puts a figure into a paper, at the size that it was drawn at."""
    kind = "figure*" if points > COLUMN_POINTS * 1.2 else "figure"
    lines = [
        r"% \input this into a paper that loads graphicx. \fedcorefigures is the figures' folder.",
        r"\providecommand{\fedcorefigures}{figures}",
        rf"\begin{{{kind}}}[tp]",
        rf"\makebox[\linewidth]{{\includegraphics{{\fedcorefigures/\detokenize{{{name}}}.pdf}}}}",
        rf"\caption{{{escaping.tex(caption)}}}\label{{fig:{slug(name)}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"
