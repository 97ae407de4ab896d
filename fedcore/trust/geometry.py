"""Distances between updates: in float64, and a block of columns at a time to bound memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedcore.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

_BLOCK_ELEMENTS = 2**19


def column_blocks(updates: Tensor) -> tuple[Tensor, ...]:
    return updates.split(max(256, _BLOCK_ELEMENTS // len(updates)), dim=1)


def finite_rows(matrix: Tensor) -> Tensor:
    return matrix.amax(1).isfinite() & matrix.amin(1).isfinite()


def gram(updates: Tensor) -> Tensor:
    """All inner products, exactly symmetric."""
    products = updates.new_zeros((len(updates), len(updates)), dtype=torch.float64)
    for block in column_blocks(updates):
        precise = block.double()
        products.addmm_(precise, precise.T)
    return (products + products.T) / 2


def squared_distances(updates: Tensor) -> Tensor:
    products = gram(updates)
    squares = products.diagonal()
    return (squares[:, None] + squares - 2 * products).clamp(min=0)


def distances_to(updates: Tensor, point: Tensor) -> Tensor:
    total = updates.new_zeros(len(updates), dtype=torch.float64)
    blocks = column_blocks(updates)
    for block, piece in zip(blocks, point.split(blocks[0].shape[1]), strict=True):
        total += (block - piece.double()).square_().sum(1)
    return total.sqrt()
