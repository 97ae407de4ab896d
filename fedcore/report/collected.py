"""A study's manifest with its results: all that a table or a figure is made from."""

from __future__ import annotations

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from fedcore.data.datasets import Dataset
from fedcore.data.store import Store
from fedcore.errors import UserError
from fedcore.files import to_json, write_text
from fedcore.pipeline import paths
from fedcore.report.tidy import clients_frame, history_frame, metrics_frame
from fedcore.result import Result

_SUFFIXES = (".csv", ".history.csv", ".clients.csv")


@dataclasses.dataclass(frozen=True)
class Collected:
    manifest: dict[str, Any]
    metrics: pd.DataFrame
    history: pd.DataFrame
    clients: pd.DataFrame

    @classmethod
    def gather(cls, manifest_file: Path, store: Store) -> Collected:
        manifest = json.loads(manifest_file.read_bytes())
        results = {run: Result.load(paths.result(run).parent) for run in manifest["runs"]}
        _require_one_copy(list(results.values()), store)
        manifest["notes"] = {run: each.provenance["warnings"] for run, each in results.items()}
        manifest["setting"] = _setting(list(results.values()))
        metrics = metrics_frame(results.values())
        cleans = {cell["run"]: cell["clean"] for cell in manifest["cells"]}
        metrics = pd.concat([metrics, _declines(metrics, cleans)], ignore_index=True)
        metrics.insert(0, "preset", manifest["preset"])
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
        frames = (pd.read_csv(path.with_suffix(suffix)) for suffix in _SUFFIXES)
        return cls(json.loads(path.read_bytes()), *frames)

    def values(self, metric: str) -> pd.DataFrame:
        """A row for each cell and seed: its axis labels, `run`, `status` and `value`."""
        status = dict(zip(self.metrics["run"], self.metrics["status"], strict=True))
        measured = self.metrics[self.metrics["metric"] == metric]
        value = dict(zip(measured["run"], measured["value"], strict=True))
        rows = []
        for cell in self.manifest["cells"]:
            run = cell["run"]
            needed = [run, cell["clean"]] if metric == "accuracy-decline" else [run]
            states = {status.get(each, "missing") for each in needed}
            if run is None or (states == {"completed"} and run not in value):
                state = "not applicable"
            else:
                state = next(s for s in ("diverged", "missing", "completed") if s in states)
            rows.append(
                cell["at"] | {"run": run, "status": state, "value": value.get(run, math.nan)}
            )
        return pd.DataFrame(rows)

    def origin(self, fixed: list[str]) -> str:
        """The sentences that end every caption: the setting, the preset and the seeds."""
        manifest, seeds = self.manifest, self.manifest["seeds"]
        setting = list(dict.fromkeys([*fixed, *manifest["setting"]]))
        return (
            (f"Setting: {', '.join(setting)}. " if setting else "")
            + f"Preset {manifest['preset']}: {manifest['preset_description']}. "
            + f"{'Seeds' if len(seeds) > 1 else 'Seed'} {', '.join(map(str, seeds))}."
        )


def merged(studies: list[str]) -> pd.DataFrame:
    return pd.concat([Collected.load(study).metrics for study in studies], ignore_index=True)


def _declines(metrics: pd.DataFrame, cleans: dict[str, str | None]) -> pd.DataFrame:
    accuracy = metrics[metrics["metric"] == "accuracy"]
    by_run = dict(zip(accuracy["run"], accuracy["value"], strict=True))
    clean = accuracy["run"].map(lambda run: by_run.get(cleans.get(run), math.nan))
    declines = accuracy.assign(metric="accuracy-decline", value=clean - accuracy["value"])
    return declines.dropna(subset="value")


def _setting(results: list[Result]) -> list[str]:
    """The budget and model, as far as all the runs share them."""

    def facts(spec: dict[str, Any]) -> list[str]:
        train = spec["train"]
        work = (
            (train["steps"], "local step") if train["steps"] else (train["epochs"], "local epoch")
        )
        counts = [(spec["partition"]["clients"], "client"), (train["rounds"], "round"), work]
        return [
            Dataset.parse(spec["dataset"]).title,
            f"model {spec['model']['name']}",
            *(f"{count} {unit}{'s' * (count != 1)}" for count, unit in counts),
        ]

    each = [facts(result.spec) for result in results]
    return [column[0] for column in zip(*each, strict=True) if len(set(column)) == 1]


def _require_one_copy(results: list[Result], store: Store) -> None:
    """Results count only if they were trained on the copy of the data that is in use now."""
    expected: dict[Dataset, str] = {}
    for result in results:
        named = filter(None, (result.spec["dataset"], result.spec["aggregator"].get("proxy")))
        fingerprints = result.provenance["data_fingerprint"].split("+")
        for dataset, found in zip(map(Dataset.parse, named), fingerprints, strict=True):
            if dataset not in expected:
                at_hand = store.local_stamp(dataset)
                expected[dataset] = store.prepare(dataset).fingerprint if at_hand else found
            if found != expected[dataset]:
                runs = paths.result(result.spec["dataset"]["name"] + "_*").parent
                raise UserError(
                    f"{paths.result(result.name)}: was trained on another copy of {dataset.name}; "
                    f"restore that copy, or move {runs} away to train on this one"
                )
