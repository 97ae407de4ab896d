"""FLDetector, which flags clients whose updates are not what their earlier ones predict."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.core.spec import Spec
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError
from fedcore.util.geometry import gram, products_with
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Natural
from fedcore.util.randomness import Key, stream

if TYPE_CHECKING:
    from torch import Tensor

_REFERENCES = 10  # uniform samples for the gap statistic


@dataclass(frozen=True)
class FlDetector(Aggregator):
    """Predicts each update as the client's last one plus B (w_t - w_(t-1)).

    B is an L-BFGS Hessian from the last `window` rounds. After round `start`, a client's score is
    its share of the prediction errors, averaged over `window` rounds. Once the scores form two
    clusters, the higher one is rejected for good (Zhang et al., KDD 2022).
    """

    name, title = "fldetector", "FLDetector"
    weighs = averages = screens = tracks_clients = True

    window: Count = 10
    start: Natural = 20

    def check(self, spec: Spec) -> list[str]:
        ensemble, everyone = spec.method.ensemble, spec.participants
        if spec.devices.heard(spec.cohort_size) < everyone or (ensemble and ensemble.divides):
            raise NotApplicableError(
                "aggregator: fldetector compares every client with its update of the round "
                "before; let all clients take part in every round"
            )
        notes = super().check(spec)
        if spec.train.rounds < (first := max(2, self.start) + self.window):
            notes.append(f"FLDetector is the mean until round {first}, and this run is shorter.")
        return notes

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        if context.server is None:  # one round has nothing to be compared with
            return Verdict.weighted(updates, context.weights)
        past = {k.removeprefix("fldetector/"): v for k, v in context.memory.items()}
        weights, clients, new = context.server.weights.to(updates), list(context.clients), {}
        flagged = past.get("flagged", updates.new_zeros(len(context.server.federation.clients)))
        if not flagged.any() and context.server.round >= self.start and "steps" in past:
            errors = torch.zeros_like(flagged)
            errors[clients] = _prediction_errors(updates, clients, weights, past)
            new["errors"] = self._appended(past.get("errors"), errors)
            if len(new["errors"]) == self.window:
                found = suspects(new["errors"].mean(0)[clients].cpu().numpy(), context.key)
                new["flagged"] = flagged = flagged.clone()
                flagged[clients] = torch.from_numpy(found).to(flagged)
        verdict = Verdict.weighted(updates, context.weights * (1 - flagged[clients]))
        if not flagged.any():
            new |= {f"update {id}": row for id, row in zip(clients, updates, strict=True)}
            new |= {"weights": weights, "aggregate": verdict.delta}
            if "weights" in past:
                change = verdict.delta - past["aggregate"]
                new["steps"] = self._appended(past.get("steps"), weights - past["weights"])
                new["changes"] = self._appended(past.get("changes"), change)
        return replace(verdict, memory={f"fldetector/{k}": v for k, v in new.items()})

    def _appended(self, rows: Tensor | None, row: Tensor) -> Tensor:
        return row[None] if rows is None else torch.cat([rows, row[None]])[-self.window :]


def _prediction_errors(
    updates: Tensor, clients: list[int], weights: Tensor, past: dict[str, Tensor]
) -> Tensor:
    drift = hessian_times(past["steps"], past["changes"], weights - past["weights"])
    rows = zip(clients, updates, strict=True)
    errors = torch.stack([(row - past.get(f"update {id}", 0) - drift).norm() for id, row in rows])
    return (errors / errors.sum()).nan_to_num_(0)


def hessian_times(steps: Tensor, changes: Tensor, vector: Tensor) -> Tensor:
    """Return B times the vector, in the compact form of L-BFGS (Byrd et al., 1994).

    Updates are negative gradients, so B is usually negative, and no pair is dropped for that.
    """
    count, both = len(steps), torch.cat([steps, changes])
    products = gram(both).cpu()
    of_steps, mixed = products[:count, :count], products[:count, count:]
    scale = float((mixed[-1, -1] / of_steps[-1, -1]).nan_to_num(0, 0, 0))
    lower = mixed.tril(-1)
    upper_half = torch.cat([scale * of_steps, lower], dim=1)
    middle = torch.cat([upper_half, torch.cat([lower.T, -mixed.diag().diag()], dim=1)])
    scales = products.new_tensor([scale] * count + [1] * count)
    solved = middle.pinverse() @ (scales * products_with(both, vector).cpu())
    return scale * vector - (scales * solved).to(both) @ both


def suspects(scores: Array, key: Key) -> Array:
    """Return who is in the higher of two clusters, if the gap statistic prefers two to one."""
    if len(scores) < 3 or not np.ptp(scores):
        return np.zeros(len(scores), bool)
    scores = (scores - scores.min()) / np.ptp(scores)
    one, two, threshold = _cluster_errors(scores)
    samples = stream(*key).random((_REFERENCES, len(scores)))
    ones, twos, _ = np.array(list(map(_cluster_errors, samples))).T
    gain = math.log(twos.mean() / max(two, 1e-300)) - math.log(ones.mean() / one)
    has_two_clusters = gain > math.sqrt(1 + 1 / _REFERENCES) * np.log(twos).std()
    return (scores >= threshold) & has_two_clusters


def _cluster_errors(values: Array) -> tuple[float, float, float]:
    """Return the squared errors of 1-means and 2-means, and the higher cluster's lowest value."""
    values, count = np.sort(values), len(values)
    errors = [k * values[:k].var() + (count - k) * values[k:].var() for k in range(1, count)]
    return count * values.var(), min(errors), values[1 + np.argmin(errors)]
