"""Facts about a run's data: the clients' sizes, how their labels differ, and what 0 scores."""

import math

import numpy as np

from fedcore.core.state import Federation
from fedcore.tasks.regression import Regression
from fedcore.util.arrays import Array

MOST_COMPARED = 1000  # clients, as their pairs grow with the square


def task_facts(federation: Federation) -> dict[str, float]:
    splits = (federation.everyone, federation.validation, federation.tests)
    sizes = np.sum([list(map(len, each)) for each in splits], axis=0)
    facts = {"clients": len(sizes), "mean-size": sizes.mean(), "size-std": sizes.std()}
    facts["parameters"] = len(federation.trainer.initial_weights)
    dataset = federation.spec.dataset
    if isinstance(federation.spec.task, Regression) and not dataset.target_scale:
        facts |= zero_losses(federation)
    if not (dataset.classes or dataset.modality == "ratings"):
        return facts
    distances = jensen_shannon(label_counts([each.labels for each in federation.everyone]))
    if len(distances):
        facts["label-distance"] = distances.mean()
    return facts


def zero_losses(federation: Federation) -> dict[str, float]:
    """Return the test loss of always predicting 0, for honest participants and unseen clients."""
    participants, tests = len(federation.clients), federation.tests
    groups = {
        "zero-loss": [tests[k] for k in range(participants) if k not in federation.attackers],
        "unseen-zero-loss": tests[participants:],
    }
    losses = {}
    for name, group in groups.items():
        if any(map(len, group)):
            labels = np.concatenate([samples.labels for samples in group])
            losses[name] = float(np.square(labels, dtype=np.float64).mean())
    return losses


def label_counts(by_client: list[Array]) -> Array:
    """Return a (clients, labels) array of counts. Each distinct rating counts as a label."""
    known = np.unique(np.concatenate(by_client))
    places = (np.searchsorted(known, labels) for labels in by_client)
    return np.array([np.bincount(each, minlength=len(known)) for each in places])


def jensen_shannon(counts: Array) -> Array:
    """Return the distance, in natural logarithms, of each pair among evenly spaced clients."""
    kept = counts[:: math.ceil(len(counts) / MOST_COMPARED)]
    shares = kept / kept.sum(1, keepdims=True)

    def entropy(rows: Array) -> Array:
        return -(rows * np.log(np.where(rows > 0, rows, 1))).sum(1)

    own = entropy(shares)
    divergences = (
        entropy((row + shares[:k]) / 2) - (own[k] + own[:k]) / 2 for k, row in enumerate(shares)
    )
    return np.sqrt(np.concatenate(list(divergences)).clip(min=0))
