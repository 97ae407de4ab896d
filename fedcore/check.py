"""`fedcore check`: short runs that show whether a component behaves."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fedcore.component import Component
from fedcore.data import sources
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.errors import UserError
from fedcore.files import default_cache, write_text
from fedcore.plugin_loader import described
from fedcore.result import Result
from fedcore.running import Runner
from fedcore.spec import Spec, overlay, resolve

MOST_ROUNDS = 100
_TRAIN = {"rounds": 3, "steps": 4, "batch_size": 32, "lr": 0.05, "momentum": 0.9, "sample_rate": 1}
_ATR = {"protocol": "atr", "dataset": "optdigits", "partition": {"name": "dirichlet", "beta": 1}}
_PFL = {
    "protocol": "pfl",
    "partition": {"clients": 5},
    "train": {"eval_every": 1, "patience": None},
}
_OWN = {"protocol": "pfl", "train": {"eval_every": 1, "patience": None, "momentum": 0}}
_ON_DIGITS: list[dict[str, Any]] = [
    _ATR,
    overlay(_ATR, _PFL),
    overlay(_ATR, _PFL, {"model": {"name": "cnn", "channels": [4, 8], "hidden": 32}}),
    {"protocol": "atr", "dataset": "optdigits-domains", "partition": {"held_out": "bold"}},
]
_ON_REAL_DATA = [
    overlay(_OWN, {"dataset": "cora", "train": {"batch_size": 10**5, "lr": 0.2}}),
    overlay(
        _OWN,
        {
            "dataset": "movielens-100k",
            "partition": {"clients": 10},
            "train": {"lr": 2, "steps": 12, "batch_size": 256},
        },
    ),
]
_USUAL = {"method": "fedavg", "aggregator": "mean", "attack": "none"}
_CLOCKS = ("seconds", "mean-memory-mb", "peak-memory-mb")


class Finding(NamedTuple):
    question: str
    answer: Literal["yes", "NO", "skipped"]
    detail: str = ""


class _StopError(Exception):
    pass


def _settings() -> Iterator[dict[str, Any]]:
    """A component is tried in the first of these that gives it a meaning."""
    yield from _ON_DIGITS
    path, words = default_cache() / "check.csv", ("bad", "good")
    rows = (f"{k % 3},{k % 2 + k % 7 / 9:.2f},a {words[k % 2]} film,{k % 2}\n" for k in range(120))
    write_text(path, "site,score,review,liked\n" + "".join(rows))
    table = {"name": "table", "path": str(path), "label": "liked", "client": "site"}
    yield {"dataset": table}
    yield {"dataset": table | {"text": "review"}, "train": {"momentum": 0, "steps": 2}}
    yield from _ON_REAL_DATA


def examine(component: type[Component], store: Store) -> Iterator[Finding]:
    try:
        trial = Trial(component, Runner(store, "cpu", 1))
    except UserError as error:
        needs_input = "missing; add it" in str(error) or "is not at hand" in str(error)
        yield Finding("can run", "skipped" if needs_input else "NO", str(error))
        return
    questions: dict[str, Callable[[], tuple[bool | None, str]]] = {
        "learns": trial.learns,
        "is repeatable": trial.repeats,
        "resumes exactly": trial.resumes,
        "survives tiny clients": trial.survives,
        "is not FedAvg under another name": trial.differs,
    }
    for question, ask in questions.items():
        try:
            passed, detail = ask()
        except Exception as error:
            file = Path(component.origin.file if component.origin else component.name)
            passed, detail = (
                False,
                str(error) if isinstance(error, UserError) else described(error, file),
            )
        yield Finding(question, "skipped" if passed is None else "yes" if passed else "NO", detail)


class Trial:
    def __init__(self, component: type[Component], runner: Runner) -> None:
        self._component, self._runner, self._kind = component, runner, component.kind
        own: dict[str, Any] = {self._kind: {"name": component.name}}
        if self._kind == "attack":  # the median lets the run go on, whatever is sent
            own["aggregator"] = "median"
        refusals = []
        for setting in [{}, _OWN] if self._kind == "dataset" else _settings():
            # A model may be large, so it gets few clients.
            few = {"partition": {"clients": 2}} if self._kind == "model" and setting is _ATR else {}
            self._given = overlay({"train": _TRAIN}, setting, few, own)
            try:
                self._spec = resolve(self._given)
                break
            except UserError as error:
                refusals.append(error)
        else:
            raise refusals[0]
        dataset, data_dir = self._spec.dataset, runner.store.data_dir
        parts = [] if isinstance(dataset, OwnData) else dataset.parts() or [dataset]
        if not all(sources.find_local(each, data_dir) for each in parts):
            raise UserError(f"it needs {dataset.name}, which is not at hand in $FEDCORE_DATA")
        self._first: Result | None = None

    def run(self, spec: Spec) -> Result:
        return self._runner.run(spec, None)

    def _reference(self) -> Result:
        self._first = self._first or self.run(self._spec)
        return self._first

    def changed(self, **changes: Any) -> Spec:
        return resolve(overlay(self._given, changes))

    def learns(self) -> tuple[bool | None, str]:
        if self._kind in ("attack", "privacy"):
            return None, "an attack or noise need not let the model learn"
        spec, rows = self.changed(train={"rounds": MOST_ROUNDS}), []
        store = self._runner.store
        labels = store.prepare(spec.dataset).labels
        if spec.dataset.classes:
            metric = "weighted-accuracy" if spec.scores_clients else "accuracy"
            guess = 100 * np.bincount(labels).max() / len(labels)
            goal, sign = guess + (100 - guess) / 3, 1
        else:
            metric, goal, sign = "weighted-loss", float(np.square(labels).mean() / 2), -1

        def watch(row: dict[str, float]) -> None:
            rows.append(row)
            if sign * row.get(metric, np.nan) >= sign * goal:
                raise _StopError

        try:
            status = self._runner.run(spec, None, watch).status
        except _StopError:
            return True, f"{metric} {rows[-1][metric]:.1f} after {len(rows)} rounds"
        if status == "diverged":
            return False, f"it diverged in round {len(rows)}"
        return (
            False,
            f"{metric} {rows[-1][metric]:.1f} after {len(rows)} rounds, short of {goal:.1f}",
        )

    def repeats(self) -> tuple[bool | None, str]:
        same = _outcome(self._reference()) == _outcome(self.run(self._spec))
        return (
            same,
            "" if same else "draw random numbers from `stream`, and keep no state of its own",
        )

    def resumes(self) -> tuple[bool | None, str]:
        def stop(row: dict[str, float]) -> None:
            raise _StopError

        with tempfile.TemporaryDirectory() as folder:
            with suppress(_StopError):
                self._runner.run(self._spec, Path(folder), stop)
            # Another run in between changes any state that the checkpoint does not hold.
            self.run(replace(self._spec, seed=1))
            same = _outcome(self._runner.run(self._spec, Path(folder))) == _outcome(
                self._reference()
            )
        return (
            same,
            "" if same else "keep all state in the server's, a client's or a verdict's memory",
        )

    def survives(self) -> tuple[bool | None, str]:
        spec, train = self._spec, {"drop_last": False, "steps": None, "epochs": 1, "lr": 0.01}
        if spec.partition.name == "domain":
            partition: dict[str, Any] = {"ratio": 0.004}
        elif spec.partition.name == "dirichlet" and spec.dataset.sizes[0] >= 100:
            clients = min(100, spec.dataset.sizes[0] // 10)
            partition = {"clients": clients, "beta": 0.05, "min_size": 1}
            train["sample_rate"] = 0.1 if self._kind != "model" else 0.04
        elif self._kind == "partition" and spec.dataset.name == "optdigits":
            partition, train["sample_rate"] = {"clients": 100}, 0.1
        else:
            return None, "its data cannot be dealt into such clients"
        result = self.run(self.changed(partition=partition, train=train))
        dropped = sum(row["dropped"] for row in result.history) * (self._kind != "attack")
        if result.status != "completed" or dropped:
            return False, "its updates or its model are not finite there"
        return True, f"the smallest holds {min(result.client_sizes)}"

    def differs(self) -> tuple[bool | None, str]:
        usual = _USUAL.get(self._kind)
        if usual in (None, self._component.name):
            return None, "there is nothing to compare with"
        metric = "weighted-loss" if self._spec.scores_clients else "loss"
        for rounds in (3, 12):  # some act only once the model has learnt something
            train = {"rounds": rounds, "steps": None, "epochs": 1}  # so that clients work unequally
            runs = (self.run(self.changed(train=train, **c)) for c in ({}, {self._kind: usual}))
            ours, theirs = ([row.get(metric, np.inf) for row in each.history] for each in runs)
            if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-5, atol=0):
                return True, ""
        return False, f"it gives the losses of `{self._kind}: {usual}`"


def _outcome(result: Result) -> object:
    return result.weights_sha256, [row | dict.fromkeys(_CLOCKS) for row in result.history]
