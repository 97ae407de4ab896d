"""Recognises stored runs whose numbers an earlier engine got wrong.

That engine trained frozen weights, ran altered layers as plain ones on its fast back ends, and took
a wrapped model's head to be empty. Only a built network shows whether any of this mattered, so such
a run keeps its name, and is reported when it is opened.
"""

import torch
from torch import nn

from fedcore.core.network import Classifier
from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.models.networks import ConvBlock, Perceptron, SmallConvNet, Wrapped
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.training.backends import is_altered


def fault_of_result(result: Result, store: Store) -> str | None:
    """Return what was wrong with a finished run of the earlier engine, if anything was."""
    spec = resolve(result.spec)
    network = set_up(spec, store, torch.device("cpu")).trainer.network
    return earlier_fault(spec, network, result.provenance["trainer"])


def earlier_fault(spec: Spec, network: Classifier, backend: str | None) -> str | None:
    """Return what the earlier engine did wrong with this network on this back end, if anything."""
    if not all(parameter.requires_grad for parameter in network.parameters()):
        return "trained its model's frozen weights"
    fast = backend != "plain" and type(network) in (Perceptron, SmallConvNet)
    if fast and (type(network.head) is not nn.Linear or any(map(_was_ignored, network.modules()))):
        return "ignored a change to one of its model's layers"
    if isinstance(network, Wrapped):
        headless = Classifier(network.body, nn.Identity())
        if network.has_new_head or _private(spec, network) != _private(spec, headless):
            return "did not find its model's head"
    return None


def _was_ignored(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Linear | ConvBlock):
        is_usual = type(layer).forward in (nn.Linear.forward, ConvBlock.forward)
        return is_altered(layer) or not is_usual
    return isinstance(layer, nn.modules.dropout._DropoutNd)  # it stayed on for scoring


def _private(spec: Spec, network: Classifier) -> set[int]:
    layers = [layer for part in spec.method.parts for layer in part.private(network)]
    layers += spec.model.private(network, spec)
    return {id(tensor) for layer in layers for tensor in network.tensors_of(layer)}
