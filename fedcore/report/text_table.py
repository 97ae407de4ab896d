"""Turns a table's numbers into grids of text, marked up for one of the output formats."""

import itertools
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from fedcore.report.collected import NOT_APPLICABLE
from fedcore.report.comparison import CONFIDENCE
from fedcore.report.table import MARKS, Entry, Labels, Panel, Table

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
    caption: str = ""  # its own, in place of the table's


class TextTable(NamedTuple):
    """A study's table or the ledger, ready to be written in any format."""

    name: str
    row_title: str
    caption: str
    reminder: str  # what a panel that does not repeat the caption must still say
    panels: Callable[[Style], Iterable[TextPanel]]


def as_text(table: Table | TextTable) -> TextTable:
    """Return a study's table as text. A table that is text already is returned as it is."""
    if isinstance(table, TextTable):
        return table
    reminder = f"Preset {table.origin}."
    return TextTable(table.name, table.row_title, table.caption, reminder, partial(_panels, table))


def footnote_letters(notes: Iterable[str]) -> dict[str, str]:
    """Give each different note a mark: a to z, then aa, ab and so on."""
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in (1, 2, 3))
    marks = map("".join, itertools.chain(*spellings))
    return dict(zip(dict.fromkeys(notes), marks, strict=False))


def _panels(table: Table, style: Style) -> Iterator[TextPanel]:
    for panel in table.panels:
        heading = f"{table.title}: {', '.join(panel.at)}" if panel.at else table.title
        yield TextPanel(heading, panel.columns, panel.blocks(), *_cells_and_notes(panel, style))
        if panel.ranks:
            yield _comparison_panel(table, panel, heading, style)


def _comparison_panel(table: Table, panel: Panel, heading: str, style: Style) -> TextPanel:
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
        row: [style.escape(row[-1]), *(difference(row, column) for column in panel.columns)]
        for row in panel.rows
    }
    columns, blanks = list(panel.columns), [""] * (len(panel.columns[0]) - 1)
    for metric, ranks in panel.ranks.items():
        title = f"Average rank, {metric.title.lower()}" if len(panel.ranks) > 1 else "Average rank"
        columns.append((*blanks, title))
        for row in panel.rows:
            cells[row].append(f"{ranks[row]:.2f}" if row in ranks else style.escape("–"))
    caption = (
        f"Each row minus {table.baseline}, paired by seed, with its {CONFIDENCE:.0%} confidence "
        "interval (Student's t, not corrected for the number of cells); one seed gives none. "
        "A rank is within its block, 1 being best, and averaged over the columns. "
        f"Preset {table.origin}."
    )
    heading = f"{heading}, against {table.baseline}"
    return TextPanel(heading, columns, panel.blocks(), cells, [], caption)


def _signed(value: float, entry: Entry) -> str:
    digits = _formatted(abs(value), entry)
    if not digits.strip("0."):  # it rounds to zero
        return digits
    return f"+{digits}" if value > 0 else f"−{digits}"


def _cells_and_notes(panel: Panel, style: Style) -> tuple[dict[Labels, list[str]], list[str]]:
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
        cells[row] = [marked(style.escape(row[-1]), shared), *numbers]
    footnotes = [f"({letter}) {note}" for note, letter in letters.items()]
    statuses = {entry.status for entry in entries}
    legend = [text for status, text in _LEGEND.items() if status in statuses]
    return cells, [style.escape(note) for note in (*legend, *general, *footnotes)]


def _cell_text(entry: Entry, style: Style) -> str:
    if entry.mean is None:
        count = f" ({entry.seeds}/{entry.planned})" if entry.status == "diverged" else ""
        return style.escape(MARKS[entry.status] + count)
    mean = style.escape(_formatted(entry.mean, entry).replace("-", "−"))
    mean = {1: style.bold, 2: style.underline, None: "%s"}[entry.rank] % mean
    constant = entry.sd == 0 and (entry.metric.prefixed or not entry.metric.better)
    if entry.sd is not None and not constant:
        mean += style.plus_minus % _formatted(entry.sd, entry)
    return mean + (style.small % style.escape(f"({entry.worst_of})") if entry.worst_of else "")


def _formatted(value: float, entry: Entry) -> str:
    if entry.metric.prefixed:
        rounded = float(f"{value:.3g}")
        power = sum(rounded >= 1000**k for k in range(1, 7))
        return f"{rounded / 1000**power:.3g} {' kMGTPE'[power]}".strip()
    if abs(value) >= 1e6 and entry.metric.better:
        return f"{value:.1e}"
    return f"{value:z.{entry.metric.digits}f}"
