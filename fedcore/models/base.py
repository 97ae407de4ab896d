"""What every model declares."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from fedcore.component import Component
from fedcore.errors import NotApplicableError

if TYPE_CHECKING:
    from torch import nn

    from fedcore.data.datasets import Dataset
    from fedcore.data.formats import Array
    from fedcore.data.store import Store
    from fedcore.models.networks import Classifier
    from fedcore.spec import Spec

Shape = tuple[int, ...]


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
        """The Hugging Face repository that it starts from."""
        return None

    def network(self, dataset: Dataset, store: Store) -> nn.Module:
        return self.build(dataset.shape, dataset.classes)

    def encoded(self, inputs: Array, store: Store) -> Array:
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
