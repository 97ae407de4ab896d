"""FedProc's change to a network: its head gets features of unit length."""

import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.models.networks import Wrapped


class UnitLength(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features, dim=-1)


def with_unit_features(network: Classifier) -> Classifier:
    """Normalise the network's features, in place. Its class and its weights' names stay."""
    if isinstance(network, Wrapped):
        if network.has_features:
            network.head.register_forward_pre_hook(_unit_inputs)
    elif type(network.body) is nn.Sequential:  # a hook would rule out the fast back ends
        network.body.append(UnitLength())
    else:
        network.body.register_forward_hook(_unit_outputs)
    return network


def _unit_inputs(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.normalize(inputs[0], dim=-1)


def _unit_outputs(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return F.normalize(output, dim=-1)
