"""The shape that every network has inside the engine, and which of its tensors change."""

from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn

BASE = "base weights"  # how the keys of the server's memory begin that describe frozen weights


class Classifier(nn.Module):
    """A body that makes features, and a head that makes outputs from them."""

    has_statistics = True  # false if all of its buffers are constants
    recomputes = False  # true if it runs layers again in the backward pass, to save memory

    def __init__(self, body: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.body, self.head = body, head

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(inputs)
        return features, self.head(features)

    def tensors_of(self, layer: nn.Module) -> list[Tensor]:
        """Return the weights and buffers that belong to one of its layers."""
        return [*layer.parameters(), *layer.buffers()]

    def mask_of(self, layers: Iterable[nn.Module]) -> Tensor:
        """Return True for each of the flat weights that belongs to one of these layers."""
        own = {id(tensor) for layer in layers for tensor in layer.parameters(recurse=False)}
        parameters = trainable_parameters(self).values()
        marks = [
            each.new_full((each.numel(),), id(each) in own, dtype=torch.bool) for each in parameters
        ]
        return torch.cat(marks)

    def follow(self, memory: Mapping[str, Tensor]) -> None:
        """Bring the frozen weights in line with the server's memory, if that describes them."""


def trainable_parameters(network: nn.Module) -> dict[str, Tensor]:
    """Return the parameters that make up the flat vector of weights, in its order."""
    return {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}


def statistics_of(network: nn.Module) -> dict[str, Tensor]:
    """Return the running means and variances that make up the flat vector of statistics.

    Integer counters, and the buffers of frozen layers, stay in the module and never travel.
    """
    if not getattr(network, "has_statistics", True):
        return {}
    frozen = {id(buffer) for layer in frozen_layers(network) for buffer in layer.buffers(False)}
    return {
        name: buffer
        for name, buffer in network.named_buffers()
        if buffer.is_floating_point() and id(buffer) not in frozen
    }


def frozen_layers(layer: nn.Module, inside_frozen: bool = False) -> Iterator[nn.Module]:
    """Yield the layers whose weights are all frozen. One without weights follows its parent."""
    trains = [parameter.requires_grad for parameter in layer.parameters()]
    is_frozen = not any(trains) if trains else inside_frozen
    if is_frozen:
        yield layer
    for child in layer.children():
        yield from frozen_layers(child, is_frozen)
