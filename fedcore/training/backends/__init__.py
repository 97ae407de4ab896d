"""Back ends run a network on flat weights. The plain one is the reference for the others."""

import torch

from fedcore.core.network import Classifier
from fedcore.training.backends.cohort import CohortBackend, FusedBackend
from fedcore.training.backends.grouped import GroupedBackend
from fedcore.training.backends.packed import PackedBackend
from fedcore.training.backends.plain import (
    Models,
    PlainBackend,
    flat_matrix,
    flatten,
    is_altered,
    unflatten,
)
from fedcore.training.backends.tuned import TunedBackend
from fedcore.util.errors import UserError, suggest

__all__ = [
    "BACKENDS",
    "CohortBackend",
    "FusedBackend",
    "Models",
    "PlainBackend",
    "choose_backend",
    "flat_matrix",
    "flatten",
    "is_altered",
    "unflatten",
]

_BEST_FIRST = (
    FusedBackend,
    CohortBackend,
    GroupedBackend,
    PackedBackend,
    TunedBackend,
    PlainBackend,
)
BACKENDS = {each.name: each for each in _BEST_FIRST}


def choose_backend(network: Classifier, device: torch.device, name: str = "auto") -> PlainBackend:
    """Return the back end of this name, or for `auto` the fastest that can run the network."""
    if name == "auto":
        able = (each for each in BACKENDS.values() if not each.refusal(network, device))
        return next(each for each in able if each.is_fast_for(network, device))(network)
    if name not in BACKENDS:
        raise UserError(f"trainer: unknown name '{name}'; {suggest(name, ['auto', *BACKENDS])}")
    if reason := BACKENDS[name].refusal(network, device):
        raise UserError(f"trainer: '{name}' {reason}; use auto")
    return BACKENDS[name](network)
