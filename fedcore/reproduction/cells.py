"""A cell of a paper's table, and the CSV files that hold such cells."""

import csv
import fnmatch
import io
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fedcore.evaluation.metrics import METRICS
from fedcore.util.errors import UserError, located, suggest

PAPERS = {"atr-bench": "ATR-Bench", "pfl-bench": "pFL-Bench"}
_NUMERIC = ("beta", "byzantine_ratio", "sample_rate")


class Cell(NamedTuple):
    paper: str
    table: str = ""
    dataset: str = ""
    method: str = ""  # in ATR-Bench's Tables 7 and 8, the rule
    beta: str = ""
    byzantine_ratio: str = ""
    attack: str = ""
    domain: str = ""
    sample_rate: str = ""
    metric: str = ""

    @classmethod
    def of(cls, paper: str, row: Mapping[str, Any]) -> "Cell":
        return cls(paper, *(_spelt(key, row.get(key, "")) for key in cls._fields[1:]))


COLUMNS = (*Cell._fields[1:], "value", "note")  # a file's name says the paper


def _spelt(key: str, value: Any) -> str:
    """In one form, as a spreadsheet saves 1.0 as 1."""
    text = str(value).strip()
    return str(number(text, key)) if text and key in _NUMERIC else text


def number(text: str, key: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise UserError(f"{key}: should be a number, not {text!r}")


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Row(NamedTuple):
    cell: Cell
    value: float | None
    text: dict[str, str]  # every column


def read_rows(path: Path, columns: Collection[str] = COLUMNS) -> list[Row]:
    try:
        content = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from None
    reader, rows = csv.DictReader(io.StringIO(content, newline=None), strict=True), []
    try:
        header = reader.fieldnames or ()
        if lacking := [name for name in columns if name not in header]:
            raise UserError(f"no column '{lacking[0]}'; the header is {','.join(columns)}")
        if len(set(header)) < len(header):
            raise UserError("two columns have the same heading, or none; name each")
        for written in reader:
            if None in written or None in written.values():
                raise UserError("it has other columns than the header; mend or remove it")
            text = {name: cell.strip() for name, cell in written.items()}
            if any(text.values()):
                if text["metric"] not in METRICS:
                    mend = suggest(text["metric"], METRICS)
                    raise UserError(f"metric: unknown name '{text['metric']}'; {mend}")
                value = number(text["value"], "value") if text["value"] else None
                rows.append(Row(Cell.of(path.stem, text), value, text))
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: line {max(1, reader.line_num)}: {error}") from None
    return rows


class Where:
    """The cells with one of these values in each of these columns. `*` stands for any text."""

    def __init__(self, given: Mapping[str, Any], known: Mapping[str, Collection[str]]) -> None:
        self._allowed: dict[str, set[str]] = {}
        for key, patterns in given.items():
            if key not in known:
                raise UserError(f"where.{key}: unknown key; {suggest(key, known)}")
            for pattern in listed(patterns):
                with located("where"):
                    found = fnmatch.filter(known[key], _spelt(key, pattern))
                if not found:
                    mend = suggest(pattern, filter(None, known[key]))
                    raise UserError(f"where.{key}: no cell has '{pattern}'; {mend}")
                self._allowed.setdefault(key, set()).update(found)

    def __contains__(self, cell: Cell) -> bool:
        return all(getattr(cell, key) in allowed for key, allowed in self._allowed.items())
