"""The values that pass between the round loop and the parts of a method. None is ever mutated."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fedcore.core.job import Job, Query
from fedcore.core.language import LanguageModel, source_of
from fedcore.core.losses import MeanLoss
from fedcore.core.trainer import Decoding, Prompt
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from pathlib import Path

    from torch import Tensor

    from fedcore.core.attack import Bait
    from fedcore.core.client_store import ClientStore, Memory
    from fedcore.core.devices import Profiles
    from fedcore.core.private_layers import PrivateLayers
    from fedcore.core.problems import ProblemSets
    from fedcore.core.samples import Samples
    from fedcore.core.spec import Spec
    from fedcore.core.trainer import AnyTrainer
    from fedcore.util.arrays import Array
    from fedcore.util.randomness import Key

Vectors = Mapping[str, "Tensor"]
NO_SAY = 1e-12  # an update's weight in place of 0, which would read as a rule's rejection


class Storage(NamedTuple):
    """Where the clients' memories are kept."""

    folder: Path | None = None
    megabytes: float = 512  # in RAM; the rest goes to the folder


@dataclass(frozen=True, eq=False)
class Federation:
    """What stays fixed for a run, and so is rebuilt from the spec instead of checkpointed."""

    spec: Spec
    trainer: AnyTrainer
    clients: list[Samples]  # each participant's training samples, poisoned if it attacks
    test: Samples  # empty if each client has its own
    attackers: range
    proxy: Samples | None = None  # the server's own clean data
    bait: Bait | None = None
    test_domains: Mapping[str, Array] = field(default_factory=dict)  # positions in `test`
    validation: Sequence[Samples] = ()  # of each client, where the partition leaves any
    target: Samples | None = None  # the held-out domain's images; every label is 0
    unseen: Sequence[Samples] = ()  # training samples of clients whose ids follow the participants'
    tests: Sequence[Samples] = ()  # of each client
    pooled: Samples | None = None  # all training samples, for a method that `pools` them
    private: PrivateLayers | None = None
    profiles: Profiles | None = None  # of unequal devices
    storage: Storage = field(default_factory=Storage)
    problems: ProblemSets = field(default_factory=dict)  # a reasoning dataset's further sets
    # Each attacker's samples for the rounds in which it does not attack.
    clean: Mapping[int, Samples] = field(default_factory=dict)
    test_shares: Sequence[Array] = ()  # the positions in `test` of each client's own samples

    @functools.cached_property
    def vault(self) -> ClientStore:
        from fedcore.core.client_store import ClientStore

        return ClientStore(self.trainer.device, *self.storage)

    @functools.cached_property
    def everyone(self) -> list[Samples]:
        return [*self.clients, *self.unseen]

    def validation_of(self, client: int) -> Samples:
        """Return the client's validation samples, or its training samples if it has none."""
        if self.validation and len(self.validation[client]):
            return self.validation[client]
        return self.everyone[client]

    @functools.cached_property
    def mean_size(self) -> float:
        return sum(map(len, self.clients)) / len(self.clients)


@dataclass(frozen=True, eq=False)
class Client:
    id: int
    samples: Samples
    memory: Vectors  # empty until it has trained


@dataclass(frozen=True, eq=False)
class Server:
    """The global model and the server's memory at the start of a round."""

    federation: Federation
    round: int  # rounds finished, and so the index of the one under way
    weights: Tensor
    statistics: Tensor
    memory: Vectors = field(default_factory=dict)
    index: int = 0  # among the shared models, for a method with several

    def key(self, *who_and_why: int | str) -> Key:
        """Return the key of a random stream for this seed, round, model and purpose."""
        model = (f"model {self.index}",) if self.index else ()
        return (self.federation.spec.seed, self.round, *model, *who_and_why)

    @property
    def attackers(self) -> range:
        """The clients that attack in this round, if they are sampled."""
        federation = self.federation
        return federation.attackers if federation.spec.attack.acts_in(self.round + 1) else range(0)

    @property
    def private(self) -> PrivateLayers | None:
        """The layers that do not travel in this round."""
        parts = self.federation.spec.method.parts
        is_early = any(self.round < part.shared_rounds() for part in parts)
        return None if is_early else self.federation.private

    def as_scored(self) -> Server:
        """Return the server with the global model that is scored, which is usually its own."""
        method = self.federation.spec.method
        return replace(self, weights=method.scored_weights(self.weights, self.memory))

    def as_received(self, client: Client) -> Server:
        """Return the server as this client sees it, with the client's own private layers."""
        private = self.federation.private
        return private.restored(self, client.memory) if private else self

    def job(self, samples: Samples, *who_and_why: int | str) -> Job:
        """Return a job that trains the global model on these samples, as FedAvg would."""
        spec, key = self.federation.spec, self.key(*who_and_why)
        train, loss = spec.train.in_round(self.round), MeanLoss.of_logits(spec.task.losses)
        return Job(samples, self.weights, self.statistics, train, key, (loss,))

    def own_job(self, samples: Samples, epochs: int, purpose: str) -> Job:
        """Return a job for the server itself, which trains whole epochs and drops no sample."""
        return self.job(samples, purpose).trained_with(epochs=epochs, steps=None, drop_last=False)

    def target_job(self, epochs: int) -> Job:
        assert self.federation.target
        return self.own_job(self.federation.target, epochs, "target")

    def target_logits(self, updates: Sequence[Update]) -> Tensor:
        """Return the clients' logits on the held-out domain, as (models, images, classes)."""
        assert self.federation.target
        queries = [update.query(self, self.federation.target) for update in updates]
        return torch.stack(self.federation.trainer.predict(queries))

    def query(self, samples: Samples) -> Query:
        return Query(self.weights, self.statistics, samples)

    def write(self, prompts: Sequence[Prompt], temperature: float = 0) -> list[str]:
        """Return the text that this language model writes for each prompt."""
        federation, model = self.federation, self.federation.spec.model
        assert isinstance(model, LanguageModel)
        tokenizer = source_of(federation.test).tokenizer
        decoding = Decoding(tokenizer, model.new_tokens, temperature, self.key("write"))
        return federation.trainer.write(self.weights, prompts, decoding)

    def remembering(self, vectors: Vectors) -> Server:
        return replace(self, memory={**self.memory, **vectors})


class Held(NamedTuple):
    """A client, and a copy of the server whose model is the one that this client holds."""

    client: Client
    server: Server

    def with_model(self, weights: Tensor, statistics: Tensor) -> Held:
        return Held(self.client, replace(self.server, weights=weights, statistics=statistics))

    def with_kept_model(self, name: str) -> Held:
        """Put the model that the client keeps under this name in place, if it has one yet."""
        memory = self.client.memory
        if f"{name} weights" not in memory:
            return self
        return self.with_model(memory[f"{name} weights"], memory[f"{name} statistics"])

    def job(self, purpose: str) -> Job:
        return self.server.job(self.client.samples, self.client.id, purpose)


@dataclass(frozen=True, eq=False)
class Update:
    """What a client sends, and what it keeps."""

    client: int
    delta: Tensor
    weight: float  # how much it counts in a weighted average
    statistics: Tensor
    side: Vectors = field(default_factory=dict)  # summed over the accepted clients
    memory: Vectors = field(default_factory=dict)
    # For memory that must stay in step with a side vector, which counts only if accepted.
    memory_if_accepted: Vectors = field(default_factory=dict)

    def sending(self, vectors: Vectors) -> Update:
        return replace(self, side={**self.side, **vectors})

    def keeping(self, vectors: Vectors) -> Update:
        return replace(self, memory={**self.memory, **vectors})

    def keeping_if_accepted(self, vectors: Vectors) -> Update:
        return replace(self, memory_if_accepted={**self.memory_if_accepted, **vectors})

    def query(self, server: Server, samples: Samples) -> Query:
        """Return a query of this client's model, as the server received it, on these samples."""
        return Query(server.weights + self.delta, self.statistics, samples)


@dataclass(frozen=True, eq=False)
class Step:
    """The aggregated round, which each part may change before the server takes it."""

    delta: Tensor
    statistics: Tensor
    side: Vectors
    clients: int  # how many were accepted
    updates: Sequence[Update] = ()  # theirs, if a part `gathers`
    memory: Vectors = field(default_factory=dict)  # entries for the server to remember
    shares: Sequence[float] | None = None  # of each of `updates` in `delta`, if that is an average

    def remembering(self, vectors: Vectors) -> Step:
        return replace(self, memory={**self.memory, **vectors})


@dataclass(frozen=True, eq=False)
class State:
    """Everything that a run has learnt. With the spec, it is enough to resume exactly."""

    server: Server
    memories: Mapping[int, Memory] = field(default_factory=dict)
    siblings: tuple[State, ...] = ()  # of the other shared models, each with its own memories

    @classmethod
    def joined(cls, models: Sequence[State]) -> State:
        return replace(models[0], siblings=tuple(models[1:]))

    @property
    def models(self) -> list[State]:
        return [replace(self, siblings=()), *self.siblings]

    def client(self, id: int) -> Client:
        federation = self.server.federation
        is_resting = id in federation.clean and id not in self.server.attackers
        samples = federation.clean[id] if is_resting else federation.everyone[id]
        return Client(id, samples, self.memories.get(id, {}))

    def as_scored(self) -> State:
        return State.joined([replace(each, server=each.server.as_scored()) for each in self.models])

    def held(self, id: int) -> Held:
        client = self.client(id)
        return Held(client, self.server.as_received(client))


@dataclass
class Round:
    """The record of one round: the state after it, and what was sent, dropped and accepted."""

    state: State
    downloads: dict[int, int]  # bytes, for each client of the cohort
    uploads: Counter[int] = field(default_factory=Counter)
    counted: set[int] = field(default_factory=set)  # clients whose update the rule let in
    rejected: set[int] = field(default_factory=set)  # clients whose update it turned away
    broken: set[int] = field(default_factory=set)  # clients whose update was not finite
    weight: float = 0.0  # of the accepted updates
    attacker_weight: float = 0.0
    diverged: bool = False
    updates: list[Update] = field(default_factory=list)  # the finite ones as received, if asked for
    shares: list[float] | None = None  # each one's part in the aggregate, if the rule averages

    @property
    def accepted(self) -> int:
        return len(self.counted)

    @property
    def dropped(self) -> int:
        return len(self.broken)

    @property
    def attacker_share(self) -> float:
        """The percentage of the aggregate that the rule took from attackers."""
        return 100 * self.attacker_weight / (self.weight or 1)


T = TypeVar("T")


# Clients go in groups whose weights take about this much, which bounds a round's memory.
_GROUP_BYTES = 32 * 2**20


def in_groups(items: Sequence[T], state: State) -> Iterator[Sequence[T]]:
    """Split clients into groups whose models are few enough to be in memory together."""
    size = max(1, _GROUP_BYTES // (state.server.weights.nbytes * len(state.models)))
    return (items[start : start + size] for start in range(0, len(items), size))
