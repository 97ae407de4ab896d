"""Matrix products on a CPU, each in the library and the order that is fastest for its shape."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.util.hardware import processor

_FEWEST_PRODUCTS = 2**22  # below that, the overhead of a choice eats its gain
_FEW_ROWS, _LARGE_WEIGHT = 64, 2**20


@functools.cache
def is_onednn_faster() -> bool:
    """PyTorch multiplies matrices with MKL, which leaves AVX-512 unused on AMD's processors."""
    has_wide_vectors = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_wide_vectors and "AMD" in processor() and torch.backends.mkldnn.is_available()


def can_gain(weight: Tensor) -> bool:
    """Return whether `linear` is faster than PyTorch's for some inputs."""
    return is_onednn_faster() or weight.numel() >= _LARGE_WEIGHT


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return what `torch.nn.functional.linear` does."""
    is_large = inputs.numel() * len(weight) >= _FEWEST_PRODUCTS
    gains = is_large and (is_onednn_faster() or _has_few_rows(inputs, weight))
    if not (gains and is_dense_float(inputs) and is_dense_float(weight)):
        return F.linear(inputs, weight, bias)
    outputs = _Linear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return outputs.view(*inputs.shape[:-1], -1)


def is_dense_float(tensor: Tensor) -> bool:
    is_float = tensor.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_float and tensor.layout == torch.strided


def _has_few_rows(inputs: Tensor, weight: Tensor) -> bool:
    return weight.numel() >= _LARGE_WEIGHT and inputs.numel() <= _FEW_ROWS * inputs.shape[-1]


def _product(inputs: Tensor, weight: Tensor) -> Tensor:
    """Return inputs @ weight.T."""
    if is_onednn_faster():
        if not weight.T.is_contiguous():  # oneDNN is slow on any other strides than these two
            weight = weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
    if _has_few_rows(inputs, weight) and weight.is_contiguous():
        # MKL first copies the second factor, so that should be the small one.
        return (weight @ inputs.T.contiguous()).T.contiguous()
    return inputs @ weight.T


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs if ctx.needs_input_grad[1] else None, weight)
        outputs = _product(inputs, weight)
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needs = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _Linear.apply(gradient, weight.T, None) if needs[0] else None,
            _Linear.apply(gradient.T, inputs.T, None) if needs[1] else None,
            gradient.sum(0) if needs[2] else None,
        )
