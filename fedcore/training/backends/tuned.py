"""The back end for any network on a CPU. It is the plain one with faster kernels."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.training.backends.plain import PlainBackend, is_altered, is_known
from fedcore.util.hardware import processor

_FEWEST_PRODUCTS = 2**22  # of a dense layer; below that, oneDNN's overhead eats its gain


class TunedBackend(PlainBackend):
    """Holds convolutions' weights with their channels last, and picks the dense layers' library."""

    name = "tuned"

    def __init__(self, network: Classifier) -> None:
        super().__init__(network)
        # A user's own layer may call `view`, and dropout draws its mask in the order of memory.
        self._channels_last = all(
            is_known(layer) and not is_altered(layer) and not isinstance(layer, nn.Dropout)
            for layer in self._layers
        )
        if is_onednn_faster():
            dense = (each for each in self._layers if type(each) is nn.Linear)
            self.forwards = {layer: _dense for layer in dense if not is_altered(layer)}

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


@functools.cache
def is_onednn_faster() -> bool:
    """PyTorch multiplies matrices with MKL, which leaves AVX-512 unused on AMD's processors."""
    has_wide_vectors = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_wide_vectors and "AMD" in processor() and torch.backends.mkldnn.is_available()


def _dense(layer: nn.Linear, input: Tensor) -> Tensor:
    weight = layer.weight
    is_float = input.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    is_large = input.numel() * len(weight) >= _FEWEST_PRODUCTS
    if not (is_float and is_large and input.layout == torch.strided):
        return F.linear(input, weight, layer.bias)
    outputs = _Dense.apply(input.reshape(-1, input.shape[-1]), weight, layer.bias)
    return outputs.view(*input.shape[:-1], -1)


class _Dense(torch.autograd.Function):
    """inputs @ weight.T + bias, in oneDNN."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        if not weight.T.is_contiguous():  # oneDNN is slow on any other strides than these two
            weight = weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _Dense.apply(gradient, weight.T, None) if needs[0] else None,
            _Dense.apply(gradient.T, inputs.T, None) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )
