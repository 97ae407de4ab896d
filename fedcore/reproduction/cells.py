"""A cell of a paper's table, and the CSV files that hold such cells."""

import csv
import fnmatch
import io
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fedcore.evaluation.metrics import METRICS
from fedcore.util.errors import UserError, located, suggest

PAPERS = {"atr-bench": "ATR-Bench", "pfl-bench": "pFL-Bench"}
_NUMERIC = ("beta", "byzantine_ratio", "sample_rate")


class Cell(NamedTuple):
    """What identifies one number in a paper. A field that its table does not use is empty."""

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
        return cls(paper, *(_normalised(key, row.get(key, "")) for key in cls._fields[1:]))


COLUMNS = (*Cell._fields[1:], "value", "note")  # a file's name says the paper


def _normalised(key: str, value: Any) -> str:
    """Return a field as text. Numbers get one spelling, since a spreadsheet saves 1.0 as 1."""
    text = str(value).strip()
    return str(_finite_number(text, key)) if text and key in _NUMERIC else text


def _finite_number(text: str, key: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise UserError(f"{key}: should be a number, not {text!r}")


def listed(value: Any) -> list[Any]:
    """Return a list as it is, and put any other value in a list."""
    return value if isinstance(value, list) else [value]


class Row(NamedTuple):
    """One line of a CSV file of published or measured values."""

    cell: Cell
    value: float | None  # None if the paper prints none, or if training diverged
    text: dict[str, str]  # every column, as written


def read_rows(path: Path, columns: Collection[str] = COLUMNS) -> list[Row]:
    """Read a CSV file that has these columns and is named for its paper."""
    try:
        content = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from None
    reader, rows = csv.DictReader(io.StringIO(content), strict=True), []
    try:
        header = reader.fieldnames or ()
        if lacking := [name for name in columns if name not in header]:
            raise UserError(
                f"there is no column '{lacking[0]}'; the header needs {','.join(columns)}"
            )
        if len(set(header)) < len(header):
            raise UserError(
                "two columns have the same heading, or none; give each column its own heading"
            )
        for written in reader:
            if None in written or None in written.values():  # too many fields, or too few
                raise UserError(
                    "the row has more or fewer columns than the header; correct or remove the row"
                )
            text = {name: cell.strip() for name, cell in written.items()}
            if any(text.values()):
                require_known("metric", [text["metric"]], METRICS)
                value = _finite_number(text["value"], "value") if text["value"] else None
                rows.append(Row(Cell.of(path.stem, text), value, text))
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: line {max(1, reader.line_num)}: {error}") from None
    return rows


def require_known(
    key: str, names: Iterable[str], known: Collection[str], noun: str = "name"
) -> None:
    """Raise a UserError about this key of a file, unless all of its names are known."""
    for name in names:
        if name not in known:
            raise UserError(f"{key}: unknown {noun} '{name}'; {suggest(name, known)}")


def require_keys(parent: str, keys: Iterable[str], known: Collection[str]) -> None:
    """Raise a UserError unless all of the keys under `parent` are known."""
    for key in keys:
        if key not in known:
            raise UserError(f"{parent}.{key}: unknown key; {suggest(key, known)}")


class Where:
    """A filter for cells. It gives the allowed values of some columns, where `*` is any text."""

    def __init__(self, given: Mapping[str, Any], known: Mapping[str, Collection[str]]) -> None:
        self._allowed: dict[str, set[str]] = {}
        require_keys("where", given, known)
        for key, patterns in given.items():
            for pattern in listed(patterns):
                with located("where"):
                    found = fnmatch.filter(known[key], _normalised(key, pattern))
                if not found:
                    advice = suggest(pattern, filter(None, known[key]))
                    raise UserError(f"where.{key}: no cell has '{pattern}'; {advice}")
                self._allowed.setdefault(key, set()).update(found)

    def __contains__(self, cell: Cell) -> bool:
        return all(getattr(cell, key) in allowed for key, allowed in self._allowed.items())
