"""A graph isomorphism network on sparse inputs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.data.subgraph import Nodes
from fedcore.models.networks import Classifier


class _SparseProduct(torch.autograd.Function):
    """Takes the transpose ready-made; torch's own backward pass would build it in every step."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transposed: Tensor, dense: Tensor) -> Tensor:
        ctx.transposed = transposed
        with torch.autocast(dense.device.type, enabled=False):  # sparse products lack bfloat16
            return torch.mm(matrix, dense.float().contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, torch.mm(ctx.transposed, gradient.contiguous())


class _Body(nn.Module):
    """Each layer is linear, BatchNorm, ReLU, linear on a node's sum with its neighbours."""

    def __init__(self, inputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.between = nn.Sequential(
            *(nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, hidden)),
            *(nn.Dropout(dropout), nn.ReLU()),
        )
        self.second = nn.Sequential(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden))

    def forward(self, inputs: Nodes) -> Tensor:
        graph = inputs.graph

        def summed(values: Tensor) -> Tensor:
            return _SparseProduct.apply(graph.neighbourhoods, graph.neighbourhoods, values)

        # Summing after the first product gives the same, and keeps the wide features sparse.
        projected = _SparseProduct.apply(graph.features, graph.transposed, self.first.weight.T)
        hidden = self.between(summed(projected) + self.first.bias)
        return F.relu(self.second(summed(hidden))[inputs.rows])


def gin(inputs: int, hidden: int, dropout: float, classes: int) -> Classifier:
    return Classifier(_Body(inputs, hidden, dropout), nn.Linear(hidden, classes))
