"""A table's cells as text, from the files that people and spreadsheets save."""

from __future__ import annotations

import codecs
import csv
import io
import re
import unicodedata
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from fedcore.data import archives, formats
from fedcore.util.errors import UserError, located, needing_extra, suggest
from fedcore.util.limits import MOST_TABLE_BYTES, MOST_TABLE_CELLS

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 100
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\x1a\0"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}

csv.field_size_limit(2**30)


class Sheet(NamedTuple):
    columns: dict[str, list[str]]  # by plain name
    lines: list[int]  # each row's place in the file
    separator: str  # empty for Parquet


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", _cleaned(name)).strip().casefold()


def read_sheet(path: Path, heading: str, encoding: str | None = None) -> Sheet:
    """The header is the line that has this heading."""
    with formats.reading(path):
        content = b"" if path.stat().st_size > MOST_TABLE_BYTES else archives.decompressed(path)
        with located(path):
            if max(path.stat().st_size, len(content)) > MOST_TABLE_BYTES:
                raise UserError(f"it is over {MOST_TABLE_BYTES >> 30} GB; save its arrays as .npz")
            if content.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
                raise UserError("it is a workbook or a zip file; save the table as CSV")
            if content.startswith(b"PAR1"):
                return _sheet(_parquet_rows(content), "")
            text = _decoded(content, encoding)
            separator, skipped = _header(text, plain_name(heading))
            return _sheet(_rows(text, separator, skipped), separator)


def _cleaned(cell: str) -> str:
    if not cell.isascii() or not cell.isprintable():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE).translate(_FULL_WIDTH)
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell  # Excel's text


def _decoded(content: bytes, encoding: str | None) -> str:
    start = content[:400]
    if encoding is None and start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif encoding is None and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif encoding is None and 4 * start.count(0) > len(start):
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise UserError(f"dataset.encoding: unknown name '{encoding}'; try utf-8") from None
    except UnicodeDecodeError as error:
        # Were it partly UTF-8, one name would come out in two spellings.
        if encoding or not content.decode(errors="ignore").isascii():
            line = content.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"line {line} is not {encoding or 'UTF-8, as others are'}; "
                "save it as UTF-8, or set `dataset.encoding`"
            ) from None
    windows = {byte: bytes([byte]).decode("cp1252", "ignore") or byte for byte in range(128, 160)}
    return content.decode("latin-1").translate(windows)


def _header(text: str, heading: str) -> tuple[str, int]:
    """The separator, and the lines above the header.

    That is the first line to have the heading and be as wide as the rows: a title may mention the
    heading, and so may a row, as the label `spam` does in the column `spam`.
    """
    lines = list(islice(io.StringIO(text, newline=""), _MOST_TITLE_LINES))
    found, fullest = [], list[str]()
    for separator in _SEPARATORS:
        readers = (_reader(lines[skipped:], separator) for skipped in range(len(lines)))
        rows = [list(map(plain_name, next(reader, []))) for reader in readers]
        widths = [max((k for k, name in enumerate(row, 1) if name), default=0) for row in rows]
        usual = mode([width for width in widths if width > 1] or [0])
        named = [k for k, row in enumerate(rows) if heading in row and sum(map(bool, row)) > 1]
        if named:
            skipped = next((k for k in named if widths[k] >= usual), named[0])
            found.append((widths[skipped], separator, skipped))
        fullest = max([fullest, *([name for name in row if name] for row in rows)], key=len)
    if not found:
        mend = (
            suggest(heading, fullest) if len(fullest) > 1 else "separate columns by , ; | or tabs"
        )
        raise UserError(f"no header has the column '{heading}'; {mend}")
    return max(found, key=lambda each: each[0])[1:]


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(text: str, separator: str, skipped: int) -> list[tuple[int, list[str]]]:
    lines = list(io.StringIO(text, newline=""))[skipped:]
    reader, rows, start = _reader(lines, separator), [], 0
    for cells in reader:
        if reader.line_num > start + 1:  # a text of several lines, or a stray quote
            try:
                next(_reader(lines[start : reader.line_num], separator, strict=True))
            except csv.Error:
                line = skipped + start + 1
                raise UserError(
                    f"line {line} opens a quote that takes in the next row; close it"
                ) from None
        rows.append((skipped + start + 1, cells))
        start = reader.line_num
    return rows


def _parquet_rows(content: bytes) -> list[tuple[int, list[str]]]:
    with needing_extra("data"):
        import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    if file.metadata.num_rows * file.metadata.num_columns > MOST_TABLE_CELLS:
        raise UserError(f"it has over {MOST_TABLE_CELLS:,} cells; save its arrays as .npz")
    table = file.read()
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    cells = (["" if x is None else str(x) for x in table[name].to_pylist()] for name in names)
    return list(enumerate([names, *map(list, zip(*cells, strict=True))]))


def _sheet(rows: list[tuple[int, list[str]]], separator: str) -> Sheet:
    names = [re.sub(r"^unnamed: \d+$", "", plain_name(name)) for name in rows[0][1]]
    if repeated := next((name for name in names if name and names.count(name) > 1), None):
        raise UserError(f"two columns are called '{repeated}'; rename one")
    width, lines, kept = max(k for k, name in enumerate(names, 1) if name), [], []
    for line, raw in rows[1:]:
        cells = list(map(_cleaned, raw))
        # An empty row, a remark, or the header again where files were joined.
        if not any(cells) or (not any(cells[1:]) and (len(cells) < width or cells[0][0] == "#")):
            continue
        if plain_name(cells[-1]) == names[-1] and list(map(plain_name, cells)) == names:
            continue
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"line {line} has {len(cells)} cells and the header {width}; "
                "put quotes around a cell that holds the separator, and keep empty cells"
            )
        lines.append(line)
        kept.append(cells[:width])
    columns = {}
    for place, (name, *cells) in enumerate(zip(names[:width], *kept, strict=True)):
        # pandas and R write the rows' numbers in a first column without a name.
        if name:
            columns[name] = cells
        elif any(cells) and not (place == 0 and len(set(cells)) == len(cells)):
            raise UserError(f"column {place + 1} has values and no name; name or remove it")
    return Sheet(columns, lines, separator)
