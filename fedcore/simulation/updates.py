"""The clients' side of a round: local training, and what the attackers make of their updates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from fedcore.core.attack import Sight
from fedcore.core.state import Client, Round, Server, State, Update, in_groups
from fedcore.util.geometry import finite_rows


def local_updates(state: State, clients: list[Client], at_once: bool) -> Iterator[list[Update]]:
    """Yield the clients' updates: a group at a time, if nobody needs to see them all at once."""
    server, spec = state.server, state.server.federation.spec
    spared = _spared_attackers(clients, server)
    training = [client for client in clients if client not in spared]
    groups = (_train(group, server) for group in in_groups(training, state))
    if spec.aggregator.streams and not (at_once or spec.aggregator.nnm or spec.attack.tampers()):
        yield from groups
    else:
        zeros = torch.zeros_like(server.weights, device=aggregating_device(server))
        blanks = [Update(each.id, zeros, len(each.samples), server.statistics) for each in spared]
        yield [update for group in (*groups, blanks) for update in group]


def _train(clients: Sequence[Client], server: Server) -> list[Update]:
    federation = server.federation
    method, privacy = federation.spec.method, federation.spec.privacy
    received = [(client, server.as_received(client)) for client in clients]
    jobs = [privacy.plan(method.plan(client, own), own) for client, own in received]
    updates = []
    for (client, own), fit in zip(received, federation.trainer.fit(jobs), strict=True):
        update = privacy.protect(method.report(fit, client, own), own)
        if federation.private:
            update = federation.private.withheld(update, fit, server)
        if federation.trainer.fallbacks.aggregates_on_cpu:
            update = replace(update, delta=update.delta.cpu())
        updates.append(update)
    return updates


def _spared_attackers(clients: Sequence[Client], server: Server) -> list[Client]:
    """Return the attackers that need not train, as nothing of it would reach the result."""
    federation, spec = server.federation, server.federation.spec
    attackers = [client for client in clients if client.id in federation.attackers]
    must_train = (
        spec.attack.needs_training()
        or len(attackers) == len(clients)  # they then go by their own updates
        or not spec.method.sends_only_the_model
        or len(server.statistics)
        or federation.private
        or federation.profiles  # the honest clients may all be late
        or federation.trainer.meter
    )
    return [] if must_train else attackers


def aggregating_device(server: Server) -> torch.device:
    trainer = server.federation.trainer
    return torch.device("cpu") if trainer.fallbacks.aggregates_on_cpu else trainer.device


def attacked(updates: list[Update], server: Server) -> Tensor:
    """Return the updates as the rows of a matrix, with the attackers' rows as they send them."""
    federation, attack = server.federation, server.federation.spec.attack
    if len(updates) == 1 and not attack.tampers():  # which saves a copy of a large model
        return updates[0].delta[None]
    deltas = torch.stack([update.delta for update in updates])
    # The attackers have the highest ids, so their rows come last.
    honest = sum(update.client not in federation.attackers for update in updates)
    if attack.tampers() and honest < len(updates):
        deltas[honest:] = attack.tamper(Sight.of(deltas, honest, server.key("attack"), server))
        if federation.private:  # no message has room for these layers
            deltas.index_fill_(1, federation.private.weights.to(deltas.device), 0)
    return deltas


def without_non_finite(
    updates: list[Update], deltas: Tensor, played: Round
) -> tuple[list[Update], Tensor]:
    """Drop the updates that hold a NaN or an infinity, and note their clients in `played`."""
    finite = finite_rows(deltas)
    if updates[0].statistics.numel():
        statistics = torch.stack([update.statistics for update in updates])
        finite &= finite_rows(statistics).to(finite.device)
    kept = finite.tolist()
    for row, update in enumerate(updates):
        kept[row] = kept[row] and all(vector.isfinite().all() for vector in update.side.values())
        if not kept[row]:
            played.broken.add(update.client)
    if all(kept):
        return updates, deltas
    return list(compress(updates, kept)), deltas[torch.tensor(kept, device=deltas.device)]
