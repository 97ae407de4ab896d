"""The values that pass between the round loop and the parts of a method. None is ever mutated."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from fedcore.engine.job import Job, Query
from fedcore.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.data.formats import Array
    from fedcore.data.samples import Samples
    from fedcore.engine.trainer import Trainer
    from fedcore.randomness import Key
    from fedcore.spec import Spec
    from fedcore.trust.attack import Bait

Vectors = Mapping[str, "Tensor"]
NO_SAY = 1e-12  # an update's weight in place of 0, which would read as a rule's rejection


@dataclass(frozen=True, eq=False)
class Federation:
    """What stays fixed for a run, and so is rebuilt from the spec instead of checkpointed."""

    spec: Spec
    trainer: Trainer
    clients: list[Samples]  # each client's training samples, poisoned if it attacks
    test: Samples
    attackers: range
    proxy: Samples | None = None  # the server's own clean data
    bait: Bait | None = None
    test_domains: Mapping[str, Array] = field(default_factory=dict)  # positions in `test`
    validation: Sequence[Samples] = ()  # of each client, where the partition leaves any
    target: Samples | None = None  # the held-out domain's images; every label is 0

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
    federation: Federation
    round: int  # rounds finished, and so the index of the one under way
    weights: Tensor
    statistics: Tensor
    memory: Vectors = field(default_factory=dict)

    def key(self, *who_and_why: int | str) -> Key:
        return (self.federation.spec.seed, self.round, *who_and_why)

    def job(self, samples: Samples, *who_and_why: int | str) -> Job:
        """Plain training of the global model on these samples."""
        train = self.federation.spec.train
        return Job(samples, self.weights, self.statistics, train, self.key(*who_and_why))

    def own_job(self, samples: Samples, epochs: int, purpose: str) -> Job:
        """The server's own training, with the clients' optimiser and every sample."""
        job = self.job(samples, purpose)
        return replace(job, train=replace(job.train, epochs=epochs, steps=None, drop_last=False))

    def target_job(self, epochs: int) -> Job:
        assert self.federation.target
        return self.own_job(self.federation.target, epochs, "target")

    def target_logits(self, updates: Sequence[Update]) -> Tensor:
        """The clients' models on the held-out domain: (models, images, classes)."""
        assert self.federation.target
        queries = [update.query(self, self.federation.target) for update in updates]
        return torch.stack(self.federation.trainer.predict(queries))

    def query(self, samples: Samples) -> Query:
        return Query(self.weights, self.statistics, samples)

    def remembering(self, vectors: Vectors) -> Server:
        return replace(self, memory={**self.memory, **vectors})


@dataclass(frozen=True, eq=False)
class Update:
    """What a client sends, and what it keeps."""

    client: int
    delta: Tensor
    weight: float  # its say in a weighted average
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
        """The model that the server received."""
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

    def remembering(self, vectors: Vectors) -> Step:
        return replace(self, memory={**self.memory, **vectors})


@dataclass(frozen=True, eq=False)
class State:
    """All that a run has learnt: with the spec, enough to go on exactly."""

    server: Server
    memories: Mapping[int, Vectors] = field(default_factory=dict)

    def client(self, id: int) -> Client:
        return Client(id, self.server.federation.clients[id], self.memories.get(id, {}))
