"""A graph isomorphism network on sparse inputs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.data.subgraph import Nodes


def _product(matrix: Tensor, dense: Tensor) -> Tensor:
    """Return sparse `matrix` @ `dense`. `torch.mm` would make a needless copy of the result."""
    out = dense.new_empty(len(matrix), dense.shape[1])
    return torch.addmm(out, matrix, dense.contiguous(), beta=0, out=out)


def _ordered_product(matrix: Tensor, dense: Tensor) -> Tensor:
    """Return sparse `matrix` @ `dense` on a GPU, where cuSPARSE's product is not repeatable."""
    return F.embedding_bag(
        matrix.col_indices(),
        dense.detach().contiguous(),
        matrix.crow_indices(),
        mode="sum",
        per_sample_weights=matrix.values(),
        include_last_offset=True,
    )


class _SparseProduct(torch.autograd.Function):
    """A sparse product that is given the transpose, which torch would rebuild in every step."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transposed: Tensor, dense: Tensor) -> Tensor:
        ctx.transposed = transposed
        ctx.product = _ordered_product if dense.is_cuda else _product
        with torch.autocast(dense.device.type, enabled=False):  # sparse products lack bfloat16
            return ctx.product(matrix, dense.float())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.product(ctx.transposed, gradient)


class _Dropout(nn.Dropout):
    """Dropout with the same masks as torch's, drawn twice as fast on a CPU."""

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and values.is_cpu and 0 < self.p < 1):
            return super().forward(values)
        kept = torch.rand(values.shape, dtype=torch.float64).lt_(1 - self.p)
        return values * kept.to(values).div_(1 - self.p)


class _Body(nn.Module):
    """Two layers. Each sums a node with its neighbours, then applies an MLP with BatchNorm."""

    def __init__(self, inputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.between = nn.Sequential(
            *(nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, hidden)),
            *(_Dropout(dropout), nn.ReLU()),
        )
        self.second = nn.Sequential(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden))

    def forward(self, inputs: Nodes) -> Tensor:
        graph = inputs.graph

        def neighbour_sums(values: Tensor) -> Tensor:
            return _SparseProduct.apply(graph.neighbourhoods, graph.neighbourhoods, values)

        # Summing after the first product gives the same, and keeps the wide features sparse.
        projected = _SparseProduct.apply(graph.features, graph.transposed, self.first.weight.T)
        hidden = self.between(neighbour_sums(projected) + self.first.bias)
        return F.relu(self.second(neighbour_sums(hidden))[inputs.rows])


def gin(inputs: int, hidden: int, dropout: float, classes: int) -> Classifier:
    return Classifier(_Body(inputs, hidden, dropout), nn.Linear(hidden, classes))
