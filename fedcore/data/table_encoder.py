"""Turns a table's columns into a network's inputs, using statistics of the training rows alone."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fedcore.data.text_files import whole_code
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

# A column's name, and the categories that its values index, or None if it is numeric.
Column = tuple[str, Sequence[str] | None]


class TableEncoder:
    """Standardises numbers, and gives each category of the training rows an indicator.

    A missing number becomes the mean. A column with a missing training value also gets an indicator
    for that. A numeric column that is constant in the training rows is dropped.

    scikit-learn's `StandardScaler` rounds differently, so it would change finished runs' numbers.
    """

    def __init__(self, columns: Sequence[Column], training: Array) -> None:
        # For each input: its column's place, the value that it indicates, and its description.
        self.features: list[tuple[int, float | None, dict[str, Any]]] = []
        for place, (name, categories) in enumerate(columns):
            known = training[~np.isnan(training[:, place]), place]
            if categories is not None:
                for code in np.unique(known).astype(int):
                    self.features.append(
                        (place, code, {"column": name, "equals": categories[code]})
                    )
            elif len(known) and known.min() < known.max():
                scale = {"mean": float(known.mean()), "deviation": float(known.std())}
                self.features.append((place, None, {"column": name} | scale))
            if 0 < len(known) < len(training):
                self.features.append((place, np.nan, {"column": name, "equals": None}))
        if not self.features:
            raise UserError("dataset: no column varies among the training rows; add one that does")

    @classmethod
    def restored(cls, described: list[dict[str, Any]], columns: Sequence[Column]) -> Self:
        """Return the encoder that gave this description, for a table with these columns."""
        encoder, places = cls.__new__(cls), {name: k for k, (name, _) in enumerate(columns)}
        encoder.features = []
        for about in described:
            name, place = about["column"], places.get(about["column"])
            if place is None:
                raise UserError(f"its model needs the column '{name}'; add it to the table")
            if ("mean" in about and columns[place][1]) or (
                about.get("equals") and columns[place][1] is None
            ):
                raise UserError(f"its model read '{name}' otherwise; check `dataset.categorical`")
            indicated = None if "mean" in about else np.nan
            if about.get("equals") is not None:
                codes, wanted = list(map(whole_code, columns[place][1] or ())), about["equals"]
                indicated = codes.index(whole_code(wanted)) if whole_code(wanted) in codes else -1
            encoder.features.append((place, indicated, about))
        return encoder

    def __call__(self, rows: Array) -> Array:
        """Return the inputs for these rows, as float32 of shape (rows, features)."""
        inputs = np.empty((len(rows), len(self.features)), np.float32)
        for k, (place, indicated, about) in enumerate(self.features):
            values = rows[:, place]
            if indicated is None:
                inputs[:, k] = np.nan_to_num((values - about["mean"]) / about["deviation"])
            else:
                inputs[:, k] = np.isnan(values) if np.isnan(indicated) else values == indicated
        return inputs

    def described(self) -> list[dict[str, Any]]:
        """Say how each input is computed, for whoever feeds an exported model."""
        return [about for _, _, about in self.features]
