"""Divides items into groups, by a key or so that the groups' costs are even."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the items that have each key, in their order."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def balanced(items: Iterable[T], cost: Callable[[T], float], count: int) -> list[list[T]]:
    """Return `count` groups. Each item, costliest first, joins the group that costs least."""
    groups: list[list[T]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for item in sorted(items, key=cost, reverse=True):
        lightest = loads.index(min(loads))
        groups[lightest].append(item)
        loads[lightest] += cost(item)
    return groups
