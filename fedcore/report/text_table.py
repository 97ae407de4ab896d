"""Turns a table's numbers into grids of text, marked up for one of the output formats."""

import itertools
import string
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fedcore.report.collected import NOT_APPLICABLE
from fedcore.report.comparison import CONFIDENCE
from fedcore.report.table import MARKS, Entry, Labels, Panel, Table
from fedcore.util.grouping import grouped

_LEGEND = {
    "diverged": "div.: training diverged (in brackets, in how many of the seeds).",
    "failed": "failed: its jobs ended in an error; `fedcore status` names their logs.",
    "no data": "no data: a dataset could not be had; `fedcore status` says how to get it.",
    "missing": "–: not run yet.",
    NOT_APPLICABLE: "n/a: not applicable.",
}


class Style(NamedTuple):
    """A format's markup: a function that escapes text, and templates with one `%s` each."""

    escape: Callable[[str], str]
    bold: str
    underline: str
    plus_minus: str
    superscript: str
    small: str


class TextPanel(NamedTuple):
    """One grid of text. `cells` and `notes` are marked up, and the other fields are plain."""

    heading: str
    columns: list[Labels]
    blocks: list[tuple[Labels, list[Labels]]]
    cells: dict[Labels, list[str]]  # each row's label, then its columns
    notes: list[str]
    caption: str
    labels: Mapping[Labels, str] = {}  # each row's label without markup, where it may be wrapped
    marked: Collection[str] = ()  # the highlighted labels
    runs: Mapping[tuple[Labels, int], Sequence[str]] = {}  # by row and the column's place

    def row_label(self, row: Labels, style: Style) -> tuple[str, str]:
        """Return a row's plain label, and the marks of footnotes that follow it."""
        label = self.labels.get(row, "")
        return label, self.cells[row][0].removeprefix(_label(label, self.marked, style))


class TextTable(NamedTuple):
    """A study's table or the ledger, ready to be written in any format."""

    name: str
    row_title: str
    notes: list[str]  # on all panels, as plain text
    reminder: str  # what a panel that does not repeat the notes must still say
    panels: Callable[[Style], Iterable[TextPanel]]
    width: str = "auto"
    label: str | None = None


def as_text(table: Table | TextTable) -> TextTable:
    """Return a study's table as text. A table that is text already is returned as it is."""
    if isinstance(table, TextTable):
        return table
    reminder = f"The first panel's notes hold here too. Preset {table.origin}."
    panels = partial(_panels, table)
    return TextTable(
        table.name, table.row_title, table.notes, reminder, panels, table.width, table.label
    )


def header_rows(columns: list[Labels]) -> list[list[tuple[str, int]]]:
    """Return, for each row of the header, its labels and how many columns each spans."""
    rows = []
    for depth in range(1, len(columns[0]) + 1):
        groups = itertools.groupby(column[:depth] for column in columns)
        rows.append([(labels[-1], len(list(same))) for labels, same in groups])
    return rows


def footnote_letters(notes: Iterable[str]) -> dict[str, str]:
    """Give each different note a mark: a to z, then aa, ab and so on."""
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in (1, 2, 3))
    marks = map("".join, itertools.chain(*spellings))
    return dict(zip(dict.fromkeys(notes), marks, strict=False))


def _panels(table: Table, style: Style) -> Iterator[TextPanel]:
    for whole in table.panels:
        panel, left_out = _without_empty_rows(table, whole)
        cells, notes = _cells_and_notes(table, panel, style)
        notes += map(style.escape, left_out)
        yield _text_panel(table, panel, panel.columns, cells, notes)
        if panel.ranks:
            yield _comparison_panel(table, panel, style)


def _text_panel(
    table: Table,
    panel: Panel,
    columns: list[Labels],
    cells: dict[Labels, list[str]],
    notes: list[str],
) -> TextPanel:
    def shown(labels: Labels) -> Labels:
        return tuple(map(table.shown, labels))

    places = itertools.product(panel.rows, enumerate(panel.columns))
    return TextPanel(
        panel.heading,
        list(map(shown, columns)),
        [(shown(block), rows) for block, rows in panel.blocks()],
        cells,
        notes,
        panel.caption,
        {row: table.shown(row[-1]) for row in panel.rows},
        shown(tuple(table.highlighted)),
        {(row, place): panel.entries[row, column].runs for row, (place, column) in places},
    )


def _without_empty_rows(table: Table, panel: Panel) -> tuple[Panel, list[str]]:
    """Leave out the rows in which no cell is applicable, and return notes that say why."""
    empty = [
        row
        for row in panel.rows
        if all(panel.entries[row, column].status == NOT_APPLICABLE for column in panel.columns)
    ]
    if len(empty) == len(panel.rows):
        return panel, []

    def reasons(row: Labels) -> str:
        own = (x for column in panel.columns for x in panel.entries[row, column].reasons)
        return " ".join(dict.fromkeys(own))

    notes = []
    for reason, rows in grouped(empty, reasons).items():
        names = []
        for block, own in grouped(rows, lambda row: row[:-1]).items():
            where = f" ({', '.join(map(table.shown, block))})" if block else ""
            names.append(", ".join(table.shown(row[-1]) for row in own) + where)
        notes.append(f"Left out: {'; '.join(names)}. {reason}".strip())
    entries = {at: entry for at, entry in panel.entries.items() if at[0] not in empty}
    rows = [row for row in panel.rows if row not in empty]
    return replace(panel, rows=rows, entries=entries), notes


def _label(label: str, highlighted: Collection[str], style: Style) -> str:
    return style.bold % style.escape(label) if label in highlighted else style.escape(label)


def _row_label(table: Table, row: Labels, style: Style) -> str:
    return _label(table.shown(row[-1]), list(map(table.shown, table.highlighted)), style)


def _comparison_panel(table: Table, panel: Panel, style: Style) -> TextPanel:
    """Return the grid of each row's differences from the baseline, and its average ranks."""

    def difference(row: Labels, column: Labels) -> str:
        entry = panel.entries[row, column]
        if entry.difference is None:
            return style.escape("–")
        text = style.escape(_signed(entry.difference.mean, entry))
        if entry.difference.interval:
            low, high = (_signed(end, entry) for end in entry.difference.interval)
            text += style.small % style.escape(f"[{low}, {high}]")
        return text

    cells = {
        row: [_row_label(table, row, style), *(difference(row, column) for column in panel.columns)]
        for row in panel.rows
    }
    columns, blanks = list(panel.columns), [""] * (len(panel.columns[0]) - 1)
    for metric, ranks in panel.ranks.items():
        title = f"Average rank, {metric.title.lower()}" if len(panel.ranks) > 1 else "Average rank"
        columns.append((*blanks, title))
        for row in panel.rows:
            cells[row].append(f"{ranks[row]:.2f}" if row in ranks else style.escape("–"))
    baseline = table.shown(table.baseline or "")
    note = (
        f"Differences are paired by seed, and have their {CONFIDENCE:.0%} confidence interval "
        "(Student's t, not corrected for the number of cells); one seed gives none. "
        "A rank is within its block, 1 being best, and averaged over the columns."
    )
    heading = f"{panel.heading}, against {baseline}"
    panel = replace(panel, heading=heading, caption=f"{heading}. Each row minus {baseline}.")
    return _text_panel(table, panel, columns, cells, [style.escape(note)])


def _signed(value: float, entry: Entry) -> str:
    digits = formatted(abs(value), entry)
    if not digits.strip("0."):  # it rounds to zero
        return digits
    return f"+{digits}" if value > 0 else f"−{digits}"


def _cells_and_notes(
    table: Table, panel: Panel, style: Style
) -> tuple[dict[Labels, list[str]], list[str]]:
    """Return each row's label and cells, and the footnotes.

    A note of a whole row marks the row's label, and one of every run needs no mark.
    """
    entries = panel.entries.values()
    notes = list(dict.fromkeys(note for entry in entries for note in entry.notes))
    ran = [entry for entry in entries if entry.status in ("completed", "diverged")]
    general = [note for note in notes if ran and all(note in entry.notes for entry in ran)]
    letters = footnote_letters(note for note in notes if note not in general)

    def marked(text: str, own: set[str]) -> str:
        marks = ",".join(letter for note, letter in letters.items() if note in own)
        return text + (style.superscript % marks if marks else "")

    cells = {}
    for row in panel.rows:
        line = [panel.entries[row, column] for column in panel.columns]
        shared = set(notes).intersection(*(entry.notes for entry in line))
        numbers = (marked(_cell_text(entry, style), set(entry.notes) - shared) for entry in line)
        cells[row] = [marked(_row_label(table, row, style), shared), *numbers]
    footnotes = [f"({letter}) {note}" for note, letter in letters.items()]
    statuses = {entry.status for entry in entries}
    legend = [text for status, text in _LEGEND.items() if status in statuses]
    return cells, [style.escape(note) for note in (*legend, *general, *footnotes)]


def _cell_text(entry: Entry, style: Style) -> str:
    if entry.mean is None:
        count = f" ({entry.seeds}/{entry.planned})" if entry.status == "diverged" else ""
        return style.escape(MARKS[entry.status] + count)
    mean = style.escape(formatted(entry.mean, entry).replace("-", "−"))
    mean = {1: style.bold, 2: style.underline, None: "%s"}[entry.rank] % mean
    constant = entry.sd == 0 and (entry.metric.prefixed or not entry.metric.better)
    if entry.sd is not None and not constant:
        mean += style.plus_minus % formatted(entry.sd, entry)
    return mean + (style.small % style.escape(f"({entry.worst_of})") if entry.worst_of else "")


def formatted(value: float, entry: Entry) -> str:
    if entry.metric.prefixed:
        rounded = float(f"{value:.3g}")
        power = sum(rounded >= 1000**k for k in range(1, 7))
        return f"{rounded / 1000**power:.3g} {' kMGTPE'[power]}".strip()
    if abs(value) >= 1e6 and entry.metric.better:
        return f"{value:.1e}"
    return f"{value:z.{entry.metric.digits}f}"
