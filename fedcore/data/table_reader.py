"""Reads a CSV, TSV or Parquet file, as people and spreadsheets save it, into a table of texts.

Arrow parses the stretches in which every line is one full row. The `csv` module parses the others,
because Arrow cannot say which line a cell came from. Arrow holds the texts, in a fifth of the
memory that Python's would take.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedcore.data import archives, formats
from fedcore.data.table_header import Header, as_header, csv_reader, find_header, named_header
from fedcore.data.text_files import clean, content_of, decode, detect_encoding, plain_name
from fedcore.util.errors import UserError, located
from fedcore.util.limits import MOST_TABLE_CELLS

if TYPE_CHECKING:
    import pandas as pd

_MOST_TITLE_LINES = 100
_CELLS_AT_A_TIME = 300_000


class TableFile(NamedTuple):
    """A file's cells, and how the file was read. Parquet has no separator and no encoding."""

    path: Path
    cells: pd.DataFrame  # texts, indexed by line number, under the columns' plain names
    notes: list[str]  # on what was left out
    separator: str | None = None
    encoding: str | None = None


class _Texts(NamedTuple):
    """A file's rows as they were parsed."""

    names: list[str]
    columns: list[Any]  # Arrow's arrays
    lines: Any  # the line on which each row starts
    remarks: list[int]  # the lines that hold a single remark in place of a row


def read_table(
    path: Path,
    key: str,
    encoding: str | None,
    columns: Sequence[str] = (),
    unique: Collection[str] | None = None,
) -> TableFile:
    """Read the table whose header has the column `key`, or whose `columns` are given.

    The headings in `unique`, or all of them if it is None, may occur only once.
    """
    with formats.reading(path), located(path):
        content = content_of(path)
        if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise UserError("it is a workbook or a zip file; save the table as CSV")
        if content.startswith(b"PAR1"):
            return _tidied(path, _parquet_texts(content), unique)
        encoding = encoding or detect_encoding(content)
        del content  # the file is now read piece by piece, to save memory
        try:
            with archives.open_seekable(path) as file:
                lines = io.TextIOWrapper(file, encoding, newline="")
                top = [line.removeprefix("\ufeff") for line in islice(lines, _MOST_TITLE_LINES)]
                header = (
                    named_header(top, columns) if columns else find_header(top, plain_name(key))
                )
                texts = _csv_texts(chain(top[header.lines_above_rows :], lines), header)
        except (UnicodeError, LookupError):
            decode(content_of(path), encoding)  # this names the line, or the unknown encoding
            raise
        return _tidied(path, texts, unique)._replace(separator=header.separator, encoding=encoding)


def _csv_texts(lines: Iterator[str], header: Header) -> _Texts:
    import pyarrow as pa

    pieces: list[list[Any]] = [[] for _ in header.names]
    starts, remarks, above = list[int](), list[int](), header.lines_above_rows
    while stretch := list(islice(lines, 1 + _CELLS_AT_A_TIME // len(header.names))):
        if columns := _regular_columns(stretch, header):
            starts += range(above + 1, above + len(stretch) + 1)
            above += len(stretch)
        else:
            rest, here = chain(stretch, lines), header._replace(lines_above_rows=above)
            rows, above = _full_rows(rest, len(stretch), here, starts, remarks)
            columns = [[pa.array(cells, pa.string())] for cells in zip(*rows, strict=True)]
        for own, chunks in zip(pieces, columns, strict=False):
            own += chunks
    return _Texts(
        header.names, [pa.chunked_array(own, pa.string()) for own in pieces], starts, remarks
    )


def _regular_columns(lines: list[str], header: Header) -> list[list[Any]] | None:
    """Return each column's pieces if every line is one full row, and otherwise None."""
    import pyarrow as pa
    import pyarrow.csv

    text, names = "".join(lines), list(map(str, range(len(header.names))))
    spaced_quote = rf'[{header.separator}\r\n] +"'  # which only the `csv` module takes for a quote
    has_spaced_quotes = ' "' in text and re.search(spaced_quote, f"\n{text}")
    if header.separator == " " or has_spaced_quotes or lines[-1].count('"') % 2:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.chunks for column in table.columns] if len(table) == len(lines) else None


def _full_rows(
    lines: Iterator[str], count: int, header: Header, starts: list[int], remarks: list[int]
) -> tuple[list[list[str]], int]:
    """Parse the rows that start in the first `count` lines, and note their lines and remarks'.

    Return the rows that are as wide as the header, and the last line that was read.
    """
    rows = []
    parsed, kept = tee(lines)
    reader, width, read = csv_reader(parsed, header.separator), len(header.names), 0
    while read < count:
        row = next(reader)
        line = header.lines_above_rows + read + 1
        own_lines, read = list(islice(kept, reader.line_num - read)), reader.line_num
        if len(own_lines) > 1:  # a text of several lines, or a stray quote
            try:
                next(csv_reader(own_lines, header.separator, strict=True))
            except csv.Error:
                raise UserError(
                    f"line {line} opens a quote that takes in the next row; close it"
                ) from None
        is_note = header.separator == " " and row and row[0].startswith("#")
        if is_note or len(row) != width:
            cells = list(map(clean, row))
            if is_note or (len(cells) < width and not any(cells[1:])):
                if any(cells):
                    remarks.append(line)
                continue
            if len(cells) < width or any(cells[width:]):
                raise UserError(
                    f"line {line} has {len(cells)} cells and the header {width}; "
                    "put quotes around a cell that holds the separator, and keep empty cells"
                )
            row = row[:width]
        starts.append(line)
        rows.append(row)
    return rows, header.lines_above_rows + read


def _parquet_texts(content: bytes) -> _Texts:
    """Return the cells as a CSV file would spell them. The rows are numbered from 1."""
    import pyarrow as pa
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    if file.metadata.num_rows * file.metadata.num_columns > MOST_TABLE_CELLS:
        raise UserError(f"it has over {MOST_TABLE_CELLS:,} cells; save its arrays as .npz")
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    columns = []
    for name in names:
        values = file.read([name]).column(0)
        if pa.types.is_floating(values.type):
            texts = values.cast(pa.float64()).cast(pa.string())
        elif pa.types.is_integer(values.type):
            texts = values.cast(pa.string())
        else:
            spelled = [None if value is None else str(value) for value in values.to_pylist()]
            texts = pa.chunked_array([spelled], pa.string())
        columns.append(texts.fill_null(""))
    headings = as_header(names)
    return _Texts(headings, columns[: len(headings)], range(1, file.metadata.num_rows + 1), [])


def _tidied(path: Path, texts: _Texts, unique: Collection[str] | None) -> TableFile:
    """Clean the cells, and leave out what is no data: empty rows, remarks and further headers."""
    import pandas as pd

    lines, columns = pd.Index(np.array(texts.lines, np.int64)), texts.columns
    for place in range(len(columns)):  # in place, so that only one column is held twice
        columns[place] = pd.Series(pd.arrays.ArrowExtensionArray(_cleaned(columns[place])), lines)
    is_lone = np.ones(len(lines), bool)
    for column in columns[1:]:
        is_lone &= (column == "").to_numpy(bool)
    is_remark = is_lone & columns[0].str.startswith("#").to_numpy(bool)
    is_empty = is_lone & (columns[0] == "").to_numpy(bool)
    kept = ~(is_remark | is_empty | lines.isin(_repeated_headers(columns, texts.names)))
    if not kept.all():
        for place in range(len(columns)):
            columns[place] = columns[place][kept]

    named, notes = _by_name(columns, texts.names, unique)
    if remarks := sorted([*texts.remarks, *lines[is_remark]]):
        notes.append(f"lines that are no rows are left out: {len(remarks)}, from line {remarks[0]}")
    cells = pd.DataFrame(named, lines[kept], copy=False)
    return TableFile(path, cells, [f"In {path.name}, {note}." for note in notes])


def _cleaned(cells: Any) -> Any:
    """Apply `clean` to an array of texts. Plain ASCII needs no more than trimming."""
    import pyarrow as pa
    import pyarrow.compute as pc

    trimmed = pc.ascii_trim_whitespace(cells)
    is_plain = pc.and_not(pc.ascii_is_printable(trimmed), pc.starts_with(trimmed, '="'))
    if pc.all(is_plain, min_count=0).as_py():
        return trimmed
    coded = cells.combine_chunks().dictionary_encode()
    return pa.array(map(clean, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _repeated_headers(columns: list[pd.Series], names: list[str]) -> list[int]:
    """Return the lines that repeat the header, as they do in files that were joined."""
    last = columns[-1].str.lower().str.replace(r"[\s_-]+", " ", regex=True).str.strip()
    is_like = last == names[-1] if names[-1].isascii() else last != ""
    rows = zip(*(column[is_like] for column in columns), strict=True)
    return [
        line for line, row in zip(last.index[is_like], rows, strict=True) if as_header(row) == names
    ]


def _by_name(
    columns: list[pd.Series], names: list[str], unique: Collection[str] | None
) -> tuple[dict[str, pd.Series], list[str]]:
    """Return the columns under distinct names, and notes on the headings that are repeated."""
    named, notes = {}, []
    for place, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if not name:
            # pandas and R write the rows' numbers in a first column without a name.
            if (column != "").any() and not (place == 1 and column.is_unique):
                raise UserError(f"column {place} has values and no name; name or remove it")
        elif name not in named:
            named[name] = column
        elif unique is None or name in unique:
            raise UserError(f"two columns are called '{name}'; rename one")
        elif column.equals(named[name]):
            notes.append(f"a copy of the column '{name}' is left out")
        else:
            own = f"{name} ({names[:place].count(name)})"
            named[own] = column
            notes.append(f"columns that differ are called '{name}', so one is read as '{own}'")
    return named, notes
