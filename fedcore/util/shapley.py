"""Shapley values: each player's marginal worth, averaged over the orders in which all can join."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fedcore.util.arrays import Array
from fedcore.util.randomness import Key, stream

EXACT_UP_TO = 10
PERMUTATIONS = 100

Worth = Callable[[Array], Sequence[float]]  # of coalitions, each a row of membership flags


def shapley(players: int, worth: Worth, key: Key, permutations: int | None = None) -> list[float]:
    """Exact for few players, or from random orders. Either way they sum to v(all) - v(none)."""
    if permutations or players > EXACT_UP_TO:
        random, gains = stream(*key), []
        for _ in range(permutations or PERMUTATIONS):
            places = random.permutation(players)
            gains.append(np.diff(worth(places < np.arange(players + 1)[:, None]))[places])
        return np.mean(gains, axis=0).tolist()
    coalitions = np.arange(2**players)
    members = (coalitions[:, None] >> np.arange(players)) % 2 == 1
    values = np.array(worth(members))
    chances = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    outside = (coalitions[~members[:, player]] for player in range(players))
    return [
        float(chances[members[without].sum(1)] @ (values[without + 2**player] - values[without]))
        for player, without in enumerate(outside)
    ]
