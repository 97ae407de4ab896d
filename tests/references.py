"""Each component's numbers in a short run. `python -m tests.references` stores them anew.

It refuses while a component has new numbers under its old `version`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from fedcore import UserError
from fedcore.check import Trial
from fedcore.data import sources
from fedcore.data.datasets import Dataset
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.files import to_json
from fedcore.methods import Part
from fedcore.running import Runner
from fedcore.spec import KINDS, resolve

PATH = Path(__file__).parent / "fixtures/references.json"
VISITS = Path(__file__).parents[1] / "examples/visits.csv"
COMPONENTS = {
    f"{each.kind} {each.name}": each
    for base in (Part, *KINDS.values())
    for each in base.registered().values()
}
_DECLARED = ("classes", "mean", "std", "augmentation", "mirrored", "shares", "quota", "validating")
_STEADY = ("uniform-loss", "unseen-loss", "loss-std", "flops", "communication-bytes")
_SHORT = {"rounds": 2, "steps": 2, "batch_size": 8}


def output_of(component, store):
    """What names its results and what it gives, or None if it cannot run here."""
    if component.name == "table":
        given = {"name": "table", "path": str(VISITS), "label": "outcome", "client": "hospital"}
        return _numbers(
            Runner(store, "cpu", 1).run(resolve({"dataset": given, "train": _SHORT}), None)
        )
    if issubclass(component, OwnData):
        return None  # its runs are named by what it reads, whatever its version
    if issubclass(component, Dataset):
        return _content(component().settled(32), store)
    try:
        trial = Trial(component, Runner(store, "cpu", 1))
    except UserError:
        return None
    # Deep or convolutional networks amplify rounding, so only one step is the same everywhere.
    if component.name.startswith(("resnet", "bert", "cnn", "simple-cnn", "fedbn")):
        return _numbers(trial.run(trial.changed(train={"rounds": 1, "steps": 1, "lr": 1e-4})))
    # Unequal work, and attackers for a rule, set each component apart from the plain one.
    train = {"rounds": 8 if component.name == "kd3a" else 3, "steps": None, "epochs": 2}
    train |= {"lr": 5} if component.name in ("mf", "user", "item") else {}
    attack = {"attack": "sign-flipping"} if component.kind == "aggregator" else {}
    return _numbers(trial.run(trial.changed(train=train, **attack)))


def _numbers(result):
    """No accuracy, as rounding on another machine may flip a prediction."""
    rows = (row.get("loss", row.get("weighted-loss")) for row in result.history)
    metrics = (value for name, value in result.metrics.items() if name in _STEADY)
    return {"name": result.name, "numbers": [*rows, *metrics, *result.client_sizes[:3]]}


def _content(dataset, store):
    """Its declared constants always; what is read only from a small copy that is upstream's."""
    declared = {key: repr(getattr(dataset, key, None)) for key in _DECLARED}
    files = None if dataset.parts() else sources.find_local(dataset, store.data_dir)
    if files and all(f.is_file() and f.stat().st_size < 2**23 for f in files) and not dataset.needs:
        data = store.prepare(dataset)
        declared |= {} if data.difference else {"content": data.fingerprint}
    return {"name": f"version {dataset.version}", "declared": declared}


def same(found, stored):
    if "declared" in found:
        return all(
            stored["declared"].get(key, value) == value for key, value in found["declared"].items()
        )
    ours, theirs = (np.array(each["numbers"], float) for each in (found, stored))
    return ours.shape == theirs.shape and np.allclose(
        ours, theirs, rtol=2e-4, atol=0, equal_nan=True
    )


def complaint(key, found, stored):
    if stored is None or found["name"] != stored["name"]:
        return f"{key} is new or has a new version; run `python -m tests.references`"
    if not same(found, stored):
        return (
            f"{key} gives other numbers under its old name, so users would keep stale results; "
            "raise its `version`, or ENGINE_VERSION if the change is to the engine"
        )
    return None


if __name__ == "__main__":
    known = json.loads(PATH.read_text()) if PATH.exists() else {}
    for key, component in COMPONENTS.items():
        if found := output_of(component, Store.open()):
            if key not in known or found["name"] != known[key]["name"]:
                known[key] = found
            elif problem := complaint(key, found, known[key]):
                sys.exit(problem)
    PATH.write_text(to_json(dict(sorted(known.items()))))
