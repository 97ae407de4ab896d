"""Turns results into tidy data frames, with the column names of the published tables."""

import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from fedcore.core.result import FILE_NAME, Result
from fedcore.evaluation.metrics import PER_CLIENT
from fedcore.util.errors import UserError

COLUMNS = [
    *("run", "dataset", "model", "method", "aggregator", "beta", "byzantine_ratio", "attack"),
    *("sample_rate", "held_out", "protocol", "privacy", "devices", "seed", "status", "seconds"),
    *("metric", "domain", "value", "compression"),
]


def results_under(folder: Path) -> list[Result]:
    """Load every result in a folder and its subfolders."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder; name one that holds results")
    return [Result.load(path.parent) for path in sorted(folder.rglob(FILE_NAME))]


def metrics_frame(results: Iterable[Result]) -> pd.DataFrame:
    """Return a row for each run and metric. A diverged run has one row, with no value."""
    rows = [
        _run_columns(result) | _metric_and_domain(metric, result) | {"value": value}
        for result in results
        for metric, value in (result.metrics or {"accuracy": math.nan}).items()
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def history_frame(results: Iterable[Result]) -> pd.DataFrame:
    """Return a row for each run and round."""
    rows = [{"run": result.name} | row for result in results for row in result.history]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["run", "round"])


def clients_frame(results: Iterable[Result], metrics: Collection[str] = ()) -> pd.DataFrame:
    """Return a row for each run and client, with each measure of contribution and these metrics."""
    rows = []
    for result in results:
        for metric in dict.fromkeys([*PER_CLIENT, *metrics]):
            for client, value in enumerate(result.per_client.get(metric, ())):
                name = result.client_names[client] if result.client_names else str(client)
                if value is not None or metric not in PER_CLIENT:
                    rows.append((result.name, client, metric, value, name))
    return pd.DataFrame(rows, columns=["run", "client", "metric", "value", "name"])


def _metric_and_domain(key: str, result: Result) -> dict[str, str | None]:
    """Split a key such as `accuracy/amazon` into the metric and the domain."""
    metric, _, domain = key.partition("/")
    if metric == "out-client-accuracy":
        domain = result.spec["partition"]["held_out"]
    return {"metric": metric, "domain": domain or None}


def _display_name(component: dict[str, Any]) -> str:
    """Return a dataset's or a model's name, or its file or source where that says more."""
    if component["name"] in ("torchvision", "hugging-face"):
        return component.get("source") or component["repository"]
    if component["name"] == "causal-lm":
        return Path(component["path"]).name
    return Path(component["path"]).stem if component.get("path") else component["name"]


def _run_columns(result: Result) -> dict[str, Any]:
    spec = result.spec
    parts = spec["method"] if isinstance(spec["method"], list) else [spec["method"]]
    rule = spec["aggregator"]
    rule_name = f"nnm-{rule['name']}" if rule["nnm"] else rule["name"]
    return {
        "aggregator": rule_name if rule.get("bucketing") in (None, 1) else f"bucketing-{rule_name}",
        "dataset": _display_name(spec["dataset"]),
        "model": _display_name(spec["model"]),
        "attack": spec["attack"]["name"],
        "run": result.name,
        "method": "-".join(part["name"] for part in parts),
        "beta": spec["partition"].get("beta", math.nan),
        "byzantine_ratio": spec["attack"]["ratio"],
        "sample_rate": spec["train"]["sample_rate"],
        "held_out": spec["partition"].get("held_out"),
        "protocol": spec["protocol"],
        "privacy": spec.get("privacy", {"name": "none"})["name"],
        "devices": spec.get("devices", {"name": "equal"})["name"],
        "compression": spec.get("compression", {"name": "none"})["name"],
        "seed": spec["seed"],
        "status": result.status,
        "seconds": round(sum(row["seconds"] for row in result.history), 3),
    }
