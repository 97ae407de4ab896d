"""The four hospitals of UCI's heart disease data (Janosi et al., 1988), as FLamby prepares them."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fedcore.core.dataset import Dataset, Split
from fedcore.data import formats
from fedcore.data.table_encoder import Column, TableEncoder
from fedcore.util.arrays import Array

FILE_COLUMNS = (
    *("age", "sex", "cp", "trestbps", "chol", "fbs", "restecg", "thalach", "exang", "oldpeak"),
    *("slope", "ca", "thal", "num"),
)
_INPUTS = 10  # the first columns; most hospitals lack the next three
_CATEGORIES = {"cp": ("1", "2", "3", "4"), "restecg": ("0", "1", "2")}
_TRAINING_SHARE, _SPLIT_SEED = 0.66, 43  # FLamby's


@dataclass(frozen=True)
class HeartDisease(Dataset):
    """The 740 complete rows, with FLamby's test rows. Any degree of disease is positive."""

    name, title = "heart-disease", "Heart disease"
    modality, protocol, classes, owners = "vectors", "pfl", 2, 4
    sizes = (486, 254)
    reports_more = True
    addresses = ("https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease/",)
    checksums: ClassVar[dict[str, Any]] = {
        "processed.cleveland.data": "2d91a8ff69cfd9616aa47b59d6f843db",
        "processed.hungarian.data": "22e96bee155b5973568101c93b3705f6",
        "processed.switzerland.data": "9a87f7577310b3917730d06ba9349e20",
        "processed.va.data": "4249d03ca7711e84f4444768c9426170",
    }
    class_names = ("no disease", "disease")
    owner_names = ("Cleveland", "Hungary", "Switzerland", "Long Beach")
    shape = (_INPUTS,)

    @property
    def table_columns(self) -> list[Column]:
        return [(name, _CATEGORIES.get(name)) for name in FILE_COLUMNS[:_INPUTS]]

    def defaults(self) -> dict[str, Any]:
        return {
            "model": "linear",
            "partition": "natural",
            "train": {"augment": False, "drop_last": False},
        }

    def fitted(self, training: Array) -> tuple[Self, TableEncoder]:
        encoder = TableEncoder(self.table_columns, training)
        return self.with_shape((len(encoder.features),)), encoder

    def with_shape(self, shape: tuple[int, ...]) -> Self:
        reshaped = copy.copy(self)
        vars(reshaped)["shape"] = shape
        return reshaped

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        by_hospital = list(map(_complete_rows, files))
        rows = np.concatenate(by_hospital)
        owners = np.repeat(np.arange(len(files)), list(map(len, by_hospital)))
        test = np.concatenate([_test_rows(own[:, -1] > 0) for own in by_hospital])
        inputs, labels = rows[:, :-1], (rows[:, -1] > 0).astype(np.int64)
        for name, categories in _CATEGORIES.items():
            inputs[:, FILE_COLUMNS.index(name)] -= int(categories[0])  # now the category's index
        training, testing = (Split(inputs[k], labels[k], owners=owners[k]) for k in (~test, test))
        return training, testing


def _complete_rows(path: Path) -> Array:
    with formats.reading(path):
        rows = np.genfromtxt(path, delimiter=",", usecols=[*range(_INPUTS), len(FILE_COLUMNS) - 1])
        return rows[~np.isnan(rows).any(1)]


def _test_rows(is_ill: Array) -> Array:
    """Mark one hospital's test rows. They keep its mix of classes, unless a class is too rare."""
    from sklearn.model_selection import train_test_split

    rows = np.arange(len(is_ill))
    _, tested = train_test_split(
        rows,
        train_size=_TRAINING_SHARE,
        test_size=1 - _TRAINING_SHARE,
        random_state=_SPLIT_SEED,
        stratify=is_ill if np.bincount(is_ill, minlength=2).min() > 2 else None,
    )
    return np.isin(rows, tested)
