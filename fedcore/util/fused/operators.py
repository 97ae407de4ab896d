"""The C operators as autograd functions.

Each call serves several models at once, and each model takes the next equal share of the rows.
"""

import ctypes
import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fedcore.util.fused.compiler import library

WIDEST = 16  # floats in a vector, on any processor


def conv_block(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return max_pool2d(relu(conv2d(...)), 2), for the shapes that `conv.c` exports."""
    return _ConvBlock.apply(images, weight, bias)


def dense(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Apply a linear layer, which must have at least WIDEST inputs."""
    return _Dense.apply(inputs, weight, bias)


def crops(
    pixels: Tensor, starts: Tensor, height: int, stride: int, mean: Tensor, scale: Tensor
) -> Tensor:
    """Return (pixels - mean) * scale for `height` lines from each start. No bound is checked."""
    out = mean.new_empty(starts.shape[0], height, mean.shape[0])
    _call("crops", (*out.shape, stride), pixels, starts, mean, scale, out)
    return out


def _call(function: str, sizes: tuple[int, ...], *tensors: Tensor | None) -> None:
    pointers = (
        None if tensor is None else ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors
    )
    getattr(library(), function)(*sizes, *pointers)


def _rows_per_model(inputs: Tensor, weight: Tensor, fits: bool) -> int:
    """Return each model's number of rows. Refuse wrong shapes, where C would read out of bounds."""
    rows, rest = divmod(inputs.shape[0], weight.shape[0])
    if rest or not (fits and inputs.dtype == weight.dtype == torch.float32):
        raise ValueError(f"no fused operator for {inputs.dtype} {inputs.shape} by {weight.shape}")
    return rows


class _ConvBlock(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        images, weight = images.contiguous(memory_format=torch.channels_last), weight.contiguous()
        (count, channels, side, width), (models, outputs) = images.shape, weight.shape[:2]
        rows = _rows_per_model(
            images, weight, width == side and weight.shape[2:] == (channels, 5, 5)
        )
        room = math.ceil(rows / WIDEST) * WIDEST  # C works on whole vectors of rows
        pooled = (outputs, side // 2 - 2, side // 2 - 2)
        out = torch.empty(count, *pooled, dtype=images.dtype, memory_format=torch.channels_last)
        winners = torch.empty(models * room, *pooled, dtype=torch.uint8)
        ctx.kind, ctx.sizes = f"{channels}_{side}_{outputs}", (models, rows, room)
        _call(f"forward_{ctx.kind}", ctx.sizes, images, weight, bias.contiguous(), out, winners)
        ctx.save_for_backward(images, weight, winners)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        images, weight, winners = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        grad_weight, grad_bias = torch.empty_like(weight), weight.new_empty(weight.shape[:2])
        grad_images = torch.empty_like(images) if ctx.needs_input_grad[0] else None
        results = (grad_weight, grad_bias, grad_images)
        _call(f"backward_{ctx.kind}", ctx.sizes, images, weight, grad, winners, *results)
        return grad_images, grad_weight, grad_bias


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        inputs, weight = inputs.contiguous(), weight.contiguous()
        models, outputs, width = weight.shape
        rows = _rows_per_model(inputs, weight, inputs.shape[1:] == (width,) and width >= WIDEST)
        out = inputs.new_empty(models * rows, outputs)
        lanes = inputs.new_empty(width + outputs, WIDEST)
        ctx.sizes = (models, rows, width, outputs)
        _call("dense_forward", ctx.sizes, inputs, weight, bias.contiguous(), out, lanes)
        ctx.save_for_backward(inputs, weight)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        grad_weight, grad_bias = torch.empty_like(weight), weight.new_empty(weight.shape[:2])
        grad_inputs = torch.empty_like(inputs) if ctx.needs_input_grad[0] else None
        results = (grad_weight, grad_bias, grad_inputs)
        _call("dense_backward", ctx.sizes, inputs, weight, grad.contiguous(), *results)
        return grad_inputs, grad_weight, grad_bias
