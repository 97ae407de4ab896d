"""The back end that runs several models of a convolutional network as one wider network.

Their channels lie side by side, so a batch is (rows, models * channels, height, width). Layers
without weights treat each channel by itself, and run as they are.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.models.networks import GreyToColour
from fedcore.models.unit_features import UnitLength
from fedcore.training.backends.plain import Models, PlainBackend, replacing, why_not_batched

_CONTAINERS = (Classifier, nn.Sequential)
_BY_CHANNEL = (nn.ReLU, nn.MaxPool2d, nn.AdaptiveAvgPool2d, nn.Identity, GreyToColour)


class GroupedBackend(PlainBackend):
    name, batches = "grouped", True

    def __init__(self, network: Classifier) -> None:
        super().__init__(network)
        own = {nn.Conv2d: _convolution, nn.Linear: _dense, nn.BatchNorm2d: _batch_norm}
        self._wide: dict[nn.Module, Any] = {
            layer: own[type(layer)] for layer in self._layers if type(layer) in own
        }
        self._norms = [layer for layer in self._layers if type(layer) is nn.BatchNorm2d]
        self._unit_lengths = [layer for layer in self._layers if type(layer) is UnitLength]
        self._needs_colour = any(type(layer) is GreyToColour for layer in self._layers)

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        if not any(type(layer) is nn.Conv2d for layer in network.modules()):
            return "runs convolutional networks only"
        for layer in network.modules():
            if not _can_widen(layer):
                return f"cannot run the layer {type(layer).__name__}"
        return why_not_batched(network)

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        return device.type == "cuda"  # it saves launches, and no arithmetic

    def values(self, inputs: int) -> int:
        """Count three values for each output of a convolution, as if the image were grey."""
        pixels, total = float(inputs), 0.0
        for layer in self._layers:
            # A ResNet's shortcut repeats the stride of its block, with a kernel of one pixel.
            if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
                pixels /= layer.stride[0] * layer.stride[1]
            elif isinstance(layer, nn.MaxPool2d):
                pixels /= 4
            if isinstance(layer, nn.Conv2d):
                total += 3 * layer.out_channels * pixels
        return inputs + int(total)

    def forward(
        self, models: Models, inputs: Tensor, training: bool, shares: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        count = len(models.parameters[0])
        if count == 1:
            return super().forward(models, inputs, training)
        self._set_modes(training, rows=len(inputs) // count)
        unit_length = partial(_unit_length, count=count)
        forwards = self._wide | dict.fromkeys(self._unit_lengths, unit_length)
        if training and shares is not None:
            without_padding = partial(_batch_norm_without_padding, shares=shares.view(count, -1).T)
            forwards |= dict.fromkeys(self._norms, without_padding)
        if self._needs_colour:
            inputs = inputs.expand(-1, 3, -1, -1)
        side_by_side = inputs.unflatten(0, (count, -1)).transpose(0, 1).flatten(1, 2)
        with replacing(forwards):
            features, logits = self._call([*models.parameters, *models.statistics], side_by_side)
        return _by_model(features, count), _by_model(logits, count)


def _can_widen(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d:
        return layer.padding_mode == "zeros"
    if type(layer) is nn.BatchNorm2d:
        return layer.affine and layer.track_running_stats and layer.momentum is not None
    if type(layer) is nn.Linear:
        return layer.bias is not None
    if type(layer) is nn.Flatten:
        return (layer.start_dim, layer.end_dim) == (1, -1)
    is_of_resnet = type(layer).__module__ == "torchvision.models.resnet"
    return is_of_resnet or type(layer) in (UnitLength, *_CONTAINERS, *_BY_CHANNEL)


def _by_model(outputs: Tensor, count: int) -> Tensor:
    return outputs.unflatten(1, (count, -1)).transpose(0, 1).flatten(0, 1)


def _convolution(layer: nn.Conv2d, images: Tensor) -> Tensor:
    bias = None if layer.bias is None else layer.bias.flatten()
    weight, groups = layer.weight.flatten(0, 1), len(layer.weight) * layer.groups
    return F.conv2d(images, weight, bias, layer.stride, layer.padding, layer.dilation, groups)


def _dense(layer: nn.Linear, inputs: Tensor) -> Tensor:
    columns = inputs.unflatten(1, (len(layer.weight), -1)).permute(1, 2, 0)
    return torch.baddbmm(layer.bias.unsqueeze(2), layer.weight, columns).flatten(0, 1).T


def _unit_length(layer: UnitLength, features: Tensor, count: int) -> Tensor:
    return UnitLength.forward(layer, features.unflatten(1, (count, -1))).flatten(1)


def _tensors_of(layer: nn.BatchNorm2d) -> list[Tensor]:
    """Return flat views, in the order of `F.batch_norm`. Training holds them contiguously."""
    tensors = (layer.running_mean, layer.running_var, layer.weight, layer.bias)
    return [tensor.flatten() for tensor in tensors if tensor is not None]


def _batch_norm(layer: nn.BatchNorm2d, images: Tensor) -> Tensor:
    mean, variance, weight, bias = _tensors_of(layer)
    momentum = layer.momentum or 0
    return F.batch_norm(images, mean, variance, weight, bias, layer.training, momentum, layer.eps)


def _batch_norm_without_padding(layer: nn.BatchNorm2d, images: Tensor, shares: Tensor) -> Tensor:
    """`shares` is (rows, models). As elsewhere, a lone sample uses the running statistics."""
    running_mean, running_variance, weight, bias = _tensors_of(layer)
    shares = shares.repeat_interleave(layer.num_features, dim=1)
    rows, values = shares.count_nonzero(0), images.float()
    is_lone = rows == 1
    mean = torch.where(is_lone, running_mean, (values.mean((2, 3)) * shares).sum(0))
    centred = values - mean[:, None, None]
    variance = (centred.square().mean((2, 3)) * shares).sum(0)
    scale = weight * (torch.where(is_lone, running_variance, variance) + layer.eps).rsqrt()
    with torch.no_grad():
        count = rows * images[0, 0].numel()
        unbiased = torch.where(is_lone, running_variance, variance * count / (count - 1))
        running_mean.lerp_(mean, layer.momentum or 0)
        running_variance.lerp_(unbiased, layer.momentum or 0)
    return torch.addcmul(bias[:, None, None], centred, scale[:, None, None]).to(images.dtype)
