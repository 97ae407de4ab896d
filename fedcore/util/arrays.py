"""The type of a NumPy array, and sums over groups of its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def group_numbers(sizes: Array) -> Array:
    """Return the number of each row's group, for consecutive groups of these sizes."""
    return np.repeat(np.arange(len(sizes)), sizes)


def group_means(values: Array, sizes: Array) -> Array:
    """Return the mean of each of the consecutive groups of these sizes."""
    return np.bincount(group_numbers(sizes), values) / sizes
