"""A table's columns as a network's inputs. Everything is fitted on the training rows alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

# A name, and the categories that the column's values number, or None if it is numeric.
Column = tuple[str, Sequence[str] | None]


class _Feature(NamedTuple):
    column: int
    equals: float | None = None  # for an indicator; NaN marks a missing value
    mean: float = 0.0
    deviation: float = 1.0


class Encoder(NamedTuple):
    """Numbers are standardised, and a missing one becomes the mean. Categories become indicators.

    So does being missing, in a column that has a missing training value. A category that no
    training row has sets no indicator.
    """

    columns: Sequence[Column]
    features: list[_Feature]

    @classmethod
    def fitted(cls, columns: Sequence[Column], training: Array) -> Encoder:
        features = []
        for place, ((_, categories), values) in enumerate(zip(columns, training.T, strict=True)):
            known = values[~np.isnan(values)]
            if categories is not None:
                features += [_Feature(place, code) for code in np.unique(known).tolist()]
            elif len(known) and known.min() < known.max():
                features.append(_Feature(place, None, float(known.mean()), float(known.std())))
            if 0 < len(known) < len(values):
                features.append(_Feature(place, np.nan))
        if not features:
            raise UserError("dataset: no column varies among the training rows; add one that does")
        return cls(columns, features)

    @property
    def width(self) -> int:
        return len(self.features)

    def __call__(self, rows: Array) -> Array:
        encoded = np.empty((len(rows), self.width), np.float32)
        for target, (column, equals, mean, deviation) in zip(encoded.T, self.features, strict=True):
            values = rows[:, column]
            if equals is None:
                target[:] = np.nan_to_num((values - mean) / deviation)
            else:
                target[:] = np.isnan(values) if np.isnan(equals) else values == equals
        return encoded

    def described(self) -> list[dict[str, Any]]:
        """For whoever feeds an exported model."""
        inputs: list[dict[str, Any]] = []
        for column, equals, mean, deviation in self.features:
            name, categories = self.columns[column]
            if equals is None:
                inputs.append({"column": name, "mean": mean, "deviation": deviation})
            else:
                category = categories[int(equals)] if categories and not np.isnan(equals) else None
                inputs.append({"column": name, "equals": category})
        return inputs
