"""The plain back end, which is the reference, and what the others share with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fedcore.core.network import Classifier, frozen_layers, statistics_of, trainable_parameters


def flatten(tensors: Iterable[Tensor], device: torch.device) -> Tensor:
    """Return the tensors' values as one vector, which is empty if there are no tensors."""
    pieces = [tensor.detach().flatten().to(device) for tensor in tensors]
    return torch.cat([torch.empty(0, device=device), *pieces])


def unflatten(matrix: Tensor, like: Iterable[Tensor]) -> list[Tensor]:
    """Return views of a (models, size) matrix, one of shape (models, *shape) for each tensor."""
    shapes = [tensor.shape for tensor in like]
    pieces = matrix.split([shape.numel() for shape in shapes], dim=1) if shapes else ()
    return [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]


def flat_matrix(tensors: Sequence[Tensor]) -> Tensor:
    """Return each model's values as one row, whatever their order in memory is."""
    models = len(tensors[0])
    matrix = tensors[0].new_empty(models, sum(map(Tensor.numel, tensors)) // models)
    torch._foreach_copy_(unflatten(matrix, (tensor[0] for tensor in tensors)), list(tensors))
    return matrix


class Models(NamedTuple):
    """Several models of one network. Every tensor's first axis is the model."""

    parameters: list[Tensor]
    statistics: list[Tensor]


class PlainBackend:
    """Runs one model at a time, through the network's own PyTorch modules."""

    name, batches = "plain", False
    is_thread_safe = False
    conv_growth = 25  # values that convolution blocks hold in training, for each input value

    def __init__(self, network: Classifier) -> None:
        self.network = network
        self.parameters = trainable_parameters(network)
        self.statistics = statistics_of(network)
        # A frozen layer's running statistics must not move either.
        self._still = {layer for layer in frozen_layers(network) if list(layer.buffers(False))}
        self._layers = list(network.modules())
        self._ties = _shares_tensors(network)  # torch would look for such in every call
        self.forwards: dict[nn.Module, Callable[..., Any]] = {}  # in place of the layers' own

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        """Return the reason why it cannot run this network on this device, or None if it can."""
        return None

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        return True

    def values(self, inputs: int) -> int:
        """Estimate how many values training holds for one row of this many inputs."""
        layers = list(self.network.modules())
        convolves = any(isinstance(layer, nn.Conv2d) for layer in layers)
        widths = sum(layer.out_features for layer in layers if isinstance(layer, nn.Linear))
        return inputs * (1 + self.conv_growth * convolves) + 3 * widths

    def bind(self, weights: Tensor, statistics: Tensor) -> Models:
        """Return the models in these rows as views, so that changing a row changes its model."""
        return Models(
            unflatten(weights, self.parameters.values()),
            unflatten(statistics, self.statistics.values()),
        )

    def to_memory_order(self, parameters: list[Tensor]) -> list[Tensor]:
        """Return views whose axes are in the order in which training should hold them."""
        return parameters

    def from_memory_order(self, parameters: list[Tensor]) -> list[Tensor]:
        return parameters

    @torch.no_grad()
    def load(self, weights: Tensor) -> None:
        """Copy flat weights into the network's own parameters, which `forward` does not read."""
        own = list(self.parameters.values())
        for parameter, values in zip(own, unflatten(weights[None], own), strict=True):
            parameter.copy_(values[0])

    def forward(
        self, models: Models, inputs: Tensor, training: bool, shares: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return features and logits. `inputs` has equally many rows for each model, in order.

        If some rows are padding, `shares` has each row's share of its batch, which is 0 for those.
        """
        self._set_modes(training, rows=len(inputs))
        if training and self.network.recomputes:  # that happens after the call, on its own weights
            self.load(flatten(models.parameters, inputs.device))
        tensors = [tensor.squeeze(0) for tensor in (*models.parameters, *models.statistics)]
        return self._call(tensors, inputs)

    def _set_modes(self, training: bool, rows: int) -> None:
        for layer in self._layers:
            # One sample has no batch variance, so it uses the running statistics.
            lone = rows == 1 and isinstance(layer, nn.modules.batchnorm._BatchNorm)
            if layer.training != (trains := training and not lone and layer not in self._still):
                layer.training = trains

    def _call(self, tensors: list[Tensor], inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Run the network with these tensors in place of its parameters and statistics."""
        named = dict(zip((*self.parameters, *self.statistics), tensors, strict=True))
        with replacing(self.forwards):
            return torch.func.functional_call(self.network, named, inputs, tie_weights=self._ties)


def is_altered(layer: nn.Module) -> bool:
    """Return whether calling this layer runs anything but its class's `forward`."""
    hooks = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
    return bool(hooks) or "forward" in vars(layer)


def is_known(layer: nn.Module) -> bool:
    """Return whether the layer's class is from a package whose layers keep no state in Python."""
    return type(layer).__module__.partition(".")[0] in ("torch", "torchvision", "fedcore")


def why_not_batched(network: Classifier) -> str | None:
    """Return what keeps any back end from running several models of this network at once."""
    if not all(parameter.requires_grad for parameter in network.parameters()):
        return "cannot leave weights frozen"
    if any(map(is_altered, network.modules())):
        return "cannot run a layer that has a hook or a replaced `forward`"
    if _shares_tensors(network):
        return "cannot run layers that share weights"
    return None


def _shares_tensors(network: nn.Module) -> bool:
    parameters = network.named_parameters(remove_duplicate=False)
    buffers = network.named_buffers(remove_duplicate=False)
    tensors = [tensor for _, tensor in (*parameters, *buffers)]
    return len(set(tensors)) < len(tensors)


@contextmanager
def replacing(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    """Give each of these layers another `forward` for a while, which gets the layer first."""
    for layer, forward in forwards.items():
        vars(layer)["forward"] = partial(forward, layer)
    try:
        yield
    finally:
        for layer in forwards:
            del layer.forward
