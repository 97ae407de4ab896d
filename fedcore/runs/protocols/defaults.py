"""Completes a spec from a protocol's file of defaults, and from its paper's best settings."""

import csv
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from fedcore.core.dataset import Dataset
from fedcore.core.method import Method
from fedcore.core.protocol import Fragment, Protocol
from fedcore.runs.overlay import overlay
from fedcore.util.files import read_yaml
from fedcore.util.grouping import grouped

# The columns of a table of best settings: those of `train`, and those of each part.
_TRAIN_COLUMNS = ("lr", "epochs", "patience")
_PART_COLUMNS = {"ditto": ("lam",), "pfedme": ("lam", "inner_steps"), "fedopt": ("server_lr",)}

Row = dict[str, str]


@dataclass(frozen=True)
class ProtocolWithDefaults(Protocol):
    """Its defaults are in a YAML file. A CSV file of the same name may hold best settings."""

    defaults_file: ClassVar[Path]

    def completed(self, given: Mapping[str, Any], dataset: Dataset) -> tuple[Fragment, Fragment]:
        file, best_settings = _read(self.defaults_file)
        of_dataset = dict(file["datasets"].get(dataset.name, {}))
        options = file.get("options", {}) | of_dataset.pop("options", {})
        of_dataset.pop("search", None)
        rows = best_settings.get(of_dataset.pop("searched_on", dataset.name), [])

        method = Method.parse(overlay(file["defaults"], given)["method"])
        of_parts = [file.get("methods", {}).get(part.name, {}) for part in method.parts]
        defaults = overlay(file["defaults"], dataset.defaults(), of_dataset, *of_parts)
        best = _nearest_row(rows, method, overlay(defaults, given))
        for part in method.parts:
            # FedOpt's server rate was searched for SGD only.
            if part.name in _PART_COLUMNS and getattr(part, "optimizer", "sgd") == "sgd":
                found = _numbers(best, _PART_COLUMNS[part.name])
                options[part.name] = options.get(part.name, {}) | found
        return overlay(defaults, {"train": _numbers(best, _TRAIN_COLUMNS)}, given), options

    def search_space(self, dataset: Dataset) -> dict[str, list[Any]]:
        file, _ = _read(self.defaults_file)
        return file.get("search", {}) | file["datasets"].get(dataset.name, {}).get("search", {})


@functools.cache
def _read(path: Path) -> tuple[Fragment, dict[str, list[Row]]]:
    """Return the defaults, and for each dataset the rows of best settings."""
    table = path.with_suffix(".csv")
    rows = csv.DictReader(table.read_text().splitlines() if table.exists() else [])
    return read_yaml(path), grouped(rows, lambda row: row["dataset"])


def _numbers(row: Row, columns: tuple[str, ...]) -> dict[str, float]:
    return {column: float(row[column]) for column in columns if row.get(column)}


def _nearest_row(rows: list[Row], method: Method, spec: Fragment) -> Row:
    """Return the row with most of this method's parts, at the nearest sampling rate or beta."""
    names = {word for part in method.named for word in part.name.split("-")}

    def distance(row: Row) -> tuple[int, bool, float]:
        words, log_ratios = set(row["method"].split("-")), 0.0
        for section, key in (("train", "sample_rate"), ("partition", "beta")):
            value = spec[section].get(key) if isinstance(spec[section], Mapping) else None
            if row[key] and isinstance(value, int | float) and value > 0:
                log_ratios += abs(math.log(value / float(row[key])))
        missing_parts = len(names - words - {"fedavg"})
        return missing_parts, ("fedavg" in words) != ("fedavg" in names), log_ratios

    fitting = [row for row in rows if set(row["method"].split("-")) <= names | {"fedavg"}]
    return min(fitting, key=distance, default={})
