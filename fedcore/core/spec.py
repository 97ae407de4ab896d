"""A spec: everything that decides a run's numbers, complete and valid, and the run's name."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.component import Component, in_use
from fedcore.core.compression import Compression, NoCompression
from fedcore.core.dataset import Dataset
from fedcore.core.devices import Devices
from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.part import Part
from fedcore.core.partition import Partition
from fedcore.core.privacy import Privacy
from fedcore.core.protocol import Protocol
from fedcore.core.settings import Measure, Train, Tune
from fedcore.core.task import Metric, Task
from fedcore.util.errors import UserError
from fedcore.util.files import digest, slug
from fedcore.util.limits import MOST_CLIENTS
from fedcore.util.options import share_of

ENGINE_VERSION = 1  # raise it when a change to the engine changes every run's numbers
_IDLE = {"privacy": "none", "devices": "equal", "compression": "none"}  # not in a run's name
# The keys of a spec that each name one component.
KINDS: dict[str, type[Component]] = {
    base.kind: base
    for base in (Dataset, Partition, Model, Aggregator, Attack, Privacy, Devices, Compression)
}


class StartingPoint(NamedTuple):
    """The finished run or the file of weights that a run starts from."""

    path: str
    content: str  # a digest


@dataclass(frozen=True)
class Spec:
    protocol: str  # the name of `procedure`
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
    # A spec with a search's winning settings keeps the name under which it was planned.
    alias: str | None = None
    note: str | None = None  # a footnote that says what the search found
    metrics: tuple[Metric, ...] = ()  # beyond those that the protocol computes anyway
    compression: Compression = field(default_factory=NoCompression)
    start: StartingPoint | None = None
    keep_personal: bool = False  # whether each client's own model is kept for export

    @cached_property
    def procedure(self) -> Protocol:
        """The protocol, as an object."""
        return Protocol.parse(self.protocol)

    @cached_property
    def task(self) -> Task:
        return Task.parse(self.dataset.task_name).on(self.dataset)

    @cached_property
    def all_metrics(self) -> list[Metric]:
        metrics = {name: Metric.parse(name) for name in self.procedure.usual_metrics(self.task)}
        metrics |= {metric.name: metric for metric in unasked_metrics(self.task, self.dataset)}
        return list((metrics | {metric.name: metric for metric in self.metrics}).values())

    @property
    def components(self) -> list[Component]:
        return [*(getattr(self, kind) for kind in KINDS), *self.method.parts]

    @property
    def plugins(self) -> list[str]:
        used = [*self.components, self.procedure, self.task, *self.metrics]
        used += [self.train.schedule, self.train.sampler]
        return sorted({each.origin.entry for each in used if each.origin})

    @cached_property
    def search(self) -> Self:
        """The spec that a search's trials start from. All seeds of a table's cell share it."""
        assert self.tune
        return replace(self, seed=self.tune.seed)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The channels, height and width of an image as the model sees it."""
        channels, height, width = self.dataset.shape
        size = self.model.input_size
        return (3 if self.model.colour else channels, size or height, size or width)

    @property
    def datasets(self) -> list[Dataset]:
        """The clients' dataset, and any other that the server holds samples of."""
        other = self.aggregator.proxy_dataset()
        return [self.dataset, other] if other else [self.dataset]

    @property
    def scores_clients(self) -> bool:
        """Whether each client has test data of its own. This is for plugins to ask."""
        return self.procedure.scores_clients

    @property
    def layer_keepers(self) -> list[str]:
        """The names of the components that keep some layers on the clients."""
        names = [part.name for part in self.method.parts if type(part).private is not Part.private]
        return names if type(self.model).private is Model.private else [*names, self.model.name]

    @property
    def keeps_layers(self) -> str | None:
        return next(iter(self.layer_keepers), None)

    @property
    def participants(self) -> int:
        """The number of clients that train, which leaves out the unseen ones."""
        clients = self.partition.clients
        if self.method.baseline or not self.train.unseen:
            return clients
        return clients - max(1, share_of(self.train.unseen, clients))

    @property
    def cohort_size(self) -> int:
        """The number of clients that train in a round."""
        rate = 1 if self.method.baseline else self.train.sample_rate
        return max(1, share_of(rate, self.participants))

    @property
    def partition_seed(self) -> int:
        return self.seed if self.partition.seed is None else self.partition.seed

    @cached_property
    def caveats(self) -> list[str]:
        """What a reader of the result should know. It raises a UserError for an impossible run."""
        if self.partition.clients > MOST_CLIENTS:
            raise UserError(f"partition.clients: at most {MOST_CLIENTS:,} are simulated; use fewer")
        components = [self.procedure, self.task, self.dataset, self.partition, self.model]
        components += [*self.method.parts, self.attack, self.aggregator, self.privacy]
        components += [self.devices, self.compression, self.train.sampler, *self.metrics]
        caveats = [caveat for component in components for caveat in component.check(self)]
        if self.train.momentum and self.train.optimizer != "sgd":
            caveats.append(f"`train.momentum` is SGD's, so {self.train.optimizer} ignores it.")
        for paper in sorted({each.replays for each in components if each.replays}):
            caveats.append(f"This run follows {paper}'s code where that departs from a definition.")
        return caveats

    @cached_property
    def hash(self) -> str:
        identity = {
            "engine": ENGINE_VERSION,
            "protocol": self.protocol,
            "train": self.train.identity(),
            "measure": in_use(vars(self.measure)),
            "seed": self.seed,
        }
        for kind in (*KINDS, "method"):
            component = getattr(self, kind)
            if component.name != _IDLE.get(kind):
                identity[kind] = component.identity()
        if self.tune:
            identity["tune"] = vars(self.tune)
        if self.metrics:
            identity["metrics"] = [metric.identity() for metric in self.metrics]
        if self.start:
            identity["start"] = self.start.content
        if self.keep_personal:  # a finished run without those models must not pass for this one
            identity["keep_personal"] = True
        for component in (self.procedure, self.task):
            if component.origin or component.version > 1:
                identity[component.kind] = component.identity()
        return digest(identity)

    @cached_property
    def name(self) -> str:
        """A readable prefix, the seed and the hash."""
        trust = [self.aggregator.full_name, self.attack.name, self.privacy.name, self.devices.name]
        trust = [
            name
            for name in (*trust, self.compression.name)
            if name not in ("mean", "none", "equal")
        ]
        prefix = "_".join(map(slug, [self.dataset.name, self.method.name, *trust]))[:150]
        return self.alias or f"{prefix}_s{self.seed}_{self.hash}"

    @property
    def partition_name(self) -> str:
        """A name that all runs share which split the same data in the same way."""
        protocol = self.procedure
        split = self.partition.identity() | {"seed": self.partition_seed, **protocol.split_identity}
        if protocol.origin:
            split["protocol"] = protocol.identity()
        return f"{self.dataset.slug}_{digest([self.dataset.identity(), split])}"

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that `resolve` turns back into this spec."""
        plain: dict[str, Any] = {"protocol": self.protocol}
        for kind in (*KINDS, "method", "train"):
            plain[kind] = getattr(self, kind).to_dict()
        plain |= {"measure": dict(vars(self.measure)), "seed": self.seed}
        if self.metrics:
            plain["metrics"] = [metric.to_dict() for metric in self.metrics]
        if self.tune:
            plain["tune"] = dict(vars(self.tune))
        if self.start:
            plain["start"] = self.start.path
        if self.keep_personal:
            plain["keep_personal"] = True
        if self.plugins:
            plain["plugins"] = self.plugins
        return plain


def unasked_metrics(task: Task, dataset: Dataset) -> list[Metric]:
    """Return the metrics that fit a user's own data, except those that a plugin has replaced."""
    names = task.fitting_metrics(dataset) if dataset.reports_more else ()
    return [Metric.parse(name) for name in names if (m := Metric.find(name)) and m.is_built_in()]
