"""The operations that torch documents as having no deterministic CUDA kernel."""

from typing import Any

import torch

aten = torch.ops.aten

_ALWAYS = {
    aten._adaptive_avg_pool2d_backward,
    aten._adaptive_avg_pool3d_backward,
    aten._ctc_loss_backward,
    aten.adaptive_max_pool2d_backward,
    aten.avg_pool3d_backward,
    aten.fractional_max_pool2d_backward,
    aten.fractional_max_pool3d_backward,
    aten.grid_sampler_2d_backward,
    aten.grid_sampler_3d_backward,
    aten.histc,
    aten.max_unpool2d,
    aten.max_unpool3d,
    aten.put_,
    aten.reflection_pad1d_backward,
    aten.reflection_pad2d_backward,
    aten.reflection_pad3d_backward,
    aten.upsample_bicubic2d_backward,
    aten.upsample_bilinear2d_backward,
    aten.upsample_linear1d_backward,
    aten.upsample_trilinear3d_backward,
}


def is_nondeterministic(func: Any, args: Any, kwargs: Any) -> bool:
    operation = func.overloadpacket
    if operation in (aten.median, aten.nanmedian):
        return len(args) > 1  # along a dimension, it also returns indices
    if operation is aten.nll_loss2d_forward:
        return args[3] != 0  # only if it reduces
    if operation in (aten.cumsum, aten.cumsum_):
        return args[0].is_floating_point()  # as torch 2.11 documents it; later ones have a kernel
    if operation is aten.bincount:
        return len(args) > 1 and args[1] is not None
    if operation in (aten.scatter_reduce, aten.scatter_reduce_):
        return args[4] == "prod"
    if operation in (aten.mm, aten.addmm):
        # torch raises no alert here, but cuSPARSE's default product is not repeatable.
        return any(getattr(each, "is_sparse_csr", False) for each in args)
    return operation in _ALWAYS
