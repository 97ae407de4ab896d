"""Reads a CSV, TSV or Parquet file, as people and spreadsheets save it, into a table of texts.

The `csv` module does the parsing, because `pandas.read_csv` silently pads a short row and cannot
say which line a cell came from.
"""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any, NamedTuple

from fedcore.data import archives, formats
from fedcore.util.errors import UserError, located, needing_extra, suggest
from fedcore.util.limits import MOST_TABLE_BYTES, MOST_TABLE_CELLS

if TYPE_CHECKING:
    import pandas as pd

# A table has too few words to tell code pages apart: with more, "Zürich" is often read as Russian.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # to their ASCII forms

csv.field_size_limit(2**30)

Rows = dict[int, list[str]]  # each row's cells, by the line on which it starts


class TableFile(NamedTuple):
    """A file's cells, and how the file was read. Parquet has no separator and no encoding."""

    cells: pd.DataFrame  # texts, indexed by line number, under the columns' plain names
    separator: str | None = None
    encoding: str | None = None


def plain_name(name: str) -> str:
    """Return a column's name in lower case, with single spaces between its words."""
    return re.sub(r"[\s_-]+", " ", clean(name)).strip().casefold()


def plain_value(cell: str) -> str:
    """Return the text without the differences of case, spacing and a final period."""
    return " ".join(cell.casefold().split()).removesuffix(".")


def read_table(path: Path, label: str, encoding: str | None) -> TableFile:
    """Read the table whose header has the column `label`. Detect the encoding if none is given."""
    with formats.reading(path), located(path):
        content = content_of(path)
        if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise UserError("it is a workbook or a zip file; save the table as CSV")
        if content.startswith(b"PAR1"):
            return TableFile(_to_frame(_parquet_rows(content)))
        text, encoding = decode(content, encoding)
        lines = list(io.StringIO(text, newline=""))
        separator, header = _find_header(lines[:_MOST_TITLE_LINES], plain_name(label))
        return TableFile(_to_frame(_csv_rows(lines, separator, header)), separator, encoding)


def content_of(path: Path) -> bytes:
    """Return the file's bytes, decompressed, unless they are too many."""
    content = b"" if path.stat().st_size > MOST_TABLE_BYTES else archives.decompressed(path)
    if max(path.stat().st_size, len(content)) > MOST_TABLE_BYTES:
        raise UserError(
            f"it is over {MOST_TABLE_BYTES >> 30} GB; keep fewer rows, or save its arrays as .npz"
        )
    return content


def clean(cell: str) -> str:
    """Return a cell without invisible characters, outer spaces and Excel's `="..."` wrapper."""
    if not cell.isascii() or not cell.isprintable():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE).translate(_FULL_WIDTH)
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text and the encoding that it was read in."""
    import chardet

    if encoding is None:
        encoding = chardet.detect(
            content, max_bytes=MOST_TABLE_BYTES, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    advice = "save it as UTF-8, or set `dataset.encoding`"
    if encoding is None:
        raise UserError(f"it does not look like text; {advice}")
    try:
        return content.decode(encoding).removeprefix("\ufeff"), encoding
    except LookupError:
        raise UserError(f"dataset.encoding: unknown name '{encoding}'; try utf-8") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"line {line} is not {encoding}; {advice}") from None


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _as_header(cells: list[str]) -> list[str]:
    """Return the cells as plain names, up to the last one that is not empty."""
    names = [re.sub(r"^unnamed: \d+$", "", plain_name(cell)) for cell in cells]  # pandas's filler
    while names and not names[-1]:
        names.pop()
    return names


def _find_header(lines: list[str], label: str) -> tuple[str, int]:
    """Return the separator, and the number of lines above the header.

    The header is the first line that has the label's name and is as wide as most rows. The name
    alone is not enough: a title may mention it, and so may a row, as in a column `spam` whose
    values are `spam` and `ham`.
    """
    widths, most_names = {}, list[str]()
    for separator in _SEPARATORS:
        rows = [_as_header(next(_reader(lines[k:], separator))) for k in range(len(lines))]
        usual_width = mode([len(row) for row in rows if len(row) > 1] or [0])
        for start, row in enumerate(rows):
            names = [name for name in row if name]
            most_names = max(most_names, names, key=len)
            if label in names and len(names) > 1:
                widths[separator, start] = min(len(row), usual_width)
    if widths:
        return max(widths, key=widths.__getitem__)  # the first of the widest
    hint = suggest(label, most_names) if most_names[1:] else "separate columns by , ; | or tabs"
    raise UserError(f"no header has the column '{label}'; {hint}")


def _csv_rows(lines: list[str], separator: str, header: int) -> Rows:
    """Parse the lines from the header on."""
    reader, rows, start = _reader(lines[header:], separator), {}, header
    for cells in reader:
        end = header + reader.line_num
        if end > start + 1:  # a text of several lines, or a stray quote
            try:
                next(_reader(lines[start:end], separator, strict=True))
            except csv.Error:
                raise UserError(
                    f"line {start + 1} opens a quote that takes in the next row; close it"
                ) from None
        rows[start + 1] = cells
        start = end
    return rows


def _parquet_rows(content: bytes) -> Rows:
    """Return the header as row 0, and then the rows as a CSV file would spell them."""
    with needing_extra("data"):
        import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    if file.metadata.num_rows * file.metadata.num_columns > MOST_TABLE_CELLS:
        raise UserError(f"it has over {MOST_TABLE_CELLS:,} cells; save its arrays as .npz")
    table = file.read()
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    rows = {0: names}
    for line, row in enumerate(table.select(names).to_pylist(), 1):
        rows[line] = ["" if value is None else str(value) for value in row.values()]
    return rows


def _to_frame(rows: Rows) -> pd.DataFrame:
    """Return the rows of data, under the names in the first row."""
    import pandas as pd

    names = _as_header(rows.pop(min(rows)))
    width, data = len(names), {}
    for line, row in rows.items():
        cells = list(map(clean, row))
        if not any(cells):
            continue
        if not any(cells[1:]) and (len(cells) < width or cells[0].startswith("#")):
            continue  # a remark
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"line {line} has {len(cells)} cells and the header {width}; "
                "put quotes around a cell that holds the separator, and keep empty cells"
            )
        # Joined files repeat the header. Comparing one cell first saves time.
        if plain_name(cells[width - 1]) != names[-1] or _as_header(cells) != names:
            data[line] = cells[:width]
    frame = pd.DataFrame(list(data.values()), list(data), names, dtype=object)
    for place, (name, column) in enumerate(frame.items(), 1):
        if name and names.count(name) > 1:
            raise UserError(f"two columns are called '{name}'; rename one")
        # pandas and R write the rows' numbers in a first column without a name.
        if not name and any(column) and not (place == 1 and column.is_unique):
            raise UserError(f"column {place} has values and no name; name or remove it")
    return frame.drop(columns="", errors="ignore")
