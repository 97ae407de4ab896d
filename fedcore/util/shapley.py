"""Shapley values: what each player adds to a coalition, averaged over all orders of joining."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fedcore.util.arrays import Array
from fedcore.util.randomness import Key, stream

EXACT_UP_TO = 10
PERMUTATIONS = 100

# Gives the value of each coalition. A coalition is a row that says which players are members.
Worth = Callable[[Array], Sequence[float]]


def shapley(players: int, worth: Worth, key: Key, permutations: int | None = None) -> list[float]:
    """Return each player's Shapley value. The values sum to worth(all) - worth(none).

    They are exact for a few players. For more, or if `permutations` is given, they are estimated
    from random orders.
    """
    if permutations or players > EXACT_UP_TO:
        random, gains = stream(*key), []
        for _ in range(permutations or PERMUTATIONS):
            places = random.permutation(players)
            growing = places < np.arange(players + 1)[:, None]  # row k: the first k to join
            gains.append(np.diff(worth(growing))[places])
        return np.mean(gains, axis=0).tolist()
    coalitions = np.arange(2**players)  # bit k says whether player k is a member
    members = (coalitions[:, None] >> np.arange(players)) % 2 == 1
    values = np.array(worth(members))
    chances = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    result = []
    for player in range(players):
        without = coalitions[~members[:, player]]
        added = values[without + 2**player] - values[without]
        result.append(float(chances[members[without].sum(1)] @ added))
    return result
