"""The back end for any network on a CPU. It is the plain one with faster kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.models.tiny_transformer import Attention
from fedcore.training.backends.plain import PlainBackend, is_altered, is_known
from fedcore.training.backends.products import can_gain, is_dense_float, linear

# On maps of at most 4 by 4, oneDNN spends much of a convolution on rearranging its weights.
_FEW_POSITIONS, _MANY_CHANNELS = 16, 256
_SHORT_TEXT = 64  # tokens, up to which the blocked kernel for attention only adds overhead


class TunedBackend(PlainBackend):
    """Holds convolutions' weights with their channels last, and chooses how to multiply."""

    name = "tuned"

    def __init__(self, network: Classifier) -> None:
        super().__init__(network)
        # A user's own layer may call `view`, and dropout draws its mask in the order of memory.
        self._channels_last = all(
            is_known(layer) and not is_altered(layer) and not isinstance(layer, nn.Dropout)
            for layer in self._layers
        )
        for layer in self._layers:
            if is_altered(layer):
                continue
            if type(layer) is nn.Linear and can_gain(layer.weight):
                self.forwards[layer] = _dense
            elif type(layer) is Attention:
                self.forwards[layer] = _attention
            elif self._channels_last and _is_wide_convolution(layer):
                self.forwards[layer] = _convolution

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        if device.type != "cpu":
            return "needs the CPU"
        return "cannot run layers again in the backward pass" if network.recomputes else None

    def to_memory_order(self, parameters: list[Tensor]) -> list[Tensor]:
        return [each.movedim(2, 4) if self._is_moved(each) else each for each in parameters]

    def from_memory_order(self, parameters: list[Tensor]) -> list[Tensor]:
        return [each.movedim(4, 2) if self._is_moved(each) else each for each in parameters]

    def _is_moved(self, parameter: Tensor) -> bool:
        """A convolution's weight is (models, outputs, inputs, height, width)."""
        return self._channels_last and parameter.ndim == 5


def _dense(layer: nn.Linear, input: Tensor) -> Tensor:
    return linear(input, layer.weight, layer.bias)


def _attention(
    layer: Attention, queries: Tensor, keys: Tensor, values: Tensor, is_causal: bool
) -> Tensor:
    length, width = queries.shape[2:]
    if not is_causal or length > _SHORT_TEXT:
        return Attention.forward(layer, queries, keys, values, is_causal)
    future = queries.new_full((length, length), -torch.inf).triu(1)
    scores = future.baddbmm(queries.flatten(0, 1), keys.flatten(0, 1).mT, alpha=width**-0.5)
    return (scores.softmax(2) @ values.flatten(0, 1)).view(queries.shape)


def _is_wide_convolution(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv2d or layer.in_channels < _MANY_CHANNELS:
        return False
    is_usual = layer.groups == 1 and layer.dilation == (1, 1) and layer.padding_mode == "zeros"
    return is_usual and layer.kernel_size == (3, 3) and layer.padding == (1, 1)


def _convolution(layer: nn.Conv2d, input: Tensor) -> Tensor:
    """Convolve a small map as one matrix product, whose rows are the 3 by 3 patches."""
    positions = input.shape[-2] * input.shape[-1] / (layer.stride[0] * layer.stride[1])
    if positions > _FEW_POSITIONS or input.ndim != 4 or not is_dense_float(input):
        return F.conv2d(input, layer.weight, layer.bias, layer.stride, layer.padding)
    padded = F.pad(input.movedim(1, 3), (0, 0, 1, 1, 1, 1))
    pixels = padded.flatten(0, 2)
    places = torch.arange(len(pixels)).view(padded.shape[:3])
    places = places.unfold(1, 3, layer.stride[0]).unfold(2, 3, layer.stride[1])
    patches = pixels.index_select(0, places.flatten()).view(*places.shape[:3], -1)
    return linear(patches, layer.weight.movedim(1, 3).flatten(1), layer.bias).movedim(3, 1)
