"""The server's side of a round: the rule's verdicts on the updates, and the step that follows."""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from fedcore.core.aggregator import Verdict
from fedcore.core.state import Round, Server, State, Step, Update, Vectors
from fedcore.simulation.uploads import context_of


class Aggregation:
    """Keeps running averages over the groups in which one shared model's updates arrive."""

    def __init__(self, state: State, played: Round, keep_updates: bool) -> None:
        self._server, self._memories = state.server, dict(state.memories)
        self._spec, self._played = state.server.federation.spec, played
        self._keep_updates = keep_updates
        self.gathers = keep_updates or self._spec.method.gathers  # all updates come as one group
        self._delta = torch.zeros_like(state.server.weights)
        self._statistics = torch.zeros_like(state.server.statistics)
        self._side: dict[str, Tensor] = {}
        self.memory: dict[str, Tensor] = {}  # entries for the server to remember
        self._weight, self._count = 0.0, 0  # of the accepted updates
        self._gathered: list[Update] = []
        self._shares: list[float] | None = None  # of the gathered updates

    def without_late(self, updates: list[Update], late: Collection[int]) -> list[Update]:
        """Drop the updates that arrive too late. Their clients still keep what they learnt."""
        for update in updates:
            if update.client in late:
                self._remember(update.client, update.memory)
        return [update for update in updates if update.client not in late]

    def apply_rule(self, updates: list[Update], deltas: Tensor) -> None:
        """Have the rule judge one group, whose rows as received are `deltas`."""
        if not updates:
            return
        updates, deltas = self._spec.privacy.received(updates, deltas, self._server)
        if self.gathers:
            rows = zip(updates, deltas.to(self._delta.device), strict=True)
            updates = [replace(update, delta=delta) for update, delta in rows]
            updates, self._server = self._spec.method.survey(updates, self._server)
        verdict = self._spec.aggregator.judge(deltas, context_of(updates, self._server))
        if self._keep_updates:
            self._played.updates = updates
            self._played.shares = verdict.shares.tolist() if verdict.averages else None
        self.memory.update(verdict.memory)
        accepted = verdict.accepted()
        choices = zip(updates, verdict.chosen(), strict=True)
        self._played.rejected.update(update.client for update, chosen in choices if not chosen)
        if self.gathers and verdict.averages:
            self._shares = list(compress(verdict.shares.tolist(), accepted))
        self._add(verdict, updates, list(compress(updates, accepted)))
        for update, is_accepted in zip(updates, accepted, strict=True):
            further = update.memory_if_accepted if is_accepted else {}
            self._remember(update.client, {**update.memory, **further})

    def server_step(self) -> State:
        """Return the state after the round. If nothing was accepted, the model stays as it is."""
        server = self._server.remembering(self.memory)
        if self._weight or self._spec.privacy.steps_without_updates(self._spec):
            statistics = self._statistics / self._weight if self._weight else server.statistics
            step = Step(self._delta, statistics, self._side, self._count, self._gathered)
            step = self._spec.privacy.broadcast(replace(step, shares=self._shares), server)
            server = _moved(server, self._spec.method.merge(step, server))
        server = server.remembering(self._spec.attack.observe_step(self._server, server))
        return State(replace(server, round=server.round + 1), self._memories)

    def _add(self, verdict: Verdict, updates: list[Update], accepted: list[Update]) -> None:
        weight = sum(update.weight for update in accepted)
        if not weight:
            return
        self._weight += weight
        self._count += len(accepted)
        self._delta.lerp_(verdict.delta.to(self._delta.device), weight / self._weight)
        if self._spec.method.gathers:
            self._gathered += accepted
        for update in accepted:
            if self._statistics.numel():
                self._statistics.add_(update.statistics, alpha=update.weight)
            for name, vector in update.side.items():
                self._side[name] = self._side[name] + vector if name in self._side else vector

        attackers = self._server.attackers
        attacks = [update.client in attackers for update in updates]
        share = sum(compress(verdict.shares.tolist(), attacks)) if verdict.attributes else math.nan
        self._played.counted.update(update.client for update in accepted)
        self._played.weight += weight
        self._played.attacker_weight += weight * share

    def _remember(self, client: int, vectors: Vectors) -> None:
        if vectors:
            store = self._server.federation.vault
            self._memories[client] = store.updated(self._memories.get(client), vectors)


def _moved(server: Server, step: Step) -> Server:
    spec, private = server.federation.spec, server.private
    weights = server.weights + step.delta
    weights = spec.aggregator.settle(weights, server.round, spec.train.rounds, server.key("settle"))
    new = replace(server, weights=weights, statistics=step.statistics).remembering(step.memory)
    return private.untouched(new, server) if private else new
