"""Ways to run a network on flat weights. The plain one is the oracle for the others."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.models.networks import ConvBlock, Perceptron, SmallConvNet
from fedcore.util import fused
from fedcore.util.errors import UserError, suggest


def statistics_of(network: nn.Module) -> dict[str, Tensor]:
    """Running means and variances. Integer counters stay in the module and never travel."""
    return {name: buffer for name, buffer in network.named_buffers() if buffer.is_floating_point()}


def flatten(tensors: Iterable[Tensor], device: torch.device) -> Tensor:
    return torch.cat([torch.empty(0), *(t.detach().cpu().flatten() for t in tensors)]).to(device)


def unflatten(matrix: Tensor, like: Iterable[Tensor]) -> list[Tensor]:
    """Views of a (models, size) matrix, each shaped (models, *shape)."""
    shapes = [tensor.shape for tensor in like]
    pieces = matrix.split([shape.numel() for shape in shapes], dim=1) if shapes else ()
    return [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]


class Models(NamedTuple):
    """Several models of one network. Every tensor's first axis is the model."""

    parameters: list[Tensor]
    statistics: list[Tensor]


class PlainBackend:
    """One model at a time, through the network's own PyTorch modules."""

    name, batches = "plain", False
    conv_growth = 25  # values that convolution blocks hold in training, for each input value

    def __init__(self, network: Classifier) -> None:
        self.network = network
        self.parameters: dict[str, Tensor] = dict(network.named_parameters())
        self.statistics = statistics_of(network)

    def values(self, inputs: int) -> int:
        """About how many values training holds for one row of this many inputs."""
        layers = list(self.network.modules())
        convolves = any(isinstance(layer, nn.Conv2d) for layer in layers)
        widths = sum(layer.out_features for layer in layers if isinstance(layer, nn.Linear))
        return inputs * (1 + self.conv_growth * convolves) + 3 * widths

    def bind(self, weights: Tensor, statistics: Tensor) -> Models:
        """The models in these rows, without copying: a change to the rows changes them."""
        return Models(
            unflatten(weights, self.parameters.values()),
            unflatten(statistics, self.statistics.values()),
        )

    def forward(self, models: Models, inputs: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        """Features and logits. `inputs` holds equally many rows for each model, in order."""
        for layer in self.network.modules():
            # One sample has no batch variance, so it uses the running statistics.
            lone = len(inputs) == 1 and isinstance(layer, nn.modules.batchnorm._BatchNorm)
            layer.training = training and not lone
        tensors = (tensor.squeeze(0) for tensor in (*models.parameters, *models.statistics))
        named = dict(zip((*self.parameters, *self.statistics), tensors, strict=True))
        return torch.func.functional_call(self.network, named, inputs)


class CohortBackend(PlainBackend):
    """Many models in each operation: batched matrix products and grouped convolutions."""

    name, batches = "cohort", True
    networks = (Perceptron, SmallConvNet)  # not their subclasses, whose `forward` may differ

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
    """The cohort path with compiled CPU operators."""

    name, conv_growth = "fused", 4

    def dense(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (fused.dense if weight.shape[2] >= fused.WIDEST else super().dense)(
            inputs, weight, bias
        )

    def conv_block(self, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return fused.conv_block(images, weight, bias)


PATHS = {path.name: path for path in (PlainBackend, CohortBackend, FusedBackend)}


def choose_backend(network: Classifier, device: torch.device, name: str = "auto") -> PlainBackend:
    if name not in ("auto", *PATHS):
        raise UserError(f"trainer: unknown name '{name}'; {suggest(name, ['auto', *PATHS])}")
    small, on_cpu = type(network) in CohortBackend.networks, device.type == "cpu"
    if name == "auto" and small and on_cpu and fused.library():
        name = "fused"
    elif name == "auto":  # a CPU's grouped convolutions are slower than its plain ones
        name = "cohort" if small and not (on_cpu and isinstance(network, SmallConvNet)) else "plain"
    if name != "plain" and not small:
        raise UserError(f"trainer: '{name}' runs linear, mlp and simple-cnn only; use auto")
    if name == "fused" and not (on_cpu and fused.library()):
        raise UserError("trainer: 'fused' needs the CPU and a working C compiler; use auto")
    return PATHS[name](network)
