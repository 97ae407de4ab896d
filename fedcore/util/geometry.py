"""Distances and inner products between n updates, which are the rows of an (n, d) matrix.

They are computed in float64, one block of columns at a time to save memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

_BLOCK_ELEMENTS = 2**19


def _block_width(rows: int) -> int:
    return max(256, _BLOCK_ELEMENTS // rows)


def column_blocks(updates: Tensor | Sequence[Tensor]) -> Iterable[Tensor]:
    """Split a matrix, or a list of its rows, into blocks of neighbouring columns."""
    width = _block_width(len(updates))
    if isinstance(updates, torch.Tensor):
        return updates.split(width, dim=1)
    return map(torch.stack, zip(*(row.split(width) for row in updates), strict=True))


def finite_rows(matrix: Tensor) -> Tensor:
    """Return for each row whether it is free of NaN and infinity."""
    finite = matrix.sum(1).isfinite()
    if finite.all():  # otherwise a sum may only have overflowed
        return finite
    return matrix.amax(1).isfinite() & matrix.amin(1).isfinite()


def gram(updates: Tensor | Sequence[Tensor]) -> Tensor:
    """Return the (n, n) matrix of inner products, which is exactly symmetric."""
    products = updates[0].new_zeros((len(updates), len(updates)), dtype=torch.float64)
    for block in column_blocks(updates):
        precise = block.double()
        products.addmm_(precise, precise.T)
    return (products + products.T) / 2


def squared_distances(updates: Tensor) -> Tensor:
    """Return the (n, n) matrix of squared Euclidean distances."""
    products = gram(updates)
    squares = products.diagonal()
    return (squares[:, None] + squares - 2 * products).clamp(min=0)


def distances_to(updates: Tensor, point: Tensor) -> Tensor:
    """Return each update's Euclidean distance to the point."""
    total = updates.new_zeros(len(updates), dtype=torch.float64)
    for block, piece in zip(
        column_blocks(updates), point.split(_block_width(len(updates))), strict=True
    ):
        total += (block - piece.double()).square_().sum(1)
    return total.sqrt()


def norms(updates: Tensor) -> Tensor:
    return distances_to(updates, updates.new_zeros(1).expand(updates.shape[1]))


def products_with(updates: Tensor, vector: Tensor) -> Tensor:
    """Return each update's inner product with the vector."""
    pairs = zip(column_blocks(updates), vector.split(_block_width(len(updates))), strict=True)
    return torch.stack([block.double() @ piece.double() for block, piece in pairs]).sum(0)


def mixing_matrix(updates: Tensor, neighbours: int) -> Tensor:
    """Return an (n, n) matrix whose row i averages update i and the updates nearest to it."""
    nearest = squared_distances(updates).fill_diagonal_(-1).argsort(dim=1, stable=True)
    mixing = updates.new_zeros(nearest.shape)
    return mixing.scatter_(1, nearest[:, :neighbours], 1 / neighbours)


def krum_scores(distances: Tensor, f: int) -> Tensor:
    """Return each update's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(distances) - f - 2)
    return distances.sort(dim=1).values[:, 1 : neighbours + 1].sum(1)


def mask_of_largest(values: Tensor, count: int) -> Tensor:
    """Return True for each of the `count` largest values. Ties go to the lowest index."""
    places = values.argsort(descending=True, stable=True)[:count]
    return torch.zeros_like(values, dtype=torch.bool).index_fill_(0, places, True)


def clipping_factors(lengths: Tensor, bound: float) -> Tensor:
    """Return min(1, bound / length) for each length."""
    return (bound / lengths.clamp(min=bound)).nan_to_num_(1)
