"""A study's manifest with its results: all that a table or a figure is made from."""

from __future__ import annotations

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedcore.core.result import Result
from fedcore.data.store import Store
from fedcore.evaluation.metrics import LEAVE_ONE_OUT, stored_as
from fedcore.report.tidy import clients_frame, history_frame, metrics_frame
from fedcore.runs.plugins import load
from fedcore.studies import manifests, paths
from fedcore.studies.data_copies import require_one_copy
from fedcore.util.files import to_json, write_text

_SUFFIXES = (".csv", ".history.csv", ".clients.csv")
_TEXTS = (
    *("study", "run", "dataset", "model", "method"),
    *("aggregator", "attack", "domain", "held_out", "narrowed_to"),
)
_AS_WRITTEN = {"dtype": dict.fromkeys(_TEXTS, str), "keep_default_na": False, "na_values": [""]}
WORST_FIRST = ("diverged", "failed", "no data", "missing", "completed", "not applicable")
_HEADLINE = ("accuracy", "weighted-accuracy")


@dataclasses.dataclass(frozen=True)
class Collected:
    manifest: dict[str, Any]
    metrics: pd.DataFrame
    history: pd.DataFrame
    clients: pd.DataFrame

    @classmethod
    def gather(cls, manifest_file: Path, store: Store) -> Collected:
        manifest = manifests.after_downloads(manifest_file)
        load(manifest["plugins"])
        results = {run: Result.load(paths.result(run).parent) for run in manifest["runs"]}
        require_one_copy(list(results.values()), store)
        manifest["notes"] = {run: each.provenance["warnings"] for run, each in results.items()}
        for run, titles in manifest["without_data"].items():
            manifest["notes"][run] = [f"Not run, for lack of {' and '.join(titles)}."]
        # What the finished runs share need not hold for a panel that lacks its data.
        described = [] if manifest["without_data"] else list(results.values())
        manifest["setting"] = _setting(described, manifest["datasets"])
        metrics = metrics_frame(results.values())
        cleans = {
            c["specs"][d]: clean for c in manifest["cells"] for d, clean in c["cleans"].items()
        }
        metrics = pd.concat([metrics, _declines(metrics, cleans)], ignore_index=True)
        metrics.insert(0, "preset", manifest["preset"])
        metrics["narrowed_to"] = manifest["narrowed"]
        metrics.insert(0, "study", manifest["study"])
        return cls(
            manifest, metrics, history_frame(results.values()), clients_frame(results.values())
        )

    def save(self) -> None:
        path = paths.collected(self.manifest["study"])
        for suffix, frame in zip(
            _SUFFIXES, (self.metrics, self.history, self.clients), strict=True
        ):
            write_text(path.with_suffix(suffix), frame.to_csv(index=False))
        write_text(path, to_json(self.manifest))

    @classmethod
    def load(cls, study: str) -> Collected:
        path = paths.collected(study)
        frames = (pd.read_csv(path.with_suffix(suffix), **_AS_WRITTEN) for suffix in _SUFFIXES)
        return cls(json.loads(path.read_bytes()), *frames)

    def domains(self) -> dict[str, str]:
        """The title of every domain in the study."""
        return {name: title for c in self.manifest["cells"] for name, title in c["domains"].items()}

    def values(self, name: str) -> pd.DataFrame:
        """A row for each cell and seed: its axis labels, `runs`, `status`, `value` and `reason`.

        `name` is a metric, or `metric/domain`. A cell of several runs takes their mean.
        """
        metric, _, domain = name.partition("/")
        held_out = metric in LEAVE_ONE_OUT
        domains = self.metrics["domain"]
        within = domains == domain if domain and not held_out else domains.isna()
        measured = self.metrics[within & (self.metrics["metric"] == stored_as(metric))]
        status = dict(zip(self.metrics["run"], self.metrics["status"], strict=True))
        status |= dict.fromkeys(self.manifest["failed"], "failed")
        status |= dict.fromkeys(self.manifest["without_data"], "no data")
        value = dict(zip(measured["run"], measured["value"], strict=True))
        rows = []
        for cell in self.manifest["cells"]:
            concerned = not domain or domain in cell["domains"]
            targets = [
                t for t in cell["specs"] if concerned and (not held_out or domain in ("", t))
            ]
            runs = [cell["specs"][target] for target in targets]
            cleans = [cell["cleans"][t] for t in targets if metric == "accuracy-decline"]
            states = {status.get(run, "missing") for run in runs + cleans}
            found = [value.get(run, math.nan) for run in runs] or [math.nan]
            if not runs or (states == {"completed"} and math.isnan(sum(found))):
                state = "not applicable"
            else:
                state = next(s for s in WORST_FIRST if s in states)
            rows.append(
                cell["at"]
                | {"runs": runs, "status": state, "value": sum(found) / len(found)}
                | {
                    "reason": (concerned and cell["reason"]) or "",
                    "reads_target": cell["reads_target"],
                }
            )
        return pd.DataFrame(rows)

    def origin(self, fixed: list[str]) -> str:
        """The sentences that end every caption: the setting, the preset and the seeds."""
        manifest, seeds = self.manifest, self.manifest["seeds"]
        setting = list(dict.fromkeys([*fixed, *manifest["setting"]]))
        missing = sorted(
            {title for titles in manifest["without_data"].values() for title in titles}
        )
        return (
            (f"Setting: {', '.join(setting)}. " if setting else "")
            + (f"Missing data: {', '.join(missing)}. " if missing else "")
            + (f"Narrowed to {manifest['narrowed']}. " if manifest["narrowed"] else "")
            + f"Preset {manifest['preset']}: {manifest['preset_description']}. "
            + f"{'Seeds' if len(seeds) > 1 else 'Seed'} {', '.join(map(str, seeds))}."
        )


def merged(studies: list[str]) -> pd.DataFrame:
    return pd.concat([Collected.load(study).metrics for study in studies], ignore_index=True)


def _declines(metrics: pd.DataFrame, cleans: dict[str, str]) -> pd.DataFrame:
    accuracy = metrics[metrics["metric"].isin(_HEADLINE) & metrics["domain"].isna()]
    by_run = dict(zip(accuracy["run"], accuracy["value"], strict=True))
    clean = [by_run.get(cleans.get(run, ""), math.nan) for run in accuracy["run"]]
    declines = accuracy.assign(
        metric="accuracy-decline", value=np.subtract(clean, accuracy["value"])
    )
    return declines.dropna(subset="value")


def _setting(results: list[Result], datasets: dict[str, str]) -> list[str]:
    """The budget and model, as far as all the runs share them."""

    def facts(result: Result) -> list[str]:
        spec, train = result.spec, result.spec["train"]
        work = (
            (train["steps"], "local step") if train["steps"] else (train["epochs"], "local epoch")
        )
        counts = [
            (len(result.client_sizes) or spec["partition"]["clients"], "client"),
            (train["rounds"], "round"),
            work,
        ]
        limits = ["", "at most " * bool(train.get("patience")), ""]
        return [
            datasets[result.name],
            f"model {spec['model']['name']}",
            f"{size} pixels"
            if (size := spec["model"].get("size") or spec["dataset"].get("size"))
            else "",
            *(
                f"{at}{n} {unit}{'s' * (n != 1)}"
                for at, (n, unit) in zip(limits, counts, strict=True)
            ),
        ]

    each = list(map(facts, results))
    return [column[0] for column in zip(*each, strict=True) if len(set(column)) == 1 and column[0]]
