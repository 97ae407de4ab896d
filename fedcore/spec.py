"""A run spec: what the user wrote, completed by the protocol, validated and named."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcore.component import Component, in_use, name_and_options, squash
from fedcore.data.datasets import Dataset
from fedcore.data.partitions import Partition
from fedcore.errors import UserError, located, suggest
from fedcore.files import digest, read_yaml
from fedcore.methods import Method
from fedcore.models import Model
from fedcore.options import (
    Count,
    NonNegative,
    Options,
    Positive,
    PositiveShare,
    ProperShare,
    Seed,
    check,
    share_of,
    validate,
)
from fedcore.trust import Aggregator, Attack
from fedcore.trust.proxy import ProxyAggregator

ENGINE_VERSION = 1  # raise it when a change to the engine changes every run's numbers
PROTOCOLS = Path(__file__).parent / "protocols"
_SECTIONS = ("train", "measure")  # mappings of options that name no component
_SHARED = {"partition": ("clients", "seed"), "attack": ("ratio",)}  # by every component of a kind
KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, Partition, Model, Aggregator, Attack)
}


@dataclasses.dataclass(frozen=True)
class Train(Options):
    rounds: Count = 100
    epochs: Count = 1
    steps: Count | None = None  # local steps a round, in place of `epochs`
    batch_size: Count = 64
    lr: Positive = 0.01
    momentum: ProperShare = 0.0
    weight_decay: NonNegative = 0.0
    clip: Positive | None = None  # bound on the norm of the loss gradient
    sample_rate: PositiveShare = 1.0
    augment: bool = False
    drop_last: bool = False  # skip an epoch's last batch when it is short
    mixed_precision: bool = False  # bfloat16 forward passes in training; CUDA only


@dataclasses.dataclass(frozen=True)
class Measure(Options):
    """What to work out from the last round's client models."""

    contribution: bool = False  # leave-one-out even if the cohort is large
    shapley: bool = False
    permutations: Count | None = None  # sample this many, even if exact values are affordable


@dataclasses.dataclass(frozen=True)
class Spec:
    protocol: str
    dataset: Dataset
    partition: Partition
    model: Model
    method: Method
    aggregator: Aggregator
    attack: Attack
    train: Train
    measure: Measure
    seed: int

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """An image as the model sees it."""
        (channels, height, width), size = self.dataset.shape, self.model.input_size
        return (3 if self.model.colour else channels, size or height, size or width)

    @property
    def datasets(self) -> list[Dataset]:
        """The task's, and any other that the run reads."""
        rule = self.aggregator
        other = rule.proxy_dataset() if isinstance(rule, ProxyAggregator) else None
        return [self.dataset, other] if other else [self.dataset]

    @property
    def cohort_size(self) -> int:
        return max(1, share_of(self.train.sample_rate, self.partition.clients))

    @property
    def partition_seed(self) -> int:
        return self.seed if self.partition.seed is None else self.partition.seed

    @functools.cached_property
    def caveats(self) -> list[str]:
        """What a reader of the result should know. Raises if the run is impossible."""
        components = (self.partition, self.model, *self.method.parts, self.attack, self.aggregator)
        return [caveat for component in components for caveat in component.check(self)]

    @functools.cached_property
    def hash(self) -> str:
        return digest(
            {kind: getattr(self, kind).identity() for kind in (*KINDS, "method")}
            | {key: in_use(vars(getattr(self, key))) for key in _SECTIONS}
            | {"protocol": self.protocol, "engine": ENGINE_VERSION, "seed": self.seed}
        )

    @property
    def name(self) -> str:
        """A readable prefix, then the hash."""
        trust = [self.aggregator.full_name, self.attack.name]
        trust = [name for name in trust if name not in ("mean", "none")]
        prefix = "_".join([self.dataset.name, self.method.name, *trust, f"s{self.seed}"])
        return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', prefix)}_{self.hash}"

    @property
    def partition_name(self) -> str:
        """Shared by all runs that split the same data in the same way."""
        split = self.partition.identity() | {"seed": self.partition_seed}
        return f"{self.dataset.name}_{digest([self.dataset.identity(), split])}"

    def to_dict(self) -> dict[str, Any]:
        """Plain data that `resolve` turns back into this spec."""
        kinds = ("dataset", "partition", "model", "method", "aggregator", "attack")
        return (
            {"protocol": self.protocol}
            | {kind: getattr(self, kind).to_dict() for kind in kinds}
            | {key: dict(vars(getattr(self, key))) for key in _SECTIONS}
            | {"seed": self.seed}
        )


KEYS = [field.name for field in dataclasses.fields(Spec)]


def load_spec(path: Path) -> Spec:
    given = read_yaml(path)
    with located(path):
        return resolve(given)


def resolve(given: Mapping[str, Any]) -> Spec:
    """Apply the defaults (component, protocol, its dataset and method settings), then validate."""
    for key in given:
        if key not in KEYS:
            mend = "move it under `train`" if key in Train.option_names() else suggest(key, KEYS)
            raise UserError(f"{key}: unknown key; {mend}")
    name = str(given.get("protocol") or "atr").lower()
    protocol = _protocol(name)
    named = overlay(protocol["defaults"], given)
    merged = overlay(
        protocol["defaults"],
        protocol["datasets"].get(dataset_of(given).name, {}),
        *(protocol["methods"].get(part.name, {}) for part in Method.parse(named["method"]).parts),
        given,
    )
    aggregator, model = Aggregator.parse(merged["aggregator"]), Model.parse(merged["model"])
    dataset = Dataset.parse(merged["dataset"]).settled(model.input_size)
    spec = Spec(
        protocol=name,
        dataset=dataset,
        partition=Partition.parse(merged["partition"]).settled(dataset),
        model=model,
        method=Method.parse(merged["method"], protocol["options"]),
        aggregator=aggregator,
        attack=Attack.parse(merged.get("attack", "none")).against(aggregator),
        train=validate(Train, merged["train"], "train"),
        measure=validate(Measure, merged.get("measure", {}), "measure"),
        seed=check(Seed, merged.get("seed", 0), "seed"),
    )
    spec.caveats  # noqa: B018 - an impossible combination is refused here
    return spec


def dataset_of(given: Mapping[str, Any]) -> Dataset:
    if given.get("dataset") is None:
        raise UserError("dataset: missing; add a line such as `dataset: optdigits`")
    return Dataset.parse(given["dataset"])


def overlay(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge spec fragments, later over earlier. Another component keeps only shared options."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, new in layer.items():
            if new is not None:
                merged[key] = _overlay_value(key, merged.get(key), new)
    return merged


def _overlay_value(key: str, old: Any, new: Any) -> Any:
    if key not in (*KINDS, "method", *_SECTIONS):
        return new
    below, above = ({"name": v} if isinstance(v, str) else v for v in (old, new))
    if not (isinstance(below, Mapping) and isinstance(above, Mapping)):
        return new
    if key in _SECTIONS:
        if not isinstance(new, Mapping):
            return new
    elif "name" in below and "name" in above:
        names = {squash(name_and_options(value, key)[0]) for value in (below, above)}
        if len(names) > 1:
            shared = _SHARED.get(key, ())
            return {option: below[option] for option in shared if option in below} | dict(above)
    return {**below, **above}


@functools.cache
def _protocol(name: str) -> dict[str, Any]:
    known = [path.stem for path in PROTOCOLS.glob("*.yaml")]
    if name not in known:
        raise UserError(f"protocol: unknown name '{name}'; {suggest(name, known)}")
    return read_yaml(PROTOCOLS / f"{name}.yaml")
