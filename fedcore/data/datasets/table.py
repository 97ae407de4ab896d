"""A user's table: a row for each sample, with a label and perhaps a client."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.own import OwnData, UserPath
from fedcore.data.numbers import DECIMAL_MARKS, Readings, parse_number, parse_numbers, without_unit
from fedcore.data.table_encoder import Column
from fedcore.data.table_reader import TableFile, plain_name, plain_value, read_table
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.options import Name

if TYPE_CHECKING:
    import pandas as pd

MISSING = {
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"),
    *("?", "-", "--", "–", "—", ".", "\\n"),
}
MOST_CATEGORIES = 1000
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)

# A list of names. One name may be given without the list.
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]


@dataclass(frozen=True)
class Table(OwnData):
    """A CSV, TSV or Parquet file. Every column that no option names is an input."""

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
    encoding: str | None = None  # detected unless given

    @property
    def full_title(self) -> str:
        return f"{Path(self.path).stem} ({self.label})"

    def files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.test) if name]

    def load(self) -> Examples:
        import pandas as pd

        files = [read_table(path, self.label, self.encoding) for path in self.files()]
        tables, notes = [], list[str]()
        for path, file in zip(self.files(), files, strict=True):
            with located(path):
                tables.append(self._usable_cells(file.cells))
            notes += self._footnotes(path.name, file)
        with located(" and ".join(map(str, self.files()))):
            if unmatched := set(tables[0]) ^ set(tables[-1]):
                raise UserError(f"only one table has the column '{min(unmatched)}'; match them")
            table = pd.concat(tables).sort_index(axis="columns")
            examples = self._examples(table, files[0].separator)
        test = np.arange(len(table)) >= len(tables[0]) if self.test else None
        encodings = dict.fromkeys(file.encoding for file in files if file.encoding)
        return examples._replace(test=test, notes=notes, encoding=" and ".join(encodings))

    def _present(self, cells: pd.Series) -> set[str]:
        """Return a column's distinct texts, except those that mean a missing value."""
        spellings = MISSING.union(map(str.casefold, self.missing))
        spellings -= set(map(str.casefold, self.not_missing))
        return {text for text in cells.unique() if text.casefold() not in spellings}

    def _usable_cells(self, table: pd.DataFrame) -> pd.DataFrame:
        """Check one file's cells, and return them without ignored columns and unlabelled rows."""
        for key in ("label", "client", "text", "ignore", "categorical"):
            given = getattr(self, key) or ()
            for name in map(plain_name, [given] if isinstance(given, str) else given):
                if name not in table:
                    hint = suggest(name, table.columns)
                    raise UserError(f"dataset.{key}: there is no column '{name}'; {hint}")
        label = plain_name(self.label)
        classes = self._present(table[label])
        if not classes:
            raise UserError(f"no row has a value for '{self.label}'; check the file")
        if len(classes) == 1 and (others := set(table[label]) - classes - {""}):
            raise UserError(
                f"the label '{min(others)}' reads as missing; list it in `dataset.not_missing`"
            )
        labelled = table[table[label].isin(classes)]
        for name, cell in labelled.iloc[-1].items():
            if _TOTAL.fullmatch(cell) and list(table[name]).count(cell) == 1:
                raise UserError(f"line {labelled.index[-1]} looks like a total; remove it")
        return labelled.drop(columns=set(map(plain_name, self.ignore)) - {label})

    def _footnotes(self, name: str, file: TableFile) -> list[str]:
        notes, labels = [], file.cells[plain_name(self.label)]
        if file.encoding and not self.encoding and not file.encoding.startswith(("ascii", "utf")):
            notes.append(f"{name} is not UTF-8 and is read as {file.encoding}; see `encoding`.")
        if missing := list(labels[~labels.isin(self._present(labels))]):
            spellings = ", ".join(sorted(set(missing) - {""}))
            hint = f" ({spellings}; see `not_missing`)" if spellings else ""
            notes.append(f"Rows without a label{hint} are left out of {name}: {len(missing)}.")
        return notes

    def _examples(self, table: pd.DataFrame, separator: str | None) -> Examples:
        """Divide the table's columns into labels, clients and inputs."""
        texts = list(table[plain_name(self.text)]) if self.text else None
        labels, clients = _parse_labels(table.pop(plain_name(self.label))), None
        if self.client:
            if plain_name(self.client) not in table:
                raise UserError("dataset.client: it is the label or is ignored; name another")
            clients = list(table.pop(plain_name(self.client)))
            if "" in clients:
                line = table.index[clients.index("")]
                raise UserError(f"line {line} has no '{self.client}'; fill it in or remove the row")
        if texts:
            return Examples(texts, labels, clients)
        if table.empty:
            raise UserError("no column is left to learn from; add one")
        inputs, columns = self._inputs(table, separator)
        return Examples(inputs, labels, clients, columns=columns)

    def _inputs(self, table: pd.DataFrame, separator: str | None) -> tuple[Array, list[Column]]:
        """Return each cell as its number, its category's index or NaN, and describe each column."""
        marks = self.decimal or (DECIMAL_MARKS if separator else ".")
        readings = {}  # of the columns that are not declared categorical
        for name in table.columns.difference(list(map(plain_name, self.categorical))):
            bare = without_unit(self._present(table[name]))
            table[name] = [bare.get(cell, cell) for cell in table[name]]
            readings[name] = parse_numbers(self._present(table[name]), marks)
        # A column that only one decimal mark fits shows which mark the file uses.
        evident = {min(reading) for reading in readings.values() if len(reading) == 1}
        inputs, columns = [], list[Column]()
        for name, cells in table.items():
            if readings.get(name):
                inputs.append(cells.map(_choose_reading(cells, readings[name], evident, separator)))
                columns.append((name, None))
                continue
            coded = _categorical(cells, self._present(cells), marks if name in readings else "")
            inputs.append(coded.cat.codes.where(coded.notna()))
            columns.append((name, list(coded.cat.categories)))
        return np.column_stack(inputs).astype(float), columns


def _parse_labels(cells: pd.Series) -> list[float] | list[str]:
    """Return numbers if every label is one, so that 10 sorts after 2, and otherwise names."""
    readings = list(parse_numbers(set(cells), DECIMAL_MARKS).values())
    return list(cells.map(readings[0] if readings else plain_value))


def _first_of(cells: pd.Series, texts: set[str]) -> str:
    """Name the first cell that has one of these texts, for an error message."""
    line, cell = next(cells[cells.isin(texts)].items())
    return f"line {line}: '{cell}'"


def _categorical(cells: pd.Series, texts: set[str], marks: str) -> pd.Series:
    """Return the column as categories in alphabetical order. Cells outside `texts` are missing.

    A column that is mostly numbers under one of the decimal `marks` is refused as a likely mistake.
    There are no `marks` if the user declared the column categorical.
    """
    for mark in marks:
        words = {text for text in texts if parse_number(text, mark) is None}
        mixes_marks = len(texts) > 1 and all(parse_numbers([word], DECIMAL_MARKS) for word in words)
        if 2 * len(words) < len(texts) or mixes_marks:
            raise UserError(
                f"{_first_of(cells, words)} is not a number like the others in '{cells.name}'; "
                "correct it, or list it in `dataset.missing` or the column in `dataset.categorical`"
            )
    coded = cells.map({text: plain_value(text) for text in texts}).astype("category")
    count = coded.nunique()
    if count > MOST_CATEGORIES or (marks and count > max(20, len(cells) // 2)):
        raise UserError(
            f"'{cells.name}' has {count} different texts, as ids, dates or remarks have; "
            "list it in `dataset.ignore`, or name it as `dataset.text`"
        )
    return coded


def _choose_reading(
    cells: pd.Series, readings: Readings, evident: set[str], separator: str | None
) -> dict[str, float | None]:
    """Return each text's value. Where both marks fit, as in 1,234, use the one that is evident."""
    for marks in (readings, evident):
        if len(marks) == 1:
            return readings[min(marks)]
    with_point = readings["."]
    ambiguous = {text for text in with_point if with_point[text] != readings[","][text]}
    # Only a semicolon or a comma elsewhere suggests that 1.234 could be thousands.
    hints_at_commas = separator == ";" or evident or any("," in text for text in with_point)
    if ambiguous and hints_at_commas:
        raise UserError(
            f"{_first_of(cells, ambiguous)} in '{cells.name}' may be a fraction or thousands; "
            "set `dataset.decimal` to '.' or ','"
        )
    return with_point
