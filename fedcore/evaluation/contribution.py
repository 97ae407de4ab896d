"""What each client of the last round added to the global model's accuracy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedcore.data.formats import Array
from fedcore.engine.rounds import Round
from fedcore.engine.state import Server
from fedcore.evaluation.accuracy import accuracies
from fedcore.shapley import Worth, shapley
from fedcore.spec import Spec

SMALL_COHORT = 20  # up to here leave-one-out costs little, and needs no asking for


class Contributions(NamedTuple):
    metrics: dict[str, float]
    per_client: dict[str, list[float | None]]


def wanted(spec: Spec) -> bool:
    return spec.cohort_size <= SMALL_COHORT or spec.measure.contribution or spec.measure.shapley


def contributions(before: Server, played: Round) -> Contributions:
    spec, updates = before.federation.spec, played.updates
    values: dict[str, Sequence[float]] = {}
    if played.shares and any(played.shares):
        values["weight"] = played.shares
        if max(played.shares) < 1 - 1e-6:  # or else nothing is left without that client
            values["leave-one-out"] = _leave_one_out(before, played, played.shares)
    if spec.measure.shapley and updates:
        worth, key = _worth(before, played), before.key("shapley")
        values["shapley"] = shapley(len(updates), worth, key, spec.measure.permutations)
    metrics = {}
    for metric, name in (("contribution-match", "leave-one-out"), ("shapley-match", "shapley")):
        if (found := match(values.get(name, ()), values.get("weight", ()))) is not None:
            metrics[metric] = found
    ids, everyone = [update.client for update in updates], range(spec.partition.clients)
    by_id = {name: dict(zip(ids, each, strict=True)) for name, each in values.items()}
    return Contributions(metrics, {name: list(map(of.get, everyone)) for name, of in by_id.items()})


def match(values: Sequence[float], weights: Sequence[float]) -> float | None:
    """The cosine; None if either is absent or zero."""
    lengths = math.hypot(*values) * math.hypot(*weights)
    return float(np.dot(values, weights)) / lengths if lengths else None


def _leave_one_out(before: Server, played: Round, shares: list[float]) -> list[float]:
    after, updates = played.state.server, played.updates
    statistics = torch.stack([update.statistics for update in updates])
    counted = [update.weight * (share > 0) for update, share in zip(updates, shares, strict=True)]

    def without(index: int) -> tuple[Tensor, Tensor]:
        share, own = shares[index], before.weights + updates[index].delta
        # The same formula could make a variance negative, so statistics are averaged anew.
        others = statistics.new_tensor([w * (k != index) for k, w in enumerate(counted)])
        return (after.weights - share * own) / (1 - share), others / others.sum() @ statistics

    (whole,) = accuracies(after.federation, [(after.weights, after.statistics)])
    return [
        whole - each for each in accuracies(after.federation, map(without, range(len(updates))))
    ]


def _worth(before: Server, played: Round) -> Worth:
    """A coalition's accuracy: that of its models' average by size, or of the previous model."""
    federation = before.federation
    deltas = torch.stack([update.delta for update in played.updates])
    statistics = torch.stack([update.statistics for update in played.updates])
    sizes = np.array([len(federation.clients[update.client]) for update in played.updates])

    def model(members: Array) -> tuple[Tensor, Tensor]:
        if not members.any():
            return before.weights, before.statistics
        shares = deltas.new_tensor(sizes * members / (sizes @ members))
        return before.weights + shares @ deltas, shares @ statistics

    return lambda coalitions: accuracies(federation, map(model, coalitions))
