"""A user's table: a row for each sample, with a label and perhaps a client."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.own import OwnData, UserPath
from fedcore.data.features import Column
from fedcore.data.numbers import MARKS, number, readings
from fedcore.data.sheets import Sheet, plain_name, read_sheet
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.options import Name

MISSING = {
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"),
    *("?", "-", "--", "–", "—", ".", "\\n"),
}
MOST_CATEGORIES = 1000
_WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d\s*([^\d\s.,)-]{1,8})")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)

Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


@dataclass(frozen=True)
class Table(OwnData):
    name, aliases = "table", ("csv", "tsv", "parquet")

    path: UserPath
    label: Name
    client: Name | None = None
    text: Name | None = None  # the one input, for a text model
    test: UserPath | None = None  # a second table of the same form
    ignore: Names = ()
    categorical: Names = ()  # columns of codes that look like numbers
    missing: Names = ()  # more spellings of a missing value
    not_missing: Names = ()  # usual spellings of one that are values here
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @property
    def full_title(self) -> str:
        return f"{Path(self.path).stem} ({self.label})"

    def files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.test) if name]

    def load(self) -> Examples:
        sheets, notes = [], []
        for path in self.files():
            whole = read_sheet(path, self.label, self.encoding)
            with located(path):
                sheets.append(self._usable(whole))
            if left := len(whole.lines) - len(sheets[-1].lines):
                spelt = sorted(self._absent(whole.columns[plain_name(self.label)]) - {""})
                meant = f" ({', '.join(spelt)}; see `not_missing`)" * bool(spelt)
                notes.append(f"Rows without a label{meant} are left out of {path.name}: {left}.")
        first, last = sheets[0], sheets[-1]
        if odd := first.columns.keys() ^ last.columns.keys():
            raise UserError(f"{self.test}: only one table has the column '{min(odd)}'; match them")
        with located(" and ".join(map(str, self.files()))):
            cells = {name: [c for s in sheets for c in s.columns[name]] for name in first.columns}
            lines = [line for sheet in sheets for line in sheet.lines]
            examples = self._examples(Sheet(cells, lines, first.separator))
        test = np.arange(len(lines)) >= len(first.lines) if self.test else None
        return examples._replace(test=test, notes=notes)

    def _usable(self, sheet: Sheet) -> Sheet:
        """Without ignored columns and unlabelled rows."""
        for key in ("label", "client", "text", "ignore", "categorical"):
            given = getattr(self, key) or ()
            for name in map(plain_name, [given] if isinstance(given, str) else given):
                if name not in sheet.columns:
                    mend = suggest(name, sheet.columns)
                    raise UserError(f"dataset.{key}: there is no column '{name}'; {mend}")
        labels = sheet.columns[plain_name(self.label)]
        absent = self._absent(labels)
        rows = [k for k, label in enumerate(labels) if label not in absent]
        if not rows:
            raise UserError(f"no row has a value for '{self.label}'; check the file")
        if len({labels[k] for k in rows}) == 1 and (spelt := absent - {""}):
            raise UserError(
                f"the label '{min(spelt)}' reads as missing; list it in `dataset.not_missing`"
            )
        for cells in sheet.columns.values():
            if _TOTALS.fullmatch(cells[rows[-1]]) and cells.count(cells[rows[-1]]) == 1:
                raise UserError(f"line {sheet.lines[rows[-1]]} looks like a total; remove it")
        ignored = set(map(plain_name, self.ignore)) - {plain_name(self.label)}
        kept = {
            n: [cells[k] for k in rows] for n, cells in sheet.columns.items() if n not in ignored
        }
        return Sheet(kept, [sheet.lines[k] for k in rows], sheet.separator)

    def _absent(self, cells: list[str]) -> set[str]:
        spellings = MISSING | {each.casefold() for each in self.missing}
        spellings -= {each.casefold() for each in self.not_missing}
        return {cell for cell in set(cells) if cell.casefold() in spellings}

    def _examples(self, sheet: Sheet) -> Examples:
        columns, clients = dict(sorted(sheet.columns.items())), None
        label = columns.pop(plain_name(self.label))
        if self.client:
            if (clients := columns.pop(plain_name(self.client), None)) is None:
                raise UserError("dataset.client: it is the label or is ignored; name another")
            if not all(clients):
                line = sheet.lines[clients.index("")]
                raise UserError(
                    f"line {line} has no '{self.client}'; fill it in, or remove the row"
                )
        values = next(iter(readings(set(label), MARKS).values()), None)
        labels = [values[cell] if values else _category(cell) for cell in label]
        if self.text:
            return Examples(sheet.columns[plain_name(self.text)], labels, clients)
        if not columns:
            raise UserError("no column is left to learn from; add one")

        marks = self.decimal or (MARKS if sheet.separator else ".")
        coded = set(map(plain_name, self.categorical))
        for name in columns.keys() - coded:
            columns[name] = _without_unit(columns[name], self._absent(columns[name]))
        sheet = sheet._replace(columns=sheet.columns | columns)
        read = {
            name: {} if name in coded else readings(set(cells) - self._absent(cells), marks)
            for name, cells in columns.items()
        }
        evident = {mark for found in read.values() if len(found) == 1 for mark in found}
        inputs, described = np.empty((len(labels), len(columns))), list[Column]()
        for target, (name, cells) in zip(inputs.T, columns.items(), strict=True):
            if read[name]:
                numbers = _chosen(name, read[name], evident, sheet)
                target[:] = [numbers.get(cell, np.nan) for cell in cells]
                described.append((name, None))
            else:
                target[:], categories = self._coded(name, sheet, marks if name not in coded else "")
                described.append((name, categories))
        return Examples(inputs, labels, clients, columns=described)

    def _coded(self, name: str, sheet: Sheet, marks: str) -> tuple[Array, list[str]]:
        cells = sheet.columns[name]
        present = set(cells) - self._absent(cells)
        for mark in marks:
            words = {cell for cell in present if number(cell, mark) is None}
            if 2 * len(words) < len(present) or (len(present) > 1 and not words - _numeric(words)):
                row = next(k for k, cell in enumerate(cells) if cell in words)
                raise UserError(
                    f"line {sheet.lines[row]}: '{cells[row]}' is not a number like the others in "
                    f"'{name}'; mend it, or list it in `dataset.missing`, or the column in "
                    "`dataset.categorical`"
                )
        categories = sorted(set(map(_category, present)))
        if len(categories) > min(
            MOST_CATEGORIES, max(20, len(cells) // 2 if marks else len(cells))
        ):
            raise UserError(
                f"'{name}' has {len(categories)} different texts, as ids, dates or remarks have; "
                "list it in `dataset.ignore`, or name it as `dataset.text`"
            )
        places = {category: place for place, category in enumerate(categories)}
        codes: dict[str, Any] = {cell: places[_category(cell)] for cell in present}
        return np.array([codes.get(cell, np.nan) for cell in cells]), categories


def _without_unit(cells: list[str], absent: set[str]) -> list[str]:
    """As in `3.2 mg`, if every value has the same."""
    units = set()
    for cell in set(cells) - absent:
        if not (found := _WITH_UNIT.fullmatch(cell)):
            return cells
        units.add(found[1])
    if len(units) != 1:
        return cells
    return [cell if cell in absent else cell.removesuffix(min(units)).strip() for cell in cells]


def _category(cell: str) -> str:
    return " ".join(cell.casefold().split()).removesuffix(".")


def _numeric(cells: set[str]) -> set[str]:
    return {cell for cell in cells if readings([cell], MARKS)}


def _chosen(
    name: str, found: dict[str, dict[str, float]], evident: set[str], sheet: Sheet
) -> dict[str, float]:
    """Where both marks fit, as with 1,234 and 1.234, the other columns may show which is meant."""
    first, *others = found.values()
    if not others or first == others[0]:
        return first
    if len(evident) == 1:
        return found[min(evident)]
    row, cell = next(
        (k, c) for k, c in enumerate(sheet.columns[name]) if first.get(c) != others[0].get(c)
    )
    if sheet.separator != ";" and not evident and not any("," in each for each in first):
        return found["."]
    raise UserError(
        f"line {sheet.lines[row]}: '{cell}' in '{name}' may be a fraction or thousands; "
        "set `dataset.decimal` to '.' or ','"
    )
