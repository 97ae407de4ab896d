"""FedBN, which keeps normalisation layers private."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.part import Part, Stage
from fedcore.core.spec import Spec
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class FedBn(Part):
    """Each client keeps its own normalisation layers and never sends them (Li et al., ICLR 2021).

    A client that has never trained has them as they were before the first round. With `estimate`,
    it measures BatchNorm's running statistics on its training split before it is scored.
    """

    name, title = "fedbn", "FedBN"
    stage, personal = Stage.PRIVATE, True

    estimate: bool = False

    @property
    def estimates_statistics(self) -> bool:
        return self.estimate

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        if not spec.model.trained_normalisation:
            raise NotApplicableError(
                f"method: fedbn keeps normalisation layers private, and {spec.model.name} has none "
                "that train; use a model with trainable normalisation layers"
            )
        return notes

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        kinds = (torch.nn.modules.batchnorm._NormBase, torch.nn.LayerNorm, torch.nn.GroupNorm)
        return [layer for layer in network.modules() if isinstance(layer, kinds)]
