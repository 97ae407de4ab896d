"""A protocol: the defaults that complete a user's spec."""

from __future__ import annotations

import csv
import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedcore.core.dataset import Dataset
from fedcore.core.method import Method
from fedcore.runs.overlay import Fragment, overlay
from fedcore.util.errors import UserError, suggest
from fedcore.util.files import read_yaml

PROTOCOLS = Path(__file__).parent


@dataclass(frozen=True)
class Protocol:
    name: str
    layers: Fragment
    searched: Mapping[str, list[dict[str, str]]]  # for each dataset, each method's best settings

    @staticmethod
    @functools.cache
    def named(name: str) -> Protocol:
        known = [path.stem for path in PROTOCOLS.glob("*.yaml")]
        if name not in known:
            raise UserError(f"protocol: unknown name '{name}'; {suggest(name, known)}")
        table, searched = PROTOCOLS / f"{name}.csv", defaultdict(list)
        for row in csv.DictReader(table.read_text().splitlines() if table.exists() else ()):
            searched[row["dataset"]].append(row)
        return Protocol(name, read_yaml(PROTOCOLS / f"{name}.yaml"), dict(searched))

    def completed(self, given: Mapping[str, Any], dataset: Dataset) -> tuple[Fragment, Fragment]:
        """The spec with its defaults, and the defaults for the options of its method's parts."""
        own = dict(self.layers["datasets"].get(dataset.name, {}))
        options = self.layers.get("options", {}) | own.pop("options", {})
        own.pop("search", None)
        rows = self.searched.get(own.pop("searched_on", dataset.name), [])
        method = Method.parse(overlay(self.layers["defaults"], given)["method"])
        by_part = (self.layers.get("methods", {}).get(part.name, {}) for part in method.parts)
        defaults = overlay(self.layers["defaults"], dataset.defaults(), own, *by_part)
        best = _best(rows, method, overlay(defaults, given))
        for part in method.parts:
            keys = (
                _SEARCHED.get(part.name, ()) if getattr(part, "optimizer", "sgd") == "sgd" else ()
            )
            found = {key: best[key] for key in keys if key in best}
            options[part.name] = options.get(part.name, {}) | found
        train = {key: best[key] for key in _TRAIN & best.keys()}
        return overlay(defaults, {"train": train}, given), options

    def search_space(self, dataset: Dataset) -> dict[str, list[Any]]:
        own = self.layers["datasets"].get(dataset.name, {})
        return self.layers.get("search", {}) | own.get("search", {})


_TRAIN = {"lr", "epochs", "patience"}
_SEARCHED = {"ditto": ("lam",), "pfedme": ("lam", "inner_steps"), "fedopt": ("server_lr",)}
_SETTINGS = _TRAIN.union(*_SEARCHED.values())


def _best(rows: list[dict[str, str]], method: Method, spec: Fragment) -> dict[str, float]:
    """Of the listed method with most of these parts, at the nearest sampling rate or beta."""
    names = {word for part in method.named for word in part.name.split("-")}

    def distance(row: dict[str, str]) -> tuple[int, bool, float]:
        words, far = set(row["method"].split("-")), 0.0
        for section, key in (("train", "sample_rate"), ("partition", "beta")):
            value = spec[section].get(key) if isinstance(spec[section], Mapping) else None
            if row[key] and isinstance(value, int | float) and value > 0:
                far += abs(math.log(value / float(row[key])))
        return len(names - words - {"fedavg"}), ("fedavg" in words) != ("fedavg" in names), far

    fitting = (row for row in rows if set(row["method"].split("-")) <= names | {"fedavg"})
    row = min(fitting, key=distance, default={})
    return {key: float(row[key]) for key in _SETTINGS if row.get(key)}
