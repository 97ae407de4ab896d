"""The clients' side of a round: local training, and the updates that come of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from fedcore.core.state import Client, Round, Server, State, Update, in_groups
from fedcore.simulation import attackers
from fedcore.simulation.uploads import aggregating_device, with_compression
from fedcore.util.geometry import finite_rows


def local_updates(state: State, clients: list[Client], at_once: bool) -> Iterator[list[Update]]:
    """Yield the clients' updates: a group at a time, if nobody needs to see them all at once."""
    server, spec = state.server, state.server.federation.spec
    spared = attackers.spared(clients, server)
    training = [client for client in clients if client not in spared]
    groups = (_train(group, server) for group in in_groups(training, state))
    rule = spec.aggregator
    if rule.streams and not (at_once or rule.mixes_updates or spec.attack.tampers()):
        yield from groups
    else:
        zeros = torch.zeros_like(server.weights, device=aggregating_device(server))
        blanks = [Update(each.id, zeros, len(each.samples), server.statistics) for each in spared]
        yield [update for group in (*groups, blanks) for update in group]


def _train(clients: Sequence[Client], server: Server) -> list[Update]:
    federation, spec = server.federation, server.federation.spec
    private, attacking = server.private, server.attackers
    received = [(client, server.as_received(client)) for client in clients]
    jobs = []
    for client, own in received:
        job = spec.privacy.plan(spec.method.plan(client, own), own)
        jobs.append(spec.attack.plan_training(job, client, own) if client.id in attacking else job)
    updates = []
    for (client, own), fit in zip(received, federation.trainer.fit(jobs), strict=True):
        update = spec.privacy.protect(spec.method.report(fit, client, own), own)
        if private:
            update = private.withheld(update, fit, server)
        if client.id not in attacking or not spec.attack.tampers():
            update = with_compression(update, client, server)
        if federation.trainer.fallbacks.aggregates_on_cpu:
            update = replace(update, delta=update.delta.cpu())
        updates.append(update)
    return updates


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
