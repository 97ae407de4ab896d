"""A run spec: what the user wrote, completed by the protocol, validated and named."""

from __future__ import annotations

import dataclasses
import functools
from typing import Annotated, Any

from pydantic import Field

from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.component import Component, in_use
from fedcore.core.dataset import Dataset
from fedcore.core.devices import Devices
from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.part import Part
from fedcore.core.partition import Partition
from fedcore.core.privacy import Privacy
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.files import digest, slug
from fedcore.util.limits import MOST_CLIENTS, MOST_TRIALS
from fedcore.util.options import (
    Count,
    NonNegative,
    Options,
    Positive,
    PositiveShare,
    ProperShare,
    Seed,
    share_of,
)

ENGINE_VERSION = 1  # raise it when a change to the engine changes every run's numbers
_IDLE = {"privacy": "none", "devices": "equal"}  # a run's name ignores these
KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, Partition, Model, Aggregator, Attack, Privacy, Devices)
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
    # These three are for a protocol that scores each client.
    unseen: ProperShare | None = None  # the share of clients that never train
    eval_every: Count | None = None  # rounds
    patience: Count | None = None  # evaluations worse than the best before the run stops
    # For a quick trial under any protocol: score a fixed sample of about this many.
    eval_samples: Count | None = None


@dataclasses.dataclass(frozen=True)
class Measure(Options):
    """What to work out from the last round's client models."""

    contribution: bool = False  # leave-one-out even if the cohort is large
    shapley: bool = False
    permutations: Count | None = None  # sample this many, even if exact values are affordable


@dataclasses.dataclass(frozen=True)
class Tune(Options):
    """A search for settings on validation data."""

    trials: Annotated[Count, Field(le=MOST_TRIALS)] = 10  # at most; FedAvg's whole grid has as many
    seed: Seed = 1  # of the trials, whatever the seed of the run that takes the winner
    space: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None


@dataclasses.dataclass(frozen=True)
class Spec:
    protocol: str
    dataset: Dataset
    partition: Partition
    model: Model
    method: Method
    aggregator: Aggregator
    attack: Attack
    privacy: Privacy
    devices: Devices
    train: Train
    measure: Measure
    seed: int
    tune: Tune | None = None
    # Of a spec that a search has settled: the name under which it was planned, and a footnote.
    alias: str | None = None
    note: str | None = None

    @property
    def components(self) -> list[Component]:
        return [*(getattr(self, kind) for kind in KINDS), *self.method.parts]

    @property
    def plugins(self) -> list[str]:
        return sorted({each.origin.entry for each in self.components if each.origin})

    @functools.cached_property
    def search(self) -> Spec:
        """What the trials start from. The seeds of a cell share it."""
        assert self.tune
        return dataclasses.replace(self, seed=self.tune.seed)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """An image as the model sees it."""
        (channels, height, width), size = self.dataset.shape, self.model.input_size
        return (3 if self.model.colour else channels, size or height, size or width)

    @property
    def datasets(self) -> list[Dataset]:
        """The task's, and any other that the run reads."""
        other = self.aggregator.proxy_dataset()
        return [self.dataset, other] if other else [self.dataset]

    @property
    def scores_clients(self) -> bool:
        """Whether each client has splits of its own, in place of one shared test set."""
        return self.protocol == "pfl"

    @property
    def keeps_layers(self) -> str | None:
        """The component that keeps some layers on the clients, if any."""
        parts = (part for part in self.method.parts if type(part).private is not Part.private)
        model = [self.model] * (type(self.model).private is not Model.private)
        return next((each.name for each in (*parts, *model)), None)

    @property
    def participants(self) -> int:
        clients, unseen = self.partition.clients, not self.method.baseline and self.train.unseen
        return clients - (max(1, share_of(unseen, clients)) if unseen else 0)

    @property
    def cohort_size(self) -> int:
        rate = 1 if self.method.baseline else self.train.sample_rate
        return max(1, share_of(rate, self.participants))

    @property
    def partition_seed(self) -> int:
        return self.seed if self.partition.seed is None else self.partition.seed

    @functools.cached_property
    def caveats(self) -> list[str]:
        """What a reader of the result should know. Raises if the run is impossible."""
        self._check_protocol()
        trust = (self.attack, self.aggregator, self.privacy, self.devices)
        components = (self.dataset, self.partition, self.model, *self.method.parts, *trust)
        caveats = [caveat for component in components for caveat in component.check(self)]
        for paper in sorted({each.replays for each in components if each.replays}):
            caveats.append(f"This run follows {paper}'s code where that departs from a definition.")
        return caveats

    def _check_protocol(self) -> None:
        foreign = (
            [f"measure.{key}" for key in in_use(vars(self.measure))]
            if self.scores_clients
            else [f"train.{k}" for k in ("unseen", "eval_every", "patience") if vars(self.train)[k]]
        )
        if foreign:
            raise UserError(
                f"{foreign[0]}: the {self.protocol} protocol has no use for it; remove it"
            )
        if not (self.scores_clients or self.dataset.sizes[1]):
            raise NotApplicableError(
                f"protocol: {self.dataset.name} has no test set for all clients to share; use pfl"
            )
        if self.tune and not self.scores_clients:
            raise UserError("tune: it needs validation data, which only `protocol: pfl` has")
        if self.partition.clients > MOST_CLIENTS:
            raise UserError(f"partition.clients: at most {MOST_CLIENTS:,} are simulated; use fewer")
        if self.participants < 1:
            raise UserError("train.unseen: it leaves no client to train; set it to 0")

    @functools.cached_property
    def hash(self) -> str:
        used = {kind: getattr(self, kind) for kind in (*KINDS, "method")}
        return digest(
            {kind: each.identity() for kind, each in used.items() if each.name != _IDLE.get(kind)}
            | {key: in_use(vars(getattr(self, key))) for key in SECTIONS}
            | {"protocol": self.protocol, "engine": ENGINE_VERSION, "seed": self.seed}
            | ({"tune": vars(self.tune)} if self.tune else {})
        )

    @functools.cached_property
    def name(self) -> str:
        """A readable prefix, then the hash."""
        trust = [self.aggregator.full_name, self.attack.name, self.privacy.name, self.devices.name]
        trust = [name for name in trust if name not in ("mean", "none", "equal")]
        prefix = "_".join(map(slug, [self.dataset.name, self.method.name, *trust]))[:150]
        return self.alias or f"{prefix}_s{self.seed}_{self.hash}"

    @property
    def partition_name(self) -> str:
        """Shared by all runs that split the same data in the same way."""
        split = self.partition.identity() | {"seed": self.partition_seed}
        split |= {"ways": 3} if self.scores_clients else {}
        return f"{self.dataset.slug}_{digest([self.dataset.identity(), split])}"

    def to_dict(self) -> dict[str, Any]:
        """Plain data that `resolve` turns back into this spec."""
        kinds = (each.name for each in dataclasses.fields(self) if each.name in (*KINDS, "method"))
        return (
            {"protocol": self.protocol}
            | {kind: getattr(self, kind).to_dict() for kind in kinds}
            | {key: dict(vars(getattr(self, key))) for key in SECTIONS}
            | {"seed": self.seed}
            | ({"tune": dict(vars(self.tune))} if self.tune else {})
            | ({"plugins": self.plugins} if self.plugins else {})
        )


SECTIONS = ("train", "measure")  # mappings of options that name no component
