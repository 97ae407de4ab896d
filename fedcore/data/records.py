"""Reads the rows of a JSON file or a table as texts under plain names, each with its line."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from fedcore.data import formats
from fedcore.data.table_reader import read_table
from fedcore.data.text_files import clean, content_of, decode, plain_name
from fedcore.util.errors import UserError, located

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_BETWEEN_OBJECTS = re.compile(r"[\s\[\],\x1a\ufeff]*")  # so a list of objects reads as JSONL does


class Record(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, str]


def read_records(path: Path, field: str, encoding: str | None) -> list[Record]:
    """Return the file's rows. A table's header is the line that has the name `field`."""
    if _JSON_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        with formats.reading(path, RecursionError), located(path):
            return _json_records(decode(content_of(path), encoding))
    rows = read_table(path, field, encoding).cells.to_dict("index")
    return [_record(f"line {line}", cells) for line, cells in rows.items()]


def _json_records(text: str) -> list[Record]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # numbers stay as they were typed
    records, line, previous, end = list[Record](), 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and (start := gap.end()) < len(text):
        breaks = text.count("\n", previous, start)
        line, previous = line + breaks, start
        place = f"line {line}"
        if records and not breaks:
            place = f"object {len(records) + 1} in {place}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{place} is not valid JSON ({error}); correct it") from None
        if not isinstance(value, dict):
            raise UserError(f'{place} is not an object such as {{"question": "…"}}; correct it')
        records.append(_record(place, value))
    return records


def _record(place: str, values: dict[str, Any]) -> Record:
    return Record(place, {plain_name(name): _text(value) for name, value in values.items()})


def _text(value: Any) -> str:
    """Return a value as a table's cell would hold it. A list, as of steps, gets a line for each."""
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    text = "" if value is None else str(value)
    return "\n".join(clean(text).replace("\N{NO-BREAK SPACE}", " ").splitlines())
