"""Interprets the columns of one or more table files as numbers, categories or codes.

A column is a list of pieces, one for each file. Each piece is a pandas Series of texts that is
indexed by line number.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fedcore.data.numbers import (
    DECIMAL_MARKS,
    has_unit,
    parse_column,
    parse_number,
    parse_numbers,
    parse_plain_column,
    without_unit,
)
from fedcore.data.table_encoder import Column
from fedcore.data.table_reader import TableFile
from fedcore.data.text_files import plain_value, whole_code
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.grouping import grouped

if TYPE_CHECKING:
    import pandas as pd

MISSING = {
    *("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"),
    *("?", "-", "--", "–", "—", ".", "\\n"),
}
MOST_CATEGORIES = 1000
_CURRENCIES = "$€£¥"
_MERGES_SHOWN = 3

Pieces = list["pd.Series"]
Readings = dict[str, Array]  # one piece's values, for each decimal mark that fits it


class ColumnReader:
    """It takes each column out of its files as it reads it, which frees the texts' memory."""

    def __init__(
        self,
        files: Sequence[TableFile],
        missing: Collection[str],
        decimal: str | None,
        percent: Literal["fraction", "number"] | None,
    ) -> None:
        self._files, self._missing, self._percent = files, list(missing), percent
        self._marks = [decimal or (DECIMAL_MARKS if file.separator else ".") for file in files]
        # For each file, the marks of the columns that only one decimal mark fits.
        self._evident: list[set[str]] = [set() for _ in files]
        self._adorned: set[str] = set()  # the columns whose numbers are not all plain
        self.kept = [np.ones(len(file.cells), bool) for file in files]  # the rows that are read
        self.notes: list[str] = []

    def is_missing(self, cells: pd.Series) -> Array:
        found = (cells.str.len() <= max(map(len, self._missing), default=-1)).to_numpy(
            bool, copy=True
        )
        found[found] = cells[found].str.lower().isin(self._missing)  # most cells are too long
        return found

    def pieces(self, name: str) -> Pieces:
        whole = [file.cells.pop(name) for file in self._files]
        pairs = zip(whole, self.kept, strict=True)
        return [cells if kept.all() else cells[kept] for cells, kept in pairs]

    def first_of(self, pieces: Pieces, texts: Collection[str]) -> str:
        """Name the file and the line of the first cell that has one of these texts."""
        for file, cells in zip(self._files, pieces, strict=True):
            for line, cell in cells[cells.isin(list(texts))].items():
                return f"{file.path}: line {line}: '{cell}'"
        raise AssertionError("no cell has one of the texts")

    def values(
        self, names: Sequence[str], categorical: Collection[str] = (), numeric: Collection[str] = ()
    ) -> tuple[Array, list[Column]]:
        """Return each cell as its number, its category's index or NaN, and describe each column.

        A column that is neither listed as `categorical` nor as `numeric` is judged by its cells.
        """
        import pyarrow as pa

        values = np.empty((len(names), sum(kept.sum() for kept in self.kept))).T
        columns, undecided = list[Column](), {}
        for place, name in enumerate(names):
            pieces = list(map(self._with_gaps, self.pieces(name)))
            pa.default_memory_pool().release_unused()  # or Arrow would keep the freed texts' memory
            readings = None
            if name not in categorical:
                pieces = self._without_unit(pieces)
                readings = self._readings(pieces)
            if readings is None:
                if name not in categorical:
                    self._refuse_stray_words(pieces, name in numeric)
                values[:, place], categories = self._categories(pieces, name in categorical)
                columns.append((name, categories))
                continue
            columns.append((name, None))
            if any(map(_is_ambiguous, readings)):  # other columns may yet show the decimal mark
                undecided[place] = pieces, readings
            else:
                values[:, place] = self._numbers(pieces, readings)
        for place, (pieces, readings) in undecided.items():
            values[:, place] = self._numbers(pieces, readings)
        return values, columns

    def merged(self, pieces: Pieces, plain: Callable[[str], Any]) -> dict[str, Any]:
        """Map each text of a column to its value, and note the spellings that this merges.

        A code such as `1.0` becomes `1` only if the column has both, so that other names stay.
        """
        values = {text: plain(text) for text in distinct(pieces)}
        known = set(values.values())
        for text, value in values.items():
            if isinstance(value, str) and whole_code(value) in known:
                values[text] = whole_code(value)
        groups = [sorted(own) for own in grouped(values, values.__getitem__).values() if own[1:]]
        if groups:
            shown = [" = ".join(f"'{text}'" for text in own[:5]) for own in sorted(groups)]
            more = f"; and {len(shown) - _MERGES_SHOWN} more" if shown[_MERGES_SHOWN:] else ""
            listed = "; ".join(shown[:_MERGES_SHOWN]) + more
            self.notes.append(f"In '{pieces[0].name}', these spellings count as one: {listed}.")
        return values

    def _with_gaps(self, cells: pd.Series) -> pd.Series:
        is_missing = self.is_missing(cells)
        return cells.mask(is_missing) if is_missing.any() else cells

    def _without_unit(self, pieces: Pieces) -> Pieces:
        first = next((text for cells in pieces for text in cells.dropna().iloc[:1]), "")
        if not has_unit(first) or (self._percent and first.endswith("%")):
            return pieces
        bare = without_unit(distinct(pieces))
        return [cells.map(bare).astype(cells.dtype) for cells in pieces] if bare else pieces

    def _readings(self, pieces: Pieces) -> list[Readings] | None:
        """Return each piece's readings, or None unless every piece holds numbers only."""
        readings = []
        for cells, marks in zip(pieces, self._marks, strict=True):
            parsed = {mark: parse_plain_column(cells, mark) for mark in marks}
            if all(values is None for values in parsed.values()):
                self._adorned.add(cells.name)
            for mark in [mark for mark, values in parsed.items() if values is None]:
                parsed[mark] = parse_column(cells, mark)
            readings.append({mark: each for mark, each in parsed.items() if each is not None})
            if not readings[-1]:
                return None
        for evident, own in zip(self._evident, readings, strict=True):
            if len(own) == 1:
                evident.update(own)
        return readings

    def _numbers(self, pieces: Pieces, readings: list[Readings]) -> Array:
        chosen = [self._choose(index, pieces, own) for index, own in enumerate(readings)]
        values, name = np.concatenate(chosen), pieces[0].name
        if name not in self._adorned:
            return values
        signs = [sign for sign in _CURRENCIES if _marked(pieces, sign).any()]
        if signs[1:]:
            self.notes.append(f"'{name}' mixes {' and '.join(signs)}, which are not converted.")
        is_percent = _marked(pieces, "%")
        if self._percent == "fraction":
            return np.where(is_percent, np.round(values / 100, 12), values)
        bare = np.abs(values[~is_percent]) if is_percent.any() and not self._percent else values[:0]
        if ((bare > 0) & (bare < 1)).any():
            place = self.first_of(pieces, [text for text in distinct(pieces) if "%" in text])
            raise UserError(
                f"{place} is a percentage, and '{name}' also has fractions without the sign; set "
                "`dataset.percent` to `fraction` if 5% is 0.05, or to `number` if it is 5"
            )
        if (bare > 0).any():
            self.notes.append(f"Some cells of '{name}' lack the % sign; 5% and 5 count as equal.")
        return values

    def _choose(self, index: int, pieces: Pieces, readings: Readings) -> Array:
        """Return a piece's values. Where both marks fit, as in 1,234, use the evident one."""
        if not _is_ambiguous(readings):
            return next(iter(readings.values()))
        cells, separator = pieces[index], self._files[index].separator
        alike = (k for k, file in enumerate(self._files) if file.separator == separator)
        evident = self._evident[index] or set().union(*(self._evident[k] for k in alike))
        if len(evident) == 1:
            return readings[min(evident)]
        # Only a semicolon or a comma elsewhere suggests that 1.234 could be thousands.
        if separator == ";" or evident or _marked([cells], ",").any():
            line, cell = next(cells[np.abs(readings["."] - readings[","]) > 0].items())
            raise UserError(
                f"{self._files[index].path}: line {line}: '{cell}' in '{cells.name}' may be a "
                "fraction or thousands; set `dataset.decimal` to '.' or ','"
            )
        return readings["."]

    def _refuse_stray_words(self, pieces: Pieces, is_numeric: bool) -> None:
        """Refuse a column that is mostly numbers, or that must be all numbers."""
        texts = distinct(pieces)
        by_mark = [
            {text for text in texts if parse_number(text, mark) is None}
            for mark in max(self._marks, key=len)
        ]
        for words in (
            sorted(filter(None, by_mark), key=len) if is_numeric else filter(None, by_mark)
        ):
            mixes_marks = len(texts) > 1 and all(parse_numbers([w], DECIMAL_MARKS) for w in words)
            if is_numeric or 2 * len(words) < len(texts) or mixes_marks:
                otherwise = "" if is_numeric else " or the column in `dataset.categorical`"
                raise UserError(
                    f"{self.first_of(pieces, words)} is not a number like the others in "
                    f"'{pieces[0].name}'; correct it, or list it in `dataset.missing`{otherwise}"
                )

    def _categories(self, pieces: Pieces, is_declared: bool) -> tuple[Array, list[str]]:
        """Return each cell's index into the categories, which are in alphabetical order."""
        category_of = self.merged(pieces, plain_value)
        categories, rows = sorted(set(category_of.values())), sum(map(len, pieces))
        if len(categories) > (MOST_CATEGORIES if is_declared else _most_guessed(rows)):
            raise UserError(
                f"{self._files[0].path}: '{pieces[0].name}' has {len(categories)} different texts, "
                "as ids, dates or remarks have; list it in `dataset.ignore`, or name it as "
                "`dataset.text`"
            )
        index = {category: float(code) for code, category in enumerate(categories)}
        codes = {text: index[category] for text, category in category_of.items()}
        return looked_up(pieces, codes).astype(float), categories


def distinct(pieces: Pieces) -> list[str]:
    """Return a column's texts in the order in which they first appear, without missing cells."""
    return list(
        dict.fromkeys(text for cells in pieces for text in cells.dropna().unique().tolist())
    )


def looked_up(pieces: Pieces, values: dict[str, Any]) -> Array:
    """Return the value of each cell of a column, or NaN for a missing one."""
    found = []
    for cells in pieces:
        codes, texts = cells.factorize()  # a missing cell has the code -1
        found.append(np.array([*map(values.__getitem__, texts.tolist()), np.nan], object)[codes])
    return np.concatenate(found)


def _most_guessed(rows: int) -> int:
    return min(MOST_CATEGORIES, max(20, rows // 2))


def _is_ambiguous(readings: Readings) -> bool:
    return len(readings) > 1 and not np.array_equal(readings["."], readings[","], equal_nan=True)


def _marked(pieces: Pieces, sign: str) -> Array:
    """Return for each cell of a column whether it has this sign."""
    marks = (
        cells.str.contains(sign, regex=False).to_numpy(bool, na_value=False) for cells in pieces
    )
    return np.concatenate(list(marks))
