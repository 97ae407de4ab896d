"""The one round loop. Its order is fixed: train, report, protect, tamper, aggregate, step."""

import gc
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fedcore.core.aggregator import Context
from fedcore.core.attack import Sight
from fedcore.core.state import Client, Round, Server, State, Step, Update, Vectors, in_groups
from fedcore.simulation.aggregation import RunningAggregate
from fedcore.simulation.cohort import call_cohort, download_bytes, model_bytes, spared_attackers
from fedcore.training.gpu_memory import GpuMemoryError
from fedcore.util.geometry import finite_rows


def play_round(state: State, keep_updates: bool = False, retired: Collection[int] = ()) -> Round:
    """If the GPU cannot hold the round's updates, it is played again with them on the CPU."""
    trainer = state.server.federation.trainer
    if trainer.device.type == "cuda" and not trainer.fallbacks.aggregates_on_cpu:
        try:
            with trainer.attempt():
                return _play_round(state, keep_updates, retired)
        except (torch.OutOfMemoryError, GpuMemoryError):
            trainer.fallbacks.aggregates_on_cpu = True
        gc.collect()  # the failed round's tensors may sit in reference cycles
        torch.cuda.empty_cache()
    return _play_round(state, keep_updates, retired)


def _play_round(state: State, keep_updates: bool, retired: Collection[int]) -> Round:
    ids, trainers, late, state = call_cohort(state, retired)
    played = Round(state, dict.fromkeys(ids, download_bytes(state)))
    models = [
        _play(model, clients, late, keep_updates, played)
        for model, clients in zip(state.models, trainers, strict=True)
    ]
    honest = set(ids).difference(late, state.server.federation.attackers)
    vectors = (v for model in models for v in (model.server.weights, model.server.statistics))
    played.diverged = bool(honest) and honest <= played.broken
    played.diverged |= not all(vector.isfinite().all() for vector in vectors)
    played.state = State.joined(models)
    return played


def _play(
    state: State, clients: list[Client], late: Collection[int], keep_updates: bool, played: Round
) -> State:
    """One shared model's round. What happens in it is added to `played`."""
    server, memories = state.server, dict(state.memories)
    spec, vault = server.federation.spec, server.federation.vault
    tally, size = RunningAggregate(server), model_bytes(server)
    gathers = keep_updates or spec.method.gathers

    def remember(client: int, vectors: Vectors) -> None:
        if vectors:
            memories[client] = vault.updated(memories.get(client), vectors)

    for sent in _updates(state, clients, at_once=gathers):
        for update in sent:
            played.uploads[update.client] += size + sum(v.nbytes for v in update.side.values())
            if update.client in late:
                remember(update.client, update.memory)
        if not (updates := [update for update in sent if update.client not in late]):
            continue
        deltas = torch.stack([update.delta for update in updates])
        _tamper(deltas, updates, server)
        if not all(finite := _finite(deltas, updates)):
            played.broken.update(u.client for u, ok in zip(updates, finite, strict=True) if not ok)
            deltas = deltas[torch.tensor(finite, device=deltas.device)]
            if not (updates := [u for u, ok in zip(updates, finite, strict=True) if ok]):
                continue
        if gathers:
            rows = deltas.to(server.weights.device)
            updates = [replace(u, delta=delta) for u, delta in zip(updates, rows, strict=True)]
            updates, server = spec.method.survey(updates, server)
        verdict = spec.aggregator.judge(deltas, _context(updates, server))
        if keep_updates:
            played.updates = updates
            played.shares = verdict.shares.tolist() if verdict.averages else None
        accepted = verdict.accepted()
        tally.add(verdict, updates, accepted)
        for update, counted in zip(updates, accepted, strict=True):
            remember(
                update.client, {**update.memory, **(update.memory_if_accepted if counted else {})}
            )

    server = server.remembering(tally.rule_memory)
    if tally.weight:  # a round in which nothing is accepted leaves the model as it is
        step = spec.privacy.broadcast(tally.step(), server)
        server = _stepped(server, spec.method.merge(step, server))
    played.counted.update(tally.accepted)
    played.weight += tally.weight
    played.attacker_weight += tally.attacker_weight
    return State(replace(server, round=server.round + 1), memories)


def _updates(state: State, clients: list[Client], at_once: bool) -> Iterator[list[Update]]:
    """The clients' updates: a group at a time if nobody needs to see them all at once."""
    server, spec = state.server, state.server.federation.spec
    spared = spared_attackers(clients, server)
    training = [client for client in clients if client not in spared]
    groups = (_train(group, server) for group in in_groups(training, state))
    if spec.aggregator.streams and not (at_once or spec.aggregator.nnm or spec.attack.tampers()):
        yield from groups
    else:
        still = torch.zeros_like(server.weights, device=_aggregating_device(server))
        blanks = [Update(c.id, still, len(c.samples), server.statistics) for c in spared]
        yield [update for group in (*groups, blanks) for update in group]


def _train(clients: Sequence[Client], server: Server) -> list[Update]:
    federation = server.federation
    method, privacy, private = federation.spec.method, federation.spec.privacy, federation.private
    held = [(client, server.as_received(client)) for client in clients]
    fits = federation.trainer.fit([privacy.plan(method.plan(c, own), own) for c, own in held])
    updates = []
    for (client, own), fit in zip(held, fits, strict=True):
        update = privacy.protect(method.report(fit, client, own), own)
        if private:
            update = private.withheld(update, fit, server)
        if federation.trainer.fallbacks.aggregates_on_cpu:
            update = replace(update, delta=update.delta.cpu())
        updates.append(update)
    return updates


def _aggregating_device(server: Server) -> torch.device:
    trainer = server.federation.trainer
    return torch.device("cpu") if trainer.fallbacks.aggregates_on_cpu else trainer.device


def _tamper(deltas: Tensor, updates: list[Update], server: Server) -> None:
    """Overwrite the attackers' rows, which are the last since they have the highest ids."""
    attack = server.federation.spec.attack
    honest = sum(update.client not in server.federation.attackers for update in updates)
    if attack.tampers() and honest < len(updates):
        deltas[honest:] = attack.tamper(Sight.of(deltas, honest, server.key("attack"), server))
        if private := server.federation.private:  # no message has room for these
            deltas.index_fill_(1, private.weights.to(deltas.device), 0)


def _finite(deltas: Tensor, updates: list[Update]) -> list[bool]:
    finite = finite_rows(deltas)
    if updates[0].statistics.numel():
        statistics = torch.stack([update.statistics for update in updates])
        finite &= finite_rows(statistics).to(finite.device)
    return [
        ok and all(vector.isfinite().all() for vector in update.side.values())
        for ok, update in zip(finite.tolist(), updates, strict=True)
    ]


def _context(updates: list[Update], server: Server) -> Context:
    spec = server.federation.spec
    suspects = spec.attack.suspects(spec.participants)
    weights = torch.tensor([update.weight for update in updates], dtype=torch.float64)
    device = _aggregating_device(server)
    return Context(
        weights=(weights / weights.sum()).to(device, server.weights.dtype),
        f=sum(update.client in suspects for update in updates),
        key=server.key("aggregate"),
        clients=[update.client for update in updates],
        memory=_memory_for_rule(server),
        server=server,
        statistics=[update.statistics for update in updates],
    )


def _memory_for_rule(server: Server) -> Vectors:
    if not server.federation.trainer.fallbacks.aggregates_on_cpu:
        return server.memory
    return {name: vector.cpu() for name, vector in server.memory.items()}


def _stepped(server: Server, step: Step) -> Server:
    spec, moved = server.federation.spec, server.weights + step.delta
    weights = spec.aggregator.settle(moved, server.round, spec.train.rounds, server.key("settle"))
    new = replace(server, weights=weights, statistics=step.statistics).remembering(step.memory)
    private = server.federation.private
    return private.untouched(new, server) if private else new
