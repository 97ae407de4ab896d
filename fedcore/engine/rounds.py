"""The one round loop. Its order is fixed: train, report, tamper, aggregate, step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fedcore.engine.state import Server, State, Step, Update
from fedcore.randomness import stream
from fedcore.trust import Context, Sight, Verdict
from fedcore.trust.geometry import finite_rows

# Clients train in groups whose weights take about this much, which bounds a round's memory.
_GROUP_BYTES = 32 * 2**20


class Round(NamedTuple):
    state: State
    accepted: int  # updates that the rule let in
    dropped: int  # updates that were not finite
    attacker_share: float  # percent of the aggregate that the rule took from attackers
    diverged: bool
    updates: list[Update]  # the finite ones as the server got them, if asked for
    shares: list[float] | None  # each one's part in the aggregate, if the rule averages


def draw_cohort(server: Server) -> list[int]:
    spec = server.federation.spec
    order = stream(*server.key("cohort")).permutation(spec.partition.clients)
    return sorted(order[: spec.cohort_size].tolist())


def play_round(state: State, keep_updates: bool = False) -> Round:
    server, memories = state.server, dict(state.memories)
    spec, attackers = server.federation.spec, server.federation.attackers
    cohort = [client for client in draw_cohort(server) if _has_a_say(client, server)]
    tally, finite_clients = _Tally(server), set[int]()
    received: list[Update] = []
    shares = None
    gathers = spec.method.gathers
    for updates in _updates(state, cohort, at_once=keep_updates or gathers):
        deltas = torch.stack([update.delta for update in updates])
        _tamper(deltas, updates, server)
        finite = _finite(deltas, updates)
        if not all(finite):
            deltas = deltas[torch.tensor(finite, device=deltas.device)]
            updates = [update for update, ok in zip(updates, finite, strict=True) if ok]
        if not updates:
            continue
        finite_clients.update(update.client for update in updates)
        if keep_updates or gathers:
            updates = [replace(u, delta=delta) for u, delta in zip(updates, deltas, strict=True)]
            updates, server = spec.method.survey(updates, server)
        verdict = spec.aggregator.judge(deltas, _context(updates, server))
        if keep_updates:
            received, shares = updates, verdict.shares.tolist() if verdict.averages else None
        accepted = verdict.accepted()
        tally.add(verdict, updates, accepted)
        for update, counted in zip(updates, accepted, strict=True):
            if kept := {**update.memory, **(update.memory_if_accepted if counted else {})}:
                memories[update.client] = {**memories.get(update.client, {}), **kept}

    server = server.remembering(tally.rule_memory)
    if tally.weight:  # a round in which nothing is accepted leaves the model as it is
        server = _stepped(server, spec.method.merge(tally.step(), server))
    honest = {client for client in cohort if client not in attackers}
    model = torch.cat([server.weights, server.statistics])
    return Round(
        State(replace(server, round=server.round + 1), memories),
        accepted=tally.accepted,
        dropped=len(cohort) - len(finite_clients),
        attacker_share=100 * tally.attacker_weight / (tally.weight or 1),
        diverged=bool(honest and not honest & finite_clients) or not model.isfinite().all(),
        updates=received,
        shares=shares,
    )


def _has_a_say(client: int, server: Server) -> bool:
    """To a rule that ignores sizes, idle clients' zero updates would look like a consensus."""
    federation, rule = server.federation, server.federation.spec.aggregator
    if (rule.weighs and not rule.nnm) or server.job(federation.clients[client]).steps:
        return True
    return client in federation.attackers and federation.spec.attack.tampers()


def _updates(state: State, cohort: list[int], at_once: bool) -> Iterator[list[Update]]:
    """The cohort's updates: a group at a time if nobody needs to see them all at once."""
    server, spec = state.server, state.server.federation.spec
    size = max(1, _GROUP_BYTES // server.weights.nbytes)
    groups = (_train(state, cohort[start : start + size]) for start in range(0, len(cohort), size))
    if spec.aggregator.streams and not (at_once or spec.aggregator.nnm or spec.attack.tampers()):
        yield from groups
    elif cohort:
        yield [update for group in groups for update in group]


def _train(state: State, ids: list[int]) -> list[Update]:
    server, method = state.server, state.server.federation.spec.method
    clients = [state.client(id) for id in ids]
    fits = server.federation.trainer.fit([method.plan(client, server) for client in clients])
    return [method.report(fit, client, server) for client, fit in zip(clients, fits, strict=True)]


def _tamper(deltas: Tensor, updates: list[Update], server: Server) -> None:
    """Overwrite the attackers' rows, which are the last since they have the highest ids."""
    attack = server.federation.spec.attack
    honest = sum(update.client not in server.federation.attackers for update in updates)
    if attack.tampers() and honest < len(updates):
        deltas[honest:] = attack.tamper(Sight.of(deltas, honest, server.key("attack")))


def _finite(deltas: Tensor, updates: list[Update]) -> list[bool]:
    finite = finite_rows(deltas)
    if updates[0].statistics.numel():
        finite &= finite_rows(torch.stack([update.statistics for update in updates]))
    return [
        ok and all(vector.isfinite().all() for vector in update.side.values())
        for ok, update in zip(finite.tolist(), updates, strict=True)
    ]


def _context(updates: list[Update], server: Server) -> Context:
    spec = server.federation.spec
    suspects = spec.attack.suspects(spec.partition.clients)
    weights = torch.tensor([update.weight for update in updates], dtype=torch.float64)
    return Context(
        weights=(weights / weights.sum()).to(server.weights),
        f=sum(update.client in suspects for update in updates),
        key=server.key("aggregate"),
        clients=[update.client for update in updates],
        memory=server.memory,
        server=server,
        statistics=[update.statistics for update in updates],
    )


def _stepped(server: Server, step: Step) -> Server:
    spec, moved = server.federation.spec, server.weights + step.delta
    weights = spec.aggregator.settle(moved, server.round, spec.train.rounds, server.key("settle"))
    return replace(server, weights=weights, statistics=step.statistics).remembering(step.memory)


class _Tally:
    """Running averages over the verdicts on a round's groups."""

    def __init__(self, server: Server) -> None:
        self._attackers = server.federation.attackers
        self._delta = torch.zeros_like(server.weights)
        self._statistics = torch.zeros_like(server.statistics)
        self._side: dict[str, Tensor] = {}
        self.rule_memory: dict[str, Tensor] = {}
        self.weight = self.attacker_weight = 0.0
        self.accepted = 0
        self._updates: list[Update] = []
        self._gathers = server.federation.spec.method.gathers

    def add(self, verdict: Verdict, updates: list[Update], accepted: list[bool]) -> None:
        self.rule_memory.update(verdict.memory)
        counted = [update for update, ok in zip(updates, accepted, strict=True) if ok]
        weight = sum(update.weight for update in counted)
        if not weight:
            return
        self.weight += weight
        self.accepted += len(counted)
        self._updates += counted * self._gathers
        self._delta.lerp_(verdict.delta, weight / self.weight)
        shares = zip(updates, verdict.shares.tolist(), strict=True)
        self.attacker_weight += weight * sum(s for u, s in shares if u.client in self._attackers)
        for update in counted:
            if self._statistics.numel():
                self._statistics.add_(update.statistics, alpha=update.weight)
            for name, vector in update.side.items():
                self._side[name] = self._side[name] + vector if name in self._side else vector

    def step(self) -> Step:
        statistics = self._statistics / self.weight
        return Step(self._delta, statistics, self._side, self.accepted, self._updates)
