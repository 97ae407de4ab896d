"""Ways to run a network on flat weights. The plain one is the oracle for any other."""

import copy
from collections.abc import Iterable
from typing import ClassVar

import torch
from torch import Tensor, nn

from fedcore.models.networks import Classifier


def statistics_of(network: nn.Module) -> list[Tensor]:
    """Running means and variances. Integer counters stay in the module and never travel."""
    return [buffer for buffer in network.buffers() if buffer.is_floating_point()]


def flatten(tensors: Iterable[Tensor], device: torch.device) -> Tensor:
    return torch.cat([torch.empty(0), *(t.detach().cpu().flatten() for t in tensors)]).to(device)


def unflatten(matrix: Tensor, like: list[Tensor]) -> list[Tensor]:
    """Views of a (models, size) matrix, each shaped (models, *shape)."""
    pieces = matrix.split([tensor.numel() for tensor in like], dim=1) if like else ()
    return [piece.view(-1, *tensor.shape) for piece, tensor in zip(pieces, like, strict=True)]


class PlainPath:
    """One model at a time, through the network's own PyTorch modules."""

    name: ClassVar[str] = "plain"

    def __init__(self, network: Classifier) -> None:
        self.network = copy.deepcopy(network)
        self.parameters: list[Tensor] = list(self.network.parameters())
        self.statistics = statistics_of(self.network)
        batch_norm = nn.modules.batchnorm._BatchNorm
        self._batch_norms = [m for m in self.network.modules() if isinstance(m, batch_norm)]

    def bind(self, weights: Tensor, statistics: Tensor, training: bool) -> list[Tensor]:
        """Make these rows the models, without copying. Returns the tensors to differentiate by."""
        for tensors, matrix in ((self.parameters, weights), (self.statistics, statistics)):
            for tensor, view in zip(tensors, unflatten(matrix, tensors), strict=True):
                tensor.data = view[0]
        self.network.train(training)
        return self.parameters

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Features and logits. `inputs` holds equally many rows for each bound model, in order."""
        for layer in self._batch_norms:
            # One sample has no batch variance, so it uses the running statistics.
            layer.training = self.network.training and len(inputs) > 1
        return self.network(inputs)
