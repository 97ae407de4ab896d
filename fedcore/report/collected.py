"""A study's manifest and results, from which its table and figures are made."""

import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.result import Result
from fedcore.data.store import Store
from fedcore.evaluation.metrics import BY_DOMAIN, LEAVE_ONE_OUT, stored_as
from fedcore.report.tidy import clients_frame, history_frame, metrics_frame
from fedcore.runs.plugins import load
from fedcore.studies import manifests, paths
from fedcore.studies.data_copies import require_one_copy
from fedcore.util.errors import UserError
from fedcore.util.files import to_json, write_text

_SUFFIXES = (".csv", ".history.csv", ".clients.csv")
_TEXT_COLUMNS = (
    *("study", "run", "dataset", "model", "method"),
    *("aggregator", "attack", "domain", "held_out", "narrowed_to", "name"),
)
# A name such as "007" or "None" must be read back as that text.
_CSV_OPTIONS = {
    "dtype": dict.fromkeys(_TEXT_COLUMNS, str),
    "keep_default_na": False,
    "na_values": [""],
}
NOT_APPLICABLE = "not applicable"
WORST_FIRST = ("diverged", "failed", "no data", "missing", "completed", NOT_APPLICABLE)
STALE = "Stale"  # how the note of a stale result begins
_ACCURACIES = ("accuracy", "weighted-accuracy", "answer-accuracy")
_NO_DOMAINS = "Not applicable: this dataset has no domains."
_OTHER_DOMAINS = "Not applicable: this dataset has a value only for each of its own domains."
_NO_SCREENING = "Not applicable: nobody attacks, or the rule rejects no whole update."
_NEVER = "Not applicable: the accuracy never reached `measure.target`, or the runs have none."
# Why a finished run may lack a metric.
_ABSENT = {
    "true-positive-rate": _NO_SCREENING,
    "false-positive-rate": _NO_SCREENING,
    "rounds-to-target": _NEVER,
    "bytes-to-target": _NEVER,
}


class _Outcome(NamedTuple):
    """What one cell gave for one metric and seed."""

    runs: Sequence[str] = ()
    status: str = NOT_APPLICABLE
    value: float = math.nan  # the mean of its runs
    reason: str = ""  # the footnote that says why it is not applicable
    requested: bool = True  # false if the study never asked for this value


@dataclasses.dataclass(frozen=True)
class Collected:
    """A study's manifest, with its results as the three data frames of `tidy.py`."""

    manifest: dict[str, Any]
    metrics: pd.DataFrame
    history: pd.DataFrame
    clients: pd.DataFrame

    @classmethod
    def gather(cls, manifest_file: Path, store: Store) -> Self:
        """Read the result of every run that the manifest lists."""
        manifest = manifests.after_downloads(manifest_file)
        load(manifest["plugins"])
        results = {run: Result.load(paths.result(run).parent) for run in manifest["runs"]}
        require_one_copy(list(results.values()), store)
        manifest["notes"] = {
            run: result.provenance["warnings"] + _stale_notes(result, manifest["plugins"], store)
            for run, result in results.items()
        }
        for run, titles in manifest["without_data"].items():
            manifest["notes"][run] = [f"Not run, for lack of {' and '.join(titles)}."]
        manifest["records"] = {run: _record(result) for run, result in results.items()}
        manifest["traces"] = {
            run: result.provenance["traces"]
            for run, result in results.items()
            if "traces" in result.provenance
        }
        # What the finished runs share need not hold for a panel that lacks its data.
        described = [] if manifest["without_data"] else list(results.values())
        manifest["setting"] = _shared_setting(described, manifest["datasets"])
        metrics = metrics_frame(results.values())
        clean_runs = {
            cell["specs"][domain]: clean
            for cell in manifest["cells"]
            for domain, clean in cell["cleans"].items()
        }
        metrics = pd.concat([metrics, _accuracy_declines(metrics, clean_runs)], ignore_index=True)
        metrics.insert(0, "preset", manifest["preset"])
        metrics["narrowed_to"] = manifest["narrowed"]
        metrics.insert(0, "study", manifest["study"])
        clients = clients_frame(results.values(), metrics_by_client(manifest))
        return cls(manifest, metrics, history_frame(results.values()), clients)

    def save(self) -> None:
        path = paths.collected(self.manifest["study"])
        frames = (self.metrics, self.history, self.clients)
        for suffix, frame in zip(_SUFFIXES, frames, strict=True):
            write_text(path.with_suffix(suffix), frame.to_csv(index=False))
        write_text(path, to_json(self.manifest))

    @classmethod
    def load(cls, study: str) -> Self:
        path = paths.collected(study)
        frames = (pd.read_csv(path.with_suffix(suffix), **_CSV_OPTIONS) for suffix in _SUFFIXES)
        return cls(json.loads(path.read_bytes()), *frames)

    def domains(self) -> dict[str, str]:
        """Return the title of every domain in the study, by its name."""
        return {name: title for c in self.manifest["cells"] for name, title in c["domains"].items()}

    def values(self, name: str) -> pd.DataFrame:
        """Return a row for each cell and seed, for the metric `name` or `metric/domain`.

        The columns are the cell's axis labels, `reads_target` and the fields of `_Outcome`.
        """
        metric, _, domain = name.partition("/")
        measured = self.metrics[self.metrics["metric"] == stored_as(metric)]
        if domain and metric not in LEAVE_ONE_OUT:
            measured = measured[measured["domain"] == domain]
        else:
            measured = measured[measured["domain"].isna()]
        by_run = dict(zip(measured["run"], measured["value"], strict=True))
        rows = []
        for cell in self.manifest["cells"]:
            outcome = self._outcome(cell, metric, domain, by_run)
            rows.append(cell["at"] | outcome._asdict() | {"reads_target": cell["reads_target"]})
        return pd.DataFrame(rows)

    def _outcome(
        self, cell: dict[str, Any], metric: str, domain: str, by_run: dict[str, float]
    ) -> _Outcome:
        specs, domains = cell["specs"], cell["domains"]
        if not specs and not cell["reason"]:  # the grid leaves out this combination
            return _Outcome(requested=False)
        if metric in BY_DOMAIN and not domains:
            return _Outcome(reason=cell["reason"] or _NO_DOMAINS, requested=not domain)
        if metric in BY_DOMAIN and domain not in domains:
            return _Outcome(reason=_OTHER_DOMAINS, requested=False)
        if cell["reason"]:
            return _Outcome(reason=cell["reason"])
        not_measured = f"Not applicable: these runs do not measure `{metric}`."
        if metric in LEAVE_ONE_OUT and "" in specs:  # no domain was held out
            return _Outcome(reason=not_measured)

        runs = [specs[domain]] if domain and metric in LEAVE_ONE_OUT else list(specs.values())
        needed = [*runs, *cell["cleans"].values()] if metric == "accuracy-decline" else runs
        status = min((self._statuses.get(run, "missing") for run in needed), key=WORST_FIRST.index)
        value = sum(by_run.get(run, math.nan) for run in runs) / len(runs)
        if status == "completed" and math.isnan(value):
            return _Outcome(runs, reason=_ABSENT.get(metric, not_measured))
        return _Outcome(runs, status, value)

    @functools.cached_property
    def _statuses(self) -> dict[str, str]:
        statuses = dict(zip(self.metrics["run"], self.metrics["status"], strict=True))
        statuses |= dict.fromkeys(self.manifest["failed"], "failed")
        return statuses | dict.fromkeys(self.manifest["without_data"], "no data")

    def caption_ending(self, fixed_labels: list[str]) -> str:
        """Return the sentences that end every caption: the setting, the preset and the seeds."""
        manifest, seeds = self.manifest, self.manifest["seeds"]
        sentences = [note.strip()] if (note := manifest.get("note")) else []
        if setting := dict.fromkeys([*fixed_labels, *manifest["setting"]]):
            sentences.append(f"Setting: {', '.join(setting)}.")
        if missing := set().union(*manifest["without_data"].values()):
            sentences.append(f"Missing data: {', '.join(sorted(missing))}.")
        if manifest["narrowed"]:
            sentences.append(f"Narrowed to {manifest['narrowed']}.")
        # An earlier demo preset called all data embedded, though a study may bring its own.
        description = manifest["preset_description"].replace(" on embedded data", "")
        sentences.append(f"Preset {manifest['preset']}: {description}.")
        sentences.append(f"{'Seeds' if len(seeds) > 1 else 'Seed'} {', '.join(map(str, seeds))}.")
        return " ".join(sentences)


def merged(studies: list[str]) -> pd.DataFrame:
    """Return the metrics of several collected studies as one data frame."""
    return pd.concat([Collected.load(study).metrics for study in studies], ignore_index=True)


def metrics_by_client(manifest: dict[str, Any]) -> list[str]:
    """Return the names under which results hold each client's value of what is shown by client."""
    if "client" in manifest["axes"]:  # an axis of the user's own
        return []
    table, shown = manifest["table"], []
    if "client" in (*table["rows"], *table["columns"], *table["panels"]):
        shown += table["metrics"]
    figures = manifest["figures"].values()
    shown += [each["metric"] for each in figures if "client" in (each["compare"], each["across"])]
    return [*map(of_one_client, shown), "unseen", "loss"] if shown else []


def of_one_client(metric: str) -> str:
    return re.sub("^(weighted|uniform|pooled)-", "", metric)


def _record(result: Result) -> dict[str, Any]:
    """Return what the report says of a run."""
    about = result.provenance
    return {
        "spec": result.spec,
        "status": result.status,
        "rounds": len(result.history),
        "seconds": sum(row["seconds"] for row in result.history),
        "commit": about.get("git_commit"),
        "version": about.get("versions", {}).get("fedcore", "unknown"),
        "hardware": about.get("hardware", "an unknown machine"),
    }


def _stale_notes(result: Result, plugins: list[str], store: Store) -> list[str]:
    """Return a footnote if an earlier engine got this run's numbers wrong."""
    if not result.is_from_earlier_engine:
        return []
    # The check builds the network, which is slow, and only a plugin can have brought on a fault.
    components = [Model.parse(result.spec["model"]), *Method.parse(result.spec["method"]).parts]
    if all(component.is_built_in() for component in components):
        return []
    from fedcore.runs.stale import fault_of_result

    spec = result.spec | {"plugins": plugins}  # the project may have moved since the run
    try:
        fault = fault_of_result(dataclasses.replace(result, spec=spec), store)
    except UserError as error:  # its data may be out of reach now
        return [f"{STALE}, perhaps: a run of an earlier fedcore could not be checked ({error})."]
    if fault is None:
        return []
    return [f"{STALE}: an earlier fedcore {fault}. Delete the run's folder to train it again."]


def _accuracy_declines(metrics: pd.DataFrame, clean_runs: dict[str, str]) -> pd.DataFrame:
    """Return a row for each run with the accuracy that it lost against its run without attack."""
    accuracy = metrics[metrics["metric"].isin(_ACCURACIES) & metrics["domain"].isna()]
    by_run = dict(zip(accuracy["run"], accuracy["value"], strict=True))
    clean = accuracy["run"].map(clean_runs).map(by_run).astype(float)
    declines = accuracy.assign(metric="accuracy-decline", value=clean - accuracy["value"])
    return declines.dropna(subset="value")


def _shared_setting(results: list[Result], dataset_titles: dict[str, str]) -> list[str]:
    """Return the phrases, such as "10 clients", that describe every one of the runs."""
    settings = [[dataset_titles[result.name], *_setting(result)] for result in results]
    if not settings:
        return []
    shared = [phrase for phrase in settings[0] if all(phrase in other for other in settings)]
    attacks = [result.spec["attack"] for result in results]
    ratios = {attack["ratio"] for attack in attacks if attack["name"] != "none"}
    if len(ratios) == 1:
        shared.append(f"{100 * ratios.pop():g} % attackers")
    return shared


def _setting(result: Result) -> list[str]:
    spec, train = result.spec, result.spec["train"]
    phrases = [f"model {spec['model']['name']}"]
    if size := spec["model"].get("size") or spec["dataset"].get("size"):
        phrases.append(f"{size} pixels")
    phrases.append(_count(len(result.client_sizes) or spec["partition"]["clients"], "client"))
    rounds = _count(train["rounds"], "round")
    phrases.append(f"at most {rounds}" if train.get("patience") else rounds)
    if train["steps"]:
        return [*phrases, _count(train["steps"], "local step")]
    return [*phrases, _count(train["epochs"], "local epoch")]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
