"""Finds a table's separator and its header among the first lines of a file."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import mode
from typing import Any, NamedTuple

from fedcore.data.numbers import DECIMAL_MARKS, parse_numbers
from fedcore.data.text_files import clean, plain_name
from fedcore.util.errors import UserError, suggest

# Spaces separate the columns only if nothing else does, since they also occur in names and texts.
_SEPARATORS = (",;\t|", " ")
_NAME_THEM = "if the file has no header, list its columns' names in `dataset.columns`"

csv.field_size_limit(2**30)


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines_above_rows: int


def csv_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def as_header(cells: Sequence[str]) -> list[str]:
    """Return the cells as plain names, up to the last one that is not empty."""
    names = [re.sub(r"^unnamed: \d+$", "", plain_name(cell)) for cell in cells]  # pandas's filler
    while names and not names[-1]:
        names.pop()
    return names


def find_header(lines: list[str], key: str) -> Header:
    """Return the first line that has the column `key` and is as wide as most rows.

    The name alone is not enough: a title may mention it, and so may a row, as in a column `spam`
    whose values are `spam` and `ham`.
    """
    most_names = list[str]()
    for separators in _SEPARATORS:
        widths = {}
        for separator in separators:
            rows = list(map(as_header, _rows_from_each_line(lines, separator)))
            usual_width = mode([len(row) for row in rows if len(row) > 1] or [0])
            for start, row in enumerate(rows):
                names = [name for name in row if name]
                is_alone = len(rows[0]) == 1 and start == 0 and not usual_width  # the only column
                if separator != " " or len(most_names) < 2:
                    most_names = max(most_names, names, key=len)
                if key in names and (len(names) > 1 or is_alone):
                    widths[separator, start] = min(len(row), usual_width)
        if widths:
            separator, start = max(widths, key=widths.__getitem__)  # the first of the widest
            return _header_at(lines, separator, start)
    advice = "separate columns by , ; | tabs or spaces"
    if most_names[1:]:
        advice = _NAME_THEM if any(map(_is_number, most_names)) else suggest(key, most_names)
    raise UserError(f"no header has the column '{key}'; {advice}")


def named_header(lines: list[str], columns: Sequence[str]) -> Header:
    """Return the header of a file whose columns the user has named. Its rows may follow a title."""
    names, widths = list(map(plain_name, columns)), []
    for separator in "".join(_SEPARATORS):
        rows = _rows_from_each_line(lines, separator)
        filled = [len(as_header(row)) for row in rows]
        widths.append(max(filled, default=0))
        fits = [2 * count > len(names) >= count for count in filled]
        if len(names) in filled:
            return Header(names, separator, fits.index(True))
    found = max(widths[:-1]) if max(widths[:-1]) > 1 else widths[-1]
    raise UserError(
        f"dataset.columns: it lists {len(names)} names, and the rows have {found} cells; "
        "name every column, and list those that you do not want in `dataset.ignore`"
    )


def _rows_from_each_line(lines: list[str], separator: str) -> list[list[str]]:
    """Parse a row from every line, so that a stray quote in a title cannot hide the header."""
    return [next(csv_reader(lines[start:], separator)) for start in range(len(lines))]


def _header_at(lines: list[str], separator: str, start: int) -> Header:
    reader = csv_reader(lines[start:], separator)
    cells = next(reader)
    header = Header(as_header(cells), separator, start + reader.line_num)
    if _is_a_row(
        cells[: len(header.names)],
        [row for row in reader if len(row) == len(cells) and row != cells],
    ):
        raise UserError(f"line {start + 1} looks like a row of data, not a header; {_NAME_THEM}")
    return header


def _is_a_row(cells: list[str], rows: list[list[str]]) -> bool:
    """Return whether each would-be heading is like the cells below it: a number, or one of them."""
    headings = list(map(clean, cells))
    if not rows or _counts_evenly(headings):
        return False
    for place, heading in enumerate(headings):
        below = {clean(row[place]) for row in rows}
        if heading not in below and not (_is_number(heading) and any(map(_is_number, below))):
            return False
    return True


def _counts_evenly(headings: list[str]) -> bool:
    """Return whether the headings are whole numbers in even steps, as years and indices are."""
    if not all(re.fullmatch("[0-9]{1,18}", heading) for heading in headings):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(headings)}
    return len(steps) == 1 and min(steps) > 0


def _is_number(text: str) -> bool:
    return bool(parse_numbers([text], DECIMAL_MARKS))
