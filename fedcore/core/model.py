"""The base class of models. A model holds options, and builds a PyTorch network from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

from fedcore.core.component import Component
from fedcore.util.errors import NotApplicableError

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.dataset import Dataset
    from fedcore.core.network import Classifier
    from fedcore.core.spec import Spec
    from fedcore.util.arrays import Array

Shape = tuple[int, ...]


class ModelFiles(Protocol):
    """What a model may ask of the store of downloads."""

    def pretrained(self, name: str) -> Path: ...

    def describe_pretrained(self, name: str) -> dict[str, Any]: ...


class Footprint(NamedTuple):
    """How large a network will be, worked out without building it."""

    weights: int
    outputs: int  # values that training holds for one sample, at least
    flops: int = 0  # of one sample's forward pass; 0 stands for two for each weight
    operations: int = 40  # of PyTorch, in one training step


@dataclass(frozen=True)
class Model(Component):
    kind = "model"

    colour: ClassVar[bool] = False  # whether a grey image stands for three equal channels
    reads: ClassVar[tuple[str, ...]] = ("images",)  # modalities
    # Of its layers. Only batch normalisation has running statistics.
    normalisation: ClassVar[Literal["batch", "layer"] | None] = None

    def check(self, spec: Spec) -> list[str]:
        if (modality := spec.dataset.modality) not in self.reads:
            others = sorted(n for n, each in self.registered().items() if modality in each.reads)
            raise NotApplicableError(
                f"model: {self.name} cannot read {spec.dataset.name}; use {' or '.join(others)}"
            )
        return []

    @property
    def pretrained(self) -> str | None:
        """The Hugging Face weights that it starts from: `repository` or `repository@revision`."""
        return None

    def network(self, dataset: Dataset, store: ModelFiles) -> nn.Module:
        return self.build(dataset.shape, dataset.classes)

    def provenance(self, store: ModelFiles) -> dict[str, Any]:
        """Return entries for the result's provenance, such as the pretrained weights' revision."""
        return {"pretrained": store.describe_pretrained(self.pretrained)} if self.pretrained else {}

    def encoded(self, inputs: Array, store: ModelFiles) -> Array:
        """Prepared inputs in the form that the network takes, for all but images and graphs."""
        return inputs

    def private(self, network: Classifier, spec: Spec) -> Iterable[nn.Module]:
        """Layers that never leave a client."""
        return ()

    @property
    def input_size(self) -> int | None:
        """Images are resized to it; None keeps their own."""
        return None

    def footprint(self, shape: Shape, classes: int) -> Footprint | None:
        """For inputs of this shape as the model sees them; None if only building can tell."""
        return None

    def learns_features(self) -> bool:
        return True

    def build(self, shape: Shape, classes: int) -> nn.Module:
        """A module from a batch of inputs to its logits."""
        raise NotImplementedError
