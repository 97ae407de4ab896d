"""Back ends run a network on flat weights. The plain one is the reference for the others."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier, frozen_layers, statistics_of, trainable_parameters
from fedcore.models.networks import ConvBlock, Perceptron, SmallConvNet
from fedcore.models.unit_features import UnitLength
from fedcore.util import fused
from fedcore.util.errors import UserError, suggest

# Layers without weights or randomness, which treat every row alike whichever model it is for.
_ROW_BY_ROW = (nn.Flatten, nn.Identity, nn.ReLU, nn.GELU, nn.Tanh, nn.Softplus, UnitLength)


def flatten(tensors: Iterable[Tensor], device: torch.device) -> Tensor:
    """Return the tensors' values as one vector, which is empty if there are no tensors."""
    pieces = [tensor.detach().flatten().to(device) for tensor in tensors]
    return torch.cat([torch.empty(0, device=device), *pieces])


def unflatten(matrix: Tensor, like: Iterable[Tensor]) -> list[Tensor]:
    """Return views of a (models, size) matrix, one of shape (models, *shape) for each tensor."""
    shapes = [tensor.shape for tensor in like]
    pieces = matrix.split([shape.numel() for shape in shapes], dim=1) if shapes else ()
    return [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]


class Models(NamedTuple):
    """Several models of one network. Every tensor's first axis is the model."""

    parameters: list[Tensor]
    statistics: list[Tensor]


class PlainBackend:
    """Runs one model at a time, through the network's own PyTorch modules."""

    name, batches = "plain", False
    conv_growth = 25  # values that convolution blocks hold in training, for each input value

    def __init__(self, network: Classifier) -> None:
        self.network = network
        self.parameters = trainable_parameters(network)
        self.statistics = statistics_of(network)
        # A frozen layer's running statistics must not move either.
        self._still = {layer for layer in frozen_layers(network) if list(layer.buffers(False))}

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

    @torch.no_grad()
    def load(self, weights: Tensor) -> None:
        """Copy flat weights into the network's own parameters, which `forward` does not read."""
        own = list(self.parameters.values())
        for parameter, values in zip(own, unflatten(weights[None], own), strict=True):
            parameter.copy_(values[0])

    def forward(self, models: Models, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Return features and logits. `inputs` has equally many rows for each model, in order."""
        for layer in self.network.modules():
            # One sample has no batch variance, so it uses the running statistics.
            lone = len(inputs) == 1 and isinstance(layer, nn.modules.batchnorm._BatchNorm)
            layer.training = training and not lone and layer not in self._still
        if training and self.network.recomputes:  # that happens after the call, on its own weights
            self.load(flatten(models.parameters, inputs.device))
        tensors = (tensor.squeeze(0) for tensor in (*models.parameters, *models.statistics))
        named = dict(zip((*self.parameters, *self.statistics), tensors, strict=True))
        return torch.func.functional_call(self.network, named, inputs)


class CohortBackend(PlainBackend):
    """Runs many models in each operation, by batched products and grouped convolutions."""

    name, batches = "cohort", True

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        # It computes the layers itself, so it would ignore a subclass's `forward` or a hook.
        if (
            type(network) not in (Perceptron, SmallConvNet)
            or type(network.body) is not nn.Sequential
        ):
            return "runs linear, mlp and simple-cnn only"
        if not all(parameter.requires_grad for parameter in network.parameters()):
            return "cannot leave weights frozen"
        if any(map(is_altered, network.modules())):
            return "cannot run a layer that has a hook or a replaced `forward`"
        for layer in network.body:
            if not (_is_dense(layer) or type(layer) in (ConvBlock, *_ROW_BY_ROW)):
                return f"cannot run the layer {type(layer).__name__}"
        if not _is_dense(network.head):
            return f"cannot run the head {type(network.head).__name__}"
        if len(list(network.parameters())) < len(list(network.named_parameters("", True, False))):
            return "cannot run layers that share weights"
        return None

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        # A CPU's grouped convolutions are slower than its plain ones.
        return not (device.type == "cpu" and isinstance(network, SmallConvNet))

    def forward(self, models: Models, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        parameters, features = iter(models.parameters), inputs
        for layer in self.network.body.children():
            if isinstance(layer, nn.Linear):
                features = self.dense(features, next(parameters), next(parameters))
            elif isinstance(layer, ConvBlock):
                weight = next(parameters)
                if features.shape[1] == 1:  # three equal channels, at a third of the work
                    weight = weight.sum(2, keepdim=True)
                features = self.conv_block(features, weight, next(parameters))
            else:
                features = layer(features)
        return features, self.dense(features, *parameters)

    def dense(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # With the weight on the left, its gradient comes out in its own layout.
        columns = inputs.unflatten(0, (len(weight), -1)).mT
        return torch.baddbmm(bias.unsqueeze(2), weight, columns).mT.flatten(0, 1)

    def conv_block(self, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        models = len(weight)
        side_by_side = images.unflatten(0, (models, -1)).transpose(0, 1).flatten(1, 2)
        out = F.conv2d(side_by_side, weight.flatten(0, 1), bias.flatten(), groups=models)
        out = F.max_pool2d(F.relu(out), 2)
        return out.unflatten(1, (models, -1)).transpose(0, 1).flatten(0, 1)


class FusedBackend(CohortBackend):
    """The cohort back end with our compiled operators for the CPU."""

    name, conv_growth = "fused", 4

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        if reason := super().refusal(network, device):
            return reason
        if device.type != "cpu" or not fused.library():
            return "needs the CPU and a working C compiler"
        return None

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        return True

    def dense(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (fused.dense if weight.shape[2] >= fused.WIDEST else super().dense)(
            inputs, weight, bias
        )

    def conv_block(self, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return fused.conv_block(images, weight, bias)


BACKENDS = {each.name: each for each in (FusedBackend, CohortBackend, PlainBackend)}  # best first


def choose_backend(network: Classifier, device: torch.device, name: str = "auto") -> PlainBackend:
    """Return the back end of this name, or for `auto` the fastest that can run the network."""
    if name == "auto":
        able = (each for each in BACKENDS.values() if not each.refusal(network, device))
        return next(each for each in able if each.is_fast_for(network, device))(network)
    if name not in BACKENDS:
        raise UserError(f"trainer: unknown name '{name}'; {suggest(name, ['auto', *BACKENDS])}")
    if reason := BACKENDS[name].refusal(network, device):
        raise UserError(f"trainer: '{name}' {reason}; use auto")
    return BACKENDS[name](network)


def is_altered(layer: nn.Module) -> bool:
    """Return whether calling this layer runs anything but its class's `forward`."""
    hooks = layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
    return bool(hooks) or "forward" in vars(layer)


def _is_dense(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and layer.bias is not None
