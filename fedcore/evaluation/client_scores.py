"""Scores each client's own model on that client's own samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fedcore.core.mixture import Prediction
from fedcore.core.part import Part
from fedcore.core.samples import Samples
from fedcore.core.state import Federation, Held, State, Vectors, in_groups
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

Splits = Mapping[str, Sequence[Samples]]  # for each name, every client's samples
BAITS = {"bait": "attack-success-rate", "other-bait": "non-target-success-rate"}  # split: metric


def prepared_for_scoring(state: State, ids: list[int]) -> State:
    """Return the state after the parts' `before_scoring` has changed these clients' memories."""
    federation = state.server.federation
    for part in federation.spec.method.parts:
        if type(part).before_scoring is Part.before_scoring:
            continue
        memories = [dict(model.memories) for model in state.models]
        for group in in_groups(ids, state):
            kept = part.before_scoring([[model.held(id) for id in group] for model in state.models])
            for memory, by_client in zip(memories, kept, strict=True):
                for id, vectors in zip(group, by_client, strict=True):
                    if vectors:
                        memory[id] = federation.vault.updated(memory.get(id), vectors)
        pairs = zip(state.models, memories, strict=True)
        state = State.joined([State(model.server, memory) for model, memory in pairs])
    return state


class Scored(NamedTuple):
    """What one evaluation of some clients found."""

    scores: dict[str, Array]  # under `<split>-<metric>`, with NaN where a split is empty
    outputs: dict[str, dict[int, Array]]  # by split and client, if a metric pools the clients
    models: dict[int, list[Vectors]]  # each client's own, if the spec keeps them


def score_clients(state: State, ids: list[int], splits: Splits, calibrate: bool = False) -> Scored:
    """Score these clients by every metric that does not pool them."""
    found: dict[str, dict[int, Prediction]] = {name: {} for name in splits}
    spec, as_scored, scored = state.server.federation.spec, state.as_scored(), Scored({}, {}, {})
    for group in in_groups(ids, state):
        for name, outputs in _outputs(as_scored, group, splits, calibrate, scored.models).items():
            found[name] |= outputs
    metrics = [metric for metric in spec.all_metrics if not metric.pools]
    for name, outputs in found.items():
        table = np.full((len(metrics), len(ids)), np.nan)
        if places := [place for place, id in enumerate(ids) if id in outputs]:
            by_client = [outputs[ids[place]] for place in places]
            joined = Prediction(*map(torch.cat, zip(*by_client, strict=True)))
            labels = [splits[name][ids[place]].labels for place in places]
            sizes = np.array(list(map(len, labels)))
            predictions = spec.task.predictions(
                joined.for_accuracy, np.concatenate(labels), joined.for_loss
            )
            table[:, places] = [metric.by_group(predictions, sizes) for metric in metrics]
        for metric, row in zip(metrics, table, strict=True):
            scored.scores[f"{name}-{metric.name}"] = row
        if len(metrics) < len(spec.all_metrics):
            scored.outputs[name] = {id: x.for_accuracy.cpu().numpy() for id, x in outputs.items()}
    return scored


def _outputs(
    state: State,
    ids: Sequence[int],
    splits: Splits,
    calibrate: bool,
    models: dict[int, list[Vectors]],
) -> dict[str, dict[int, Prediction]]:
    """Return the clients' outputs by split, and add their models to `models` if they are kept."""
    federation = state.server.federation
    method = federation.spec.method
    held = [[model.held(id) for id in ids] for model in state.models]
    if calibrate:
        held = [list(map(_calibrated, copies)) for copies in held]
    elif any(part.estimates_statistics for part in method.parts):
        held = [list(map(_calibrated_if_new, copies)) for copies in held]
    shares = method.ensemble.mix(held) if method.ensemble else np.ones((1, len(ids)))
    votes: dict[str, dict[int, list[tuple[float, Tensor]]]] = {name: {} for name in splits}
    for copies, own in zip(held, shares, strict=True):
        used = np.flatnonzero(own)
        personal = method.personalise([copies[k] for k in used])
        for share, (client, server) in zip(own[used], personal, strict=True):
            if federation.spec.keep_personal:
                model = {"weights": server.weights, "statistics": server.statistics}
                models.setdefault(client.id, []).append(model | {"share": torch.tensor(share)})
        for name, samples in splits.items():
            asked = [
                (s, h) for s, h in zip(own[used], personal, strict=True) if samples[h.client.id]
            ]
            queries = [server.query(samples[client.id]) for _, (client, server) in asked]
            for (share, each), logits in zip(
                asked, federation.trainer.predict(queries), strict=True
            ):
                votes[name].setdefault(each.client.id, []).append((float(share), logits))
    return {
        name: {id: _prediction(own, federation) for id, own in by_client.items()}
        for name, by_client in votes.items()
    }


def _prediction(votes: list[tuple[float, Tensor]], federation: Federation) -> Prediction:
    if ensemble := federation.spec.method.ensemble:
        return ensemble.combine(votes, bool(federation.spec.dataset.classes))
    ((_, outputs),) = votes
    return Prediction(outputs, outputs)


def _calibrated_if_new(held: Held) -> Held:
    has_trained = "private statistics" in held.client.memory
    return held if has_trained or not len(held.server.statistics) else _calibrated(held)


def _calibrated(held: Held) -> Held:
    client, server = held
    query, key = server.query(client.samples), server.key(client.id, "calibrate")
    return held.with_model(server.weights, server.federation.trainer.calibrated(query, key))


def baits_of(federation: Federation) -> dict[str, list[Samples]]:
    """Return the triggered test samples with the attacker's label: all, and other classes'."""
    spec, baits = federation.spec, {name: list[Samples]() for name in BAITS}
    for test in federation.tests:
        if not (whole := spec.attack.bait(test, spec)):
            return {}
        others = spec.attack.bait(test.subset(np.flatnonzero(test.labels != whole.target)), spec)
        assert others
        for name, (samples, target) in zip(BAITS, (whole, others), strict=True):
            baits[name].append(replace(samples, labels=np.full_like(samples.labels, target)))
    return baits
