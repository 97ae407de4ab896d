"""A table's panels as grids of marked-up text, in any format's style."""

import itertools
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from fedcore.report.comparison import CONFIDENCE
from fedcore.report.table import MARKS, Entry, Labels, Panel, Table, legend


class Style(NamedTuple):
    text: Callable[[str], str]
    bold: str
    underline: str
    spread: str
    raised: str
    small: str


class Printed(NamedTuple):
    """Only `cells` and `notes` are marked up."""

    heading: str
    caption: str
    columns: list[Labels]
    blocks: list[tuple[Labels, list[Labels]]]
    cells: dict[Labels, list[str]]  # each row's label, then its columns
    notes: list[str]


class Sheet(NamedTuple):
    """Any table, as the formats need it."""

    name: str
    row_title: str
    caption: str  # of the whole; a panel may have another
    reminder: str  # what a panel that does not repeat the caption must still say
    panels: Callable[[Style], Iterable[Printed]]


def sheet_of(table: Table | Sheet) -> Sheet:
    if isinstance(table, Sheet):
        return table
    reminder = f"Preset {table.origin}."
    return Sheet(table.name, table.row_title, table.caption, reminder, partial(printed, table))


def lettered(notes: Iterable[str]) -> dict[str, str]:
    """A footnote mark for each different note."""
    names = (
        "".join(p) for n in (1, 2, 3) for p in itertools.product(string.ascii_lowercase, repeat=n)
    )
    return dict(zip(dict.fromkeys(notes), names, strict=False))


def printed(table: Table, style: Style) -> Iterator[Printed]:
    for panel in table.panels:
        heading = f"{table.title}: {', '.join(panel.at)}" if panel.at else table.title
        yield Printed(heading, table.caption, panel.columns, panel.blocks(), *_cells(panel, style))
        if panel.ranks:
            yield _comparison(table, panel, heading, style)


def _comparison(table: Table, panel: Panel, heading: str, style: Style) -> Printed:
    def difference(entry: Entry) -> str:
        if not (found := entry.difference):
            return style.text("–")
        mean, *ends = (_signed(x, entry) for x in (found.mean, *(found.interval or ())))
        return style.text(mean) + (style.small % style.text(f"[{', '.join(ends)}]") if ends else "")

    blanks = ("",) * (len(panel.columns[0]) - 1)
    titles = [f"Average rank{f', {m.title.lower()}' * (len(panel.ranks) > 1)}" for m in panel.ranks]
    cells = {
        row: [
            style.text(row[-1]),
            *(difference(panel.entries[row, column]) for column in panel.columns),
            *(f"{own[row]:.2f}" if row in own else style.text("–") for own in panel.ranks.values()),
        ]
        for row in panel.rows
    }
    caption = (
        f"Each row less {table.baseline}, paired by seed, with its {CONFIDENCE:.0%} confidence "
        "interval (Student's t, not corrected for the number of cells); one seed gives none. "
        "A rank is within its block, 1 being best, and averaged over the columns. "
        f"Preset {table.origin}."
    )
    columns = [*panel.columns, *((*blanks, title) for title in titles)]
    return Printed(
        f"{heading}, against {table.baseline}", caption, columns, panel.blocks(), cells, []
    )


def _signed(value: float, entry: Entry) -> str:
    digits = _digits(abs(value), entry)
    return ("+" if value > 0 else "−") * bool(digits.strip("0.")) + digits


def _cells(panel: Panel, style: Style) -> tuple[dict[Labels, list[str]], list[str]]:
    """Each row's label and cells, and the footnotes. A whole row's note marks its label."""
    entries = panel.entries.values()
    notes = list(dict.fromkeys(note for entry in entries for note in entry.notes))
    ran = [entry for entry in entries if entry.status in ("completed", "diverged")]
    general = [note for note in notes if ran and all(note in entry.notes for entry in ran)]
    letters = lettered(note for note in notes if note not in general)

    def marked(text: str, own: set[str]) -> str:
        marks = ",".join(letter for note, letter in letters.items() if note in own)
        return text + (style.raised % marks if marks else "")

    cells = {}
    for row in panel.rows:
        line = [panel.entries[row, column] for column in panel.columns]
        shared = set(notes).intersection(*(entry.notes for entry in line))
        numbers = (marked(_number(entry, style), set(entry.notes) - shared) for entry in line)
        cells[row] = [marked(style.text(row[-1]), shared), *numbers]
    footnotes = [f"({letter}) {note}" for note, letter in letters.items()]
    return cells, [style.text(note) for note in (*legend(panel), *general, *footnotes)]


def _number(entry: Entry, style: Style) -> str:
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
