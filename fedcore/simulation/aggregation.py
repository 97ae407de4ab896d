"""Running averages over the verdicts on a round's groups of updates."""

import math

import torch
from torch import Tensor

from fedcore.core.aggregator import Verdict
from fedcore.core.state import Server, Step, Update


class RunningAggregate:
    def __init__(self, server: Server) -> None:
        self._attackers = server.federation.attackers
        self._delta = torch.zeros_like(server.weights)
        self._statistics = torch.zeros_like(server.statistics)
        self._side: dict[str, Tensor] = {}
        self.rule_memory: dict[str, Tensor] = {}
        self.weight = self.attacker_weight = 0.0
        self.accepted: list[int] = []
        self._updates: list[Update] = []
        self._gathers = server.federation.spec.method.gathers

    def add(self, verdict: Verdict, updates: list[Update], accepted: list[bool]) -> None:
        self.rule_memory.update(verdict.memory)
        counted = [update for update, ok in zip(updates, accepted, strict=True) if ok]
        weight = sum(update.weight for update in counted)
        if not weight:
            return
        self.weight += weight
        self.accepted += [update.client for update in counted]
        self._updates += counted * self._gathers
        self._delta.lerp_(verdict.delta.to(self._delta.device), weight / self.weight)
        shares = zip(updates, verdict.shares.tolist(), strict=True)
        self.attacker_weight += weight * sum(s for u, s in shares if u.client in self._attackers)
        if not verdict.attributes:
            self.attacker_weight = math.nan
        for update in counted:
            if self._statistics.numel():
                self._statistics.add_(update.statistics, alpha=update.weight)
            for name, vector in update.side.items():
                self._side[name] = self._side[name] + vector if name in self._side else vector

    def step(self) -> Step:
        statistics = self._statistics / self.weight
        return Step(self._delta, statistics, self._side, len(self.accepted), self._updates)
