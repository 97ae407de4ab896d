"""What each client of the last round added to the global model's accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.core.spec import Spec
from fedcore.core.state import Round, Server
from fedcore.evaluation import shared_test
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch
from fedcore.util.shapley import Worth, shapley

if TYPE_CHECKING:
    from torch import Tensor

SMALL_COHORT = 20  # up to here leave-one-out costs little, and needs no asking for


class Contributions(NamedTuple):
    metrics: dict[str, float]
    per_client: dict[str, list[float | None]]


def wanted(spec: Spec) -> bool:
    if "accuracy" not in spec.task.metrics:
        return False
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
    """Return the cosine of the two vectors, or None if either is absent or zero."""
    lengths = math.hypot(*values) * math.hypot(*weights)
    return float(np.dot(values, weights)) / lengths if lengths else None


def _leave_one_out(before: Server, played: Round, shares: list[float]) -> list[float]:
    """Return the accuracy that the average of the clients' models loses without each client.

    The server's own step is left out, as it would swamp the difference.
    """
    average, everyone = _averager(before, played), np.arange(len(shares))
    weights = (shares * (everyone != absent) for absent in (-1, *everyone))
    whole, *without = shared_test.accuracies(before.federation, map(average, weights))
    return [whole - each for each in without]


def _worth(before: Server, played: Round) -> Worth:
    """Return a function that gives each coalition the accuracy of its average model by size."""
    federation, average = before.federation, _averager(before, played)
    sizes = np.array([len(federation.clients[update.client]) for update in played.updates])
    return lambda coalitions: shared_test.accuracies(federation, map(average, sizes * coalitions))


def _averager(before: Server, played: Round) -> Callable[[Array], tuple[Tensor, Tensor]]:
    """Return a function that averages the clients' models, or keeps the old one for zeros."""
    deltas = torch.stack([update.delta for update in played.updates])
    statistics = torch.stack([update.statistics for update in played.updates])

    def average(weights: Array) -> tuple[Tensor, Tensor]:
        if not weights.any():
            return before.weights, before.statistics
        shares = deltas.new_tensor(weights / weights.sum())
        return before.weights + shares @ deltas, shares @ statistics

    return average
