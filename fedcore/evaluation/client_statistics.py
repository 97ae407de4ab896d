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
