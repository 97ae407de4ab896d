"""The small run in which `fedcore check` tries a component."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcore.core.component import Component
from fedcore.core.spec import Spec
from fedcore.data import sources
from fedcore.data.datasets.own import OwnData
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import UserError
from fedcore.util.files import default_cache, write_text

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
_REASONING = {
    "dataset": "chain-arithmetic",
    "partition": {"name": "iid", "clients": 4},
    "model": {"name": "tiny-transformer", "pretraining_steps": 20},
    "train": {"lr": 0.005, "momentum": 0, "eval_every": 1, "eval_samples": 32},
    "measure": {"self_consistency": False},
}
_PRETRAINED_WRITER = {
    "partition": {"clients": 2},
    "model": {"new_tokens": 8},
    "train": {"steps": 2, "batch_size": 4, "lr": 3e-4, "eval_samples": 4},
}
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


def setting_for(component: type[Component], data_dir: Path | None) -> tuple[dict[str, Any], Spec]:
    """Return the first small spec in which the component can run, as written and resolved."""
    kind, refusals = component.kind, []
    if kind == "task":
        raise UserError("a task runs only with a dataset that names it; check that dataset")
    placed: dict[str, dict[str, Any]] = {
        "metric": {"metrics": [component.name]},
        "schedule": {"train": {"schedule": component.name}},
        "sampler": {"train": {"sampler": component.name, "sample_rate": 0.5}},
        "protocol": {"protocol": component.name},
    }
    own = placed.get(kind, {kind: {"name": component.name}})
    if component.replays and component.origin:  # a spec must list a variant's file
        own["plugins"] = [component.origin.entry]
    if kind == "attack":  # the median lets the run go on, whatever is sent
        own["aggregator"] = "median"
    for setting in [{}, _OWN] if kind == "dataset" else _settings():
        # A model may be large, so it gets few clients.
        few = {"partition": {"clients": 2}} if kind == "model" and setting is _ATR else {}
        given = overlay({"train": _TRAIN}, setting, few, own)
        try:
            spec = resolve(given)
            break
        except UserError as error:
            refusals.append(error)
    else:
        raise refusals[0]
    dataset = spec.dataset
    if spec.procedure.writes_text:  # it trains with Adam, and scoring all of a test set is slow
        given = overlay(given, {"train": _REASONING["train"]})
        if spec.model.pretrained:
            given = overlay(given, _PRETRAINED_WRITER)
        spec = resolve(given)
    parts = [] if isinstance(dataset, OwnData) else dataset.parts() or [dataset]
    if not all(sources.find_local(each, data_dir) for each in parts):
        raise UserError(f"it needs {dataset.name}, which is not at hand in $FEDCORE_DATA")
    return given, spec


def _settings() -> Iterator[dict[str, Any]]:
    yield from _ON_DIGITS
    path, words = default_cache() / "check.csv", ("bad", "good")
    rows = (f"{k % 3},{k % 2 + k % 7 / 9:.2f},a {words[k % 2]} film,{k % 2}\n" for k in range(120))
    write_text(path, "site,score,review,liked\n" + "".join(rows))
    table = {"name": "table", "path": str(path), "label": "liked", "client": "site"}
    yield {"dataset": table}
    yield {"dataset": table | {"text": "review"}, "train": {"momentum": 0, "steps": 2}}
    yield _REASONING
    yield from _ON_REAL_DATA
