"""Each component's numbers in a short run. `python -m tests.references` stores them anew.

It refuses while a component has new numbers under its old `version`. It also refuses a run that
amplifies rounding, as that would give other numbers on another processor.
"""

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F

from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.core.part import Part
from fedcore.core.spec import KINDS
from fedcore.data import sources
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.runs import setup
from fedcore.runs.check import Trial
from fedcore.runs.resolve import resolve
from fedcore.runs.runner import Runner
from fedcore.util.files import to_json

PATH = Path(__file__).parent / "fixtures/references.json"
VISITS = Path(__file__).parents[1] / "examples/visits.csv"
COMPONENTS = {
    f"{each.kind} {each.name}": each
    for base in (Part, *KINDS.values())
    for each in base.registered().values()
}
_DECLARED = ("classes", "mean", "std", "augmentation", "mirrored", "shares", "quota", "validating")
_STEADY = ("uniform-loss", "loss-std", "unseen-loss", "flops", "communication-bytes")
_SHORT = {"rounds": 2, "steps": 2, "batch_size": 8}
# With their defaults, these would do nothing in so short a run.
_AT_WORK = {
    "norm-clipping": {"aggregator": {"bound": 0.3}},
    "fldetector": {"aggregator": {"start": 0, "window": 1}, "attack": "random-noise"},
}
_NUDGE = 1e-5  # relative; over 80 times the spacing of float32 numbers


def output_of(component, store):
    """What names its results and what it gives, or None if it cannot run here."""
    if component.name == "table":
        given = {"name": "table", "path": str(VISITS), "label": "outcome", "client": "hospital"}
        spec = resolve({"dataset": given, "train": _SHORT})
        with smooth_relu():
            return _numbers(Runner(store, "cpu", 1).run(spec, None))
    if issubclass(component, OwnData):
        return None  # its runs are named by what it reads, whatever its version
    if issubclass(component, Dataset):
        return _content(component().settled(32), store)
    if component.name == "causal-lm":
        return None  # its numbers are those of the weights that it is given
    try:
        trial = Trial(component, Runner(store, "cpu", 1))
    except UserError:
        return None
    # Deep or convolutional networks amplify rounding, so only one step is the same everywhere.
    if component.name.startswith(("resnet", "bert", "cnn", "simple-cnn", "fedbn")):
        return _numbers(trial.run(trial.changed(train={"rounds": 1, "steps": 1, "lr": 1e-4})))
    # Adam makes large steps of the smallest gradients, and so of their rounding.
    if trial.changed().procedure.writes_text:
        train = {"rounds": 3, "steps": 2, "batch_size": 8, "optimizer": "sgd", "lr": 0.03}
        # Rounding may flip a written word, and distillation's bytes count those.
        with smooth_relu():
            return _numbers(trial.run(trial.changed(train=train)), steady=())
    # Unequal work, and attackers for a rule, set each component apart from the plain one.
    train = {"rounds": 8 if component.name == "kd3a" else 3, "steps": None, "epochs": 2}
    train |= {"lr": 5} if component.name in ("mf", "user", "item") else {}
    # At the graphs' usual rate, the run multiplies a small difference by 300 even without a jump.
    train |= {"lr": 0.02} if component.name in ("gin", "louvain") else {}
    attack = {"attack": "sign-flipping"} if component.kind == "aggregator" else {}
    with smooth_relu():
        return _numbers(
            trial.run(trial.changed(train=train, **attack | _AT_WORK.get(component.name, {})))
        )


def smooth_relu():
    """A context in which ReLU's corner is rounded off.

    ReLU's gradient jumps from 0 to 1 at zero. Among the millions of inputs that it gets in a short
    run, some lie so near zero that rounding picks their side. One such choice changes a step by far
    more than rounding does, and that tips further inputs over in the steps after it.
    """
    return mock.patch.object(F, "relu", lambda input, inplace=False: F.softplus(input, beta=5))


def nudged_weights(seed=0):
    """A context in which every initial weight is slightly off, as after many roundings."""
    build, generator = setup.build_network, torch.Generator().manual_seed(seed)

    def nudged(*arguments):
        network = build(*arguments)
        with torch.no_grad():
            for weights in network.parameters():
                weights *= 1 + _NUDGE * (2 * torch.rand(weights.shape, generator=generator) - 1)
        return network

    return mock.patch.object(setup, "build_network", nudged)


def withstands_rounding(component, store, found, seed=0):
    """Whether its run still gives the numbers `found` when it starts from nudged weights."""
    with nudged_weights(seed):
        return same(output_of(component, store), found)


def _numbers(result, steady=_STEADY):
    """No accuracy, as rounding on another machine may flip a prediction."""
    rows = (row.get("loss", row.get("weighted-loss")) for row in result.history)
    scored_apart = [name for name in steady if result.spec["protocol"] != "atr"]
    metrics = (result.metrics[name] for name in scored_apart if name in result.metrics)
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
                trials = range(3) if "numbers" in found else ()
                if not all(withstands_rounding(component, Store.open(), found, k) for k in trials):
                    sys.exit(f"{key} amplifies rounding; give it a gentler run in `output_of`")
                known[key] = found
            elif problem := complaint(key, found, known[key]):
                sys.exit(problem)
    PATH.write_text(to_json(dict(sorted(known.items()))))
