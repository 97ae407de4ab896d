"""What travels between the clients and the server: its compression, its size and its context."""

from dataclasses import replace

import torch
from torch import Tensor

from fedcore.core.aggregator import Context
from fedcore.core.compression import NoCompression
from fedcore.core.state import Client, Server, State, Update
from fedcore.util.randomness import Key

_ERROR = "compression error"


def compressed(delta: Tensor, server: Server, key: Key) -> Tensor:
    """Return an update as the server reads it. No message has room for private layers."""
    compression, shared = server.federation.spec.compression, torch.ones_like(delta).bool()
    if server.private:
        shared.index_fill_(0, server.private.weights.to(delta.device), False)
    values = delta[shared]
    # The server should still see that an update is not finite, and drop it.
    if not isinstance(compression, NoCompression) and values.isfinite().all():
        values = compression.decoded(values, key)
    return torch.zeros_like(delta).masked_scatter_(shared, values)


def with_compression(update: Update, client: Client, server: Server) -> Update:
    """Return an honest client's update as it arrives, and let the client keep what was lost."""
    compression = server.federation.spec.compression
    if isinstance(compression, NoCompression):
        return update
    meant = update.delta + client.memory.get(_ERROR, 0)
    update = replace(update, delta=compressed(meant, server, server.key(client.id, "compress")))
    if compression.error_feedback and meant.isfinite().all():
        return update.keeping({_ERROR: meant - update.delta})
    return update


def model_bytes(server: Server) -> int:
    """Return the size of a dense model as it is sent, which is without its private layers."""
    return sum(_shared_sizes(server)) * server.weights.element_size()


def update_bytes(server: Server) -> int:
    """Return the size of a client's update after compression and privacy, without side vectors."""
    spec, (weights, statistics) = server.federation.spec, _shared_sizes(server)
    size = model_bytes(server)
    if not isinstance(spec.compression, NoCompression):
        size = spec.compression.message_bytes(weights) + statistics * server.weights.element_size()
    return size + spec.privacy.added_bytes()


def upload_bytes(updates: list[Update], server: Server) -> dict[int, int]:
    """Return what each of these clients has sent: its update, and any side vectors."""
    size = update_bytes(server)
    return {u.client: size + sum(vector.nbytes for vector in u.side.values()) for u in updates}


def download_bytes(state: State) -> int:
    """Return the size of what each client of the cohort receives."""
    spec = state.server.federation.spec
    names = {name for part in spec.method.parts for name in part.broadcasts}
    copies = spec.cohort_size if any(part.broadcasts_updates for part in spec.method.parts) else 1
    return sum(
        copies * model_bytes(model.server)
        + sum(vector.nbytes for name, vector in model.server.memory.items() if name in names)
        for model in state.models
    )


def _shared_sizes(server: Server) -> tuple[int, int]:
    """Return how many weights and how many statistics travel."""
    weights, statistics = len(server.weights), len(server.statistics)
    if server.federation.pooled:
        return 0, 0
    if private := server.private:
        return weights - len(private.weights), statistics - len(private.statistics)
    return weights, statistics


def aggregating_device(server: Server) -> torch.device:
    trainer = server.federation.trainer
    return torch.device("cpu") if trainer.fallbacks.aggregates_on_cpu else trainer.device


def context_of(updates: list[Update], server: Server) -> Context:
    """Return what a rule may know of these updates."""
    spec, memory = server.federation.spec, server.memory
    suspects = spec.attack.suspects(spec.participants)
    weights = torch.tensor([update.weight for update in updates], dtype=torch.float64)
    if server.federation.trainer.fallbacks.aggregates_on_cpu:
        memory = {name: vector.cpu() for name, vector in memory.items()}
    return Context(
        weights=(weights / weights.sum()).to(aggregating_device(server), server.weights.dtype),
        f=sum(update.client in suspects for update in updates),
        key=server.key("aggregate"),
        clients=[update.client for update in updates],
        memory=memory,
        server=server,
        statistics=[update.statistics for update in updates],
    )
