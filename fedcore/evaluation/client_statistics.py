"""Statistics of the clients' scores."""

import numpy as np

from fedcore.util.arrays import Array


def weighted(values: Array, sizes: Array) -> float:
    """Return the mean by size of the values that are not NaN, or NaN if all are."""
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=sizes[known])) if known.any() else np.nan


def over_clients(kind: str, values: Array, sizes: Array) -> dict[str, float]:
    """Summarise the clients' `accuracy` or `loss`. A decile is one client's own value."""
    ordered = np.sort(values[~np.isnan(values)])
    if not (count := len(ordered)):
        return {}
    if kind == "loss":
        worst = {"worst-decile-loss": ordered[9 * count // 10]}
    else:
        worst = {"bottom-decile-accuracy": ordered[count // 10]}
    means = {f"weighted-{kind}": weighted(values, sizes), f"uniform-{kind}": ordered.mean()}
    return means | {f"{kind}-std": ordered.std()} | worst
