"""Lets a spec hold a DataFrame or arrays, by saving them where a dataset can read them."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.util.errors import UserError
from fedcore.util.files import atomic, default_cache

_TABLES = {"data": "path", "path": "path", "test": "test"}  # the key of a DataFrame, and its option


def with_files(spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the spec with a file in the place of its dataset's DataFrames or arrays."""
    dataset = spec.get("dataset")
    if is_in_memory(dataset):
        raise UserError("dataset: it needs options too; write {'data': frame, 'label': 'column'}")
    if not isinstance(dataset, Mapping):
        return spec
    held = {key: value for key, value in dataset.items() if is_in_memory(value)}
    rest = {key: value for key, value in dataset.items() if key not in held}
    if not held:
        return spec
    if held.keys() <= _TABLES.keys() and all(hasattr(each, "columns") for each in held.values()):
        files = {_TABLES[key]: str(saved(frame)) for key, frame in held.items()}
        return {**spec, "dataset": {"name": "table"} | rest | files}
    clients = {"client": "client"} if any("client" in key for key in held) else {}
    path = str(_saved_arrays(held))
    return {**spec, "dataset": rest | {"name": "npz", "path": path} | clients}


def is_in_memory(value: Any) -> bool:
    return hasattr(value, "__array__") and bool(getattr(value, "ndim", 0))


def saved(data: Any) -> Path:
    """Write a DataFrame, or an array of inputs, to the cache, and return its file."""
    if not hasattr(data, "columns"):
        return _saved_arrays({"x": data})
    frame = data.rename(columns=str)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"dataset: two columns are called '{repeated}'; rename one")
    # Parquet takes no column of mixed types.
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind.kind == "O"}
    return _cached(frame.astype(mixed).to_parquet(index=False), ".parquet")


def _saved_arrays(arrays: Mapping[str, Any]) -> Path:
    packed = io.BytesIO()
    np.savez(packed, **{name: np.asarray(array) for name, array in arrays.items()})  # type: ignore[arg-type]
    return _cached(packed.getvalue(), ".npz")


def _cached(content: bytes, suffix: str) -> Path:
    folder = default_cache() / "given" / hashlib.sha256(content).hexdigest()[:16]
    if not (path := folder / f"data{suffix}").exists():
        with atomic(path) as file:
            file.write(content)
    return path
