"""Changes to a network that is already built: other weights, other normalisation, a frozen body."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.util.errors import UserError

_GROUPS = 2  # as in Hsieh et al. (ICML 2020) and Reddi et al. (ICLR 2021)


def load_weights(module: nn.Module, tensors: Mapping[str, Tensor], head: nn.Module) -> bool:
    """Copy the tensors into the module, and return whether the head took its own too.

    A head of another shape stays as it is. Any other mismatch is refused.
    """
    in_head, own = set(map(id, head.parameters())), module.state_dict(keep_vars=True)
    unfit = [
        name
        for name, tensor in own.items()
        if tensor.is_floating_point()
        and (name not in tensors or tensors[name].shape != tensor.shape)
    ]
    distinct = {id(own[name]) for name in own if name not in unfit}  # a tied weight is stored once
    if missing := [name for name in unfit if id(own[name]) not in in_head | distinct]:
        name = missing[0]
        found = f"the shape {tuple(tensors[name].shape)}" if name in tensors else "no such tensor"
        raise UserError(
            f"the model's '{name}' has the shape {tuple(own[name].shape)}, and these weights have "
            f"{found}; use the model and the inputs that they were made for"
        )
    has_head = not any(id(own[name]) in in_head - distinct for name in unfit)
    with torch.no_grad():
        for name, tensor in own.items():
            if name in tensors and name not in unfit and (has_head or id(tensor) not in in_head):
                tensor.copy_(tensors[name])
    return has_head


def use_group_norm(network: nn.Module) -> None:
    """Put GroupNorm in the place of every BatchNorm layer, with that layer's scale and shift."""
    kind = nn.modules.batchnorm._BatchNorm
    layers = {name: layer for name, layer in network.named_modules() if isinstance(layer, kind)}
    if not layers:
        raise UserError("model.group_norm: the model has no BatchNorm layer to replace; remove it")
    for name, layer in layers.items():
        groups = _GROUPS if layer.num_features % _GROUPS == 0 else 1
        replacement = nn.GroupNorm(groups, layer.num_features, layer.eps, layer.affine)
        replacement.weight, replacement.bias = layer.weight, layer.bias
        network.set_submodule(name, replacement)


def freeze_body(network: Classifier) -> None:
    for tensor in network.tensors_of(network.body):
        tensor.requires_grad_(False)
