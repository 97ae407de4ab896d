"""The base class of models. A model holds options, and builds a PyTorch network from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

from fedcore.core.component import Component
from fedcore.util.errors import NotApplicableError, UserError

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
    """An estimate of a network's size and cost, which is made without building it."""

    weights: int
    outputs: int  # a lower bound on the activations that training keeps for one sample
    flops: int = 0  # of one sample's forward pass; 0 stands for two for each weight
    operations: int = 40  # the number of PyTorch operations in one training step


@dataclass(frozen=True, kw_only=True)
class Model(Component):
    """A subclass gives a `name`, its options as fields, and `build`."""

    kind = "model"

    colour: ClassVar[bool] = False  # whether a grey image stands for three equal channels
    reads: ClassVar[tuple[str, ...]] = ("images",)  # the modalities that it accepts
    # The kind of its normalisation layers. Only batch normalisation has running statistics.
    normalisation: ClassVar[Literal["batch", "layer"] | None] = None

    group_norm: bool = False  # GroupNorm in the place of BatchNorm
    freeze_body: bool = False  # only the head trains

    @property
    def trained_normalisation(self) -> Literal["batch", "layer"] | None:
        """The kind of the normalisation layers that a run trains, given the two options."""
        if self.built_in_option("freeze_body"):
            return None
        return "layer" if self.built_in_option("group_norm") else self.normalisation

    def check(self, spec: Spec) -> list[str]:
        if (modality := spec.dataset.modality) not in self.reads:
            others = sorted(n for n, each in self.registered().items() if modality in each.reads)
            raise NotApplicableError(
                f"model: {self.name} cannot read {spec.dataset.name}; use {' or '.join(others)}"
            )
        if (
            self.built_in_option("group_norm")
            and self.normalisation != "batch"
            and self.is_built_in()
        ):
            raise UserError(f"model.group_norm: {self.name} has no BatchNorm to replace; remove it")
        if not self.built_in_option("freeze_body"):
            return []
        if not self.learns_features() or modality == "problems":
            raise UserError(f"model.freeze_body: {self.name} has no body before a head; remove it")
        is_trained = spec.start or self.pretrained or getattr(self, "weights", None)
        return [] if is_trained else ["The body is frozen at its initial weights."]

    @property
    def pretrained(self) -> str | None:
        """The Hugging Face weights that it starts from: `repository` or `repository@revision`."""
        return None

    def network(self, dataset: Dataset, store: ModelFiles) -> nn.Module:
        """Return a new network for the dataset. Override it if `build` needs files."""
        return self.build(dataset.shape, dataset.output_size)

    def provenance(self, store: ModelFiles) -> dict[str, Any]:
        """Return entries for the result's provenance, such as the pretrained weights' revision."""
        return {"pretrained": store.describe_pretrained(self.pretrained)} if self.pretrained else {}

    def encoded(self, inputs: Array, store: ModelFiles) -> Array:
        """Convert inputs for the network, such as texts to tokens. Images and graphs skip this."""
        return inputs

    def private(self, network: Classifier, spec: Spec) -> Iterable[nn.Module]:
        """Return the network's layers that never leave a client."""
        return ()

    @property
    def input_size(self) -> int | None:
        """The side in pixels that images are resized to, or None to leave them as they are."""
        return None

    def footprint(self, shape: Shape, classes: int) -> Footprint | None:
        """Estimate the network for inputs of this shape, or return None if it must be built."""
        return None

    def learns_features(self) -> bool:
        """Return whether any weights come before the head, as methods on features need."""
        return True

    def build(self, shape: Shape, classes: int) -> nn.Module:
        """Return a module that maps a batch of inputs, each of this shape, to logits."""
        raise NotImplementedError
