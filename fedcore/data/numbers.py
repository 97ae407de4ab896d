"""Reads numbers as tables spell them, such as `1.234,5`, `$12`, `(7)` and `3.2 mg`."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from fedcore.util.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

DECIMAL_MARKS = ".,"
_CURRENCY_OR_PERCENT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_NEGATIVE = re.compile(r"\((.*)\)|[-−–](.*)|(.*\d)-")  # (7), -7 or 7-
_WITH_UNIT = re.compile(r"[-+−]?[\d.,]*\d\s*([^\d\s.,)-]{1,8})")
_THOUSANDS_MARKS = " '’\u00a0\u202f\u2009"

Readings = dict[str, dict[str, float | None]]  # values, by decimal mark and then by text


def _pattern(mark: str, other_mark: str) -> re.Pattern[str]:
    """Return a pattern that captures a number's whole part, fraction and exponent."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other_mark}{_THOUSANDS_MARKS}]\d{{3}})+"
    return re.compile(rf"(?=[{mark}]?\d)({whole})?(?:[{mark}](\d*))?([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, mark: str) -> float | None:
    """Return the value of `text` with this decimal mark, or None if it is not a finite number."""
    sign, text = 1, _CURRENCY_OR_PERCENT.sub("", text.removeprefix("+"))
    if negative := _NEGATIVE.fullmatch(text):
        sign, text = -1, _CURRENCY_OR_PERCENT.sub("", "".join(negative.groups("")))
    parts = _PATTERNS[mark].fullmatch(text)
    if not parts:
        return None
    whole, fraction, exponent = parts.groups("")
    value = float(f"0{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}")
    return sign * value + 0.0 if math.isfinite(value) else None  # adding 0.0 turns -0.0 into 0.0


def parse_numbers(texts: Collection[str], marks: str) -> Readings:
    """Return each text's value, for each decimal mark with which all the texts are numbers."""
    readings = {mark: {text: parse_number(text, mark) for text in texts} for mark in marks}
    return {mark: values for mark, values in readings.items() if None not in values.values()}


def parse_plain_column(cells: pd.Series, mark: str) -> Array | None:
    """Return the cells' values if all are plain numbers. Arrow reads those very quickly."""
    import pyarrow as pa

    if not parse_numbers(cells.iloc[:100].dropna().tolist(), mark):
        return None
    if mark == ",":
        if cells.str.contains(".", regex=False).any():
            return None
        cells = cells.str.replace(",", ".", regex=False)
    try:
        values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False) + 0.0
    except pa.ArrowInvalid:
        return None
    return values if np.isfinite(values).sum() == cells.count() else None


def parse_column(cells: pd.Series, mark: str) -> Array | None:
    """Return each cell's value, with NaN for a missing one, or None if a cell is no number."""
    if not parse_numbers(cells.iloc[:100].dropna().tolist(), mark):
        return None
    codes, texts = cells.factorize()  # a missing cell has the code -1
    numbers = []
    for text in texts.tolist():
        if (number := parse_number(text, mark)) is None:
            return None
        numbers.append(number)
    return np.array([*numbers, np.nan])[codes]


def has_unit(text: str) -> bool:
    return bool(_WITH_UNIT.fullmatch(text))


def without_unit(texts: Collection[str]) -> dict[str, str]:
    """Map each text, such as `3.2 mg`, to its number, `3.2`. Map none unless all share one unit."""
    units = {match[1] if match else "" for match in map(_WITH_UNIT.fullmatch, texts)}
    unit = units.pop() if len(units) == 1 else ""
    return {text: text.removesuffix(unit).strip() for text in texts} if unit else {}
