"""Statistics of the clients' scores."""

import numpy as np

from fedcore.util.arrays import Array


def weighted(values: Array, sizes: Array) -> float:
    """The mean by size, of those that have a value; NaN if none has."""
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=sizes[known])) if known.any() else np.nan


def over_clients(kind: str, values: Array, sizes: Array) -> dict[str, float]:
    """`kind` is accuracy or loss. The worst decile is one client's value, never interpolated."""
    ordered = np.sort(values[~np.isnan(values)])
    if not (count := len(ordered)):
        return {}
    worst = (
        {"worst-decile-loss": ordered[9 * count // 10]}
        if kind == "loss"
        else {"bottom-decile-accuracy": ordered[count // 10]}
    )
    means = {f"weighted-{kind}": weighted(values, sizes), f"uniform-{kind}": ordered.mean()}
    return means | {f"{kind}-std": ordered.std()} | worst


def macro_f1(owners: Array, predicted: Array, labels: Array) -> Array:
    """Each owner's mean F1 over the classes that it holds or predicts."""
    classes, count = max(predicted.max(), labels.max()) + 1, owners.max() + 1

    def tally(named: Array, weights: Array | None = None) -> Array:
        return np.bincount(owners * classes + named, weights, count * classes).reshape(count, -1)

    hits, mentions = tally(labels, predicted == labels), tally(labels) + tally(predicted)
    return (2 * hits / mentions.clip(min=1)).sum(1) / (mentions > 0).sum(1)
