"""`fedcore check`: short runs that show whether a component behaves."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.component import Component
from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.methods.lora import LoraBase
from fedcore.runs.check_settings import setting_for
from fedcore.runs.overlay import overlay
from fedcore.runs.plugins import described
from fedcore.runs.resolve import resolve
from fedcore.runs.runner import Runner
from fedcore.util.errors import UserError

MOST_ROUNDS = 100
_USUAL = {"method": "fedavg", "aggregator": "mean", "attack": "none", "compression": "none"}
_CLOCKS = ("seconds", "mean-memory-mb", "peak-memory-mb")
_ANSWERS = {True: "yes", False: "NO", None: "skipped"}


class Finding(NamedTuple):
    question: str
    answer: str  # yes, NO or skipped
    detail: str = ""


class _StopError(Exception):
    pass


def examine(component: type[Component], store: Store) -> Iterator[Finding]:
    """Try a component in short runs, and yield the answer to each question about it."""
    try:
        trial = Trial(component, Runner(store, "cpu", 1))
    except UserError as error:
        needs_input = (
            "missing; add it" in str(error)
            or component.kind == "task"
            or "is not at hand" in str(error)
        )
        yield Finding("can run", "skipped" if needs_input else "NO", str(error))
        return
    questions: dict[str, Callable[[], tuple[bool | None, str]]] = {
        "learns": trial.learns,
        "is repeatable": trial.repeats,
        "resumes exactly": trial.resumes,
        "survives tiny clients": trial.survives,
        "is not FedAvg under another name": trial.differs,
    }
    if component.kind == "attack":
        questions["runs against other rules"] = trial.meets_other_rules
    for question, ask in questions.items():
        try:
            passed, detail = ask()
        except Exception as error:
            file = Path(component.origin.file if component.origin else component.name)
            passed = False
            detail = str(error) if isinstance(error, UserError) else described(error, file)
        yield Finding(question, _ANSWERS[passed], detail)


class Trial:
    """Each question returns whether it passed, or None if it does not apply, and a detail."""

    def __init__(self, component: type[Component], runner: Runner) -> None:
        self._component, self._runner, self._kind = component, runner, component.kind
        self._given, self._spec = setting_for(component, runner.store.data_dir)
        model = self._spec.model.pretrained if self._spec.procedure.writes_text else None
        if model and not runner.store.has_pretrained(model):
            raise UserError(
                f"this check needs the model {model}, which is not at hand in $FEDCORE_DATA"
            )

    def run(self, spec: Spec) -> Result:
        return self._runner.run(spec, None)

    @cached_property
    def _reference(self) -> Result:
        return self.run(self._spec)

    def changed(self, **changes: Any) -> Spec:
        return resolve(overlay(self._given, changes))

    def learns(self) -> tuple[bool | None, str]:
        if self._kind == "attack":
            return None, "an attack need not let the model learn"
        spec, rows = self.changed(train={"rounds": MOST_ROUNDS}), []
        if spec.procedure.writes_text:
            return self._learns_text()
        store = self._runner.store
        labels = store.prepare(spec.dataset).labels
        metric = spec.procedure.reported_as(spec.task.metrics[0], spec.task)
        if spec.task.metrics[0] == "accuracy":
            guess = 100 * np.bincount(labels).max() / len(labels)
            goal, sign = guess + (100 - guess) / 3, 1
        else:
            goal, sign = float(np.square(labels).mean() / 2), -1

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
        last = rows[-1][metric]
        return False, f"{metric} {last:.1f} after {len(rows)} rounds, short of {goal:.1f}"

    def _learns_text(self) -> tuple[bool | None, str]:
        """Right answers come too late for a short run, so the loss is asked to fall."""
        if isinstance(self._spec.method.baseline, LoraBase):
            return None, "it trains nothing"
        result = self.run(self.changed(train={"rounds": 8}))
        if result.status == "diverged":
            return False, f"it diverged in round {len(result.history)}"
        first, last = result.history[0]["loss"], result.history[-1]["loss"]
        return last < first, f"the loss went from {first:.3f} to {last:.3f} in 8 rounds"

    def repeats(self) -> tuple[bool | None, str]:
        if _outcome(self._reference) == _outcome(self.run(self._spec)):
            return True, ""
        return False, "draw random numbers from `stream`, and keep no state of its own"

    def resumes(self) -> tuple[bool | None, str]:
        def stop(row: dict[str, float]) -> None:
            raise _StopError

        with tempfile.TemporaryDirectory() as folder:
            with suppress(_StopError):
                self._runner.run(self._spec, Path(folder), stop)
            # Another run in between changes any state that the checkpoint does not hold.
            self.run(replace(self._spec, seed=1))
            resumed = self._runner.run(self._spec, Path(folder))
        if _outcome(resumed) == _outcome(self._reference):
            return True, ""
        return False, "keep all state in the server's, a client's or a verdict's memory"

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
        if spec.aggregator.tracks_clients:  # it may need every client in every round
            train["sample_rate"] = 1
        result = self.run(self.changed(partition=partition, train=train))
        # An attack may well send updates that are not finite.
        dropped = self._kind != "attack" and any(row["dropped"] for row in result.history)
        if result.status != "completed" or dropped:
            return False, "its updates or its model are not finite there"
        return True, f"the smallest holds {min(result.client_sizes)}"

    def meets_other_rules(self) -> tuple[bool | None, str]:
        """The other runs use the median, which never rejects an update as Krum does."""
        met = []
        for rule in ("mean", "krum"):
            try:
                spec = self.changed(aggregator=rule)
            except UserError:  # the attack or its setting does not suit this rule
                continue
            self.run(spec)
            met.append(rule)
        return (True, " and ".join(met)) if met else (None, "no other rule applies")

    def differs(self) -> tuple[bool | None, str]:
        usual = _USUAL.get(self._kind)
        if usual in (None, self._component.name):
            return None, "there is nothing to compare with"
        metric = self._spec.procedure.reported_as("loss", self._spec.task)
        # Some act only once the model has learnt something, and some rules only under attack.
        trials: list[tuple[int, dict[str, Any]]] = [(3, {}), (12, {})]
        if self._kind == "aggregator":
            trials.append((35, {"attack": "random-noise"}))
        for rounds, attack in trials:
            train = {"rounds": rounds, "steps": None, "epochs": 1}  # so that clients work unequally
            both = (attack, attack | {self._kind: usual})
            runs = (self.run(self.changed(train=train, **changes)) for changes in both)
            ours, theirs = ([row.get(metric, np.inf) for row in each.history] for each in runs)
            if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-5, atol=0):
                return True, ""
        return False, f"it gives the losses of `{self._kind}: {usual}`"


def _outcome(result: Result) -> object:
    return result.weights_sha256, [row | dict.fromkeys(_CLOCKS) for row in result.history]
