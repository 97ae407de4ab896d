"""Models that torchvision and Hugging Face know by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fedcore.core.dataset import Dataset
from fedcore.core.model import Footprint, Model, ModelFiles, Shape
from fedcore.core.spec import Spec
from fedcore.models.pretrained_weights import WithWeights
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, suggest
from fedcore.util.options import Count, Repository, Revision

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class Torchvision(WithWeights):
    """Any of torchvision's classification networks."""

    name, colour = "torchvision", True

    source: str
    size: Annotated[Count, Field(ge=8)] = 64

    @property
    def full_title(self) -> str:
        return self.source

    @property
    def architecture(self) -> str:
        return self.source

    @property
    def input_size(self) -> int:
        return self.size

    @property
    def normalisation(self) -> Literal["batch", "layer"] | None:  # type: ignore[override]
        if self.source.startswith(("vit", "swin", "convnext")):
            return "layer"
        predates_batch_norm = self.source.startswith(("alexnet", "squeezenet", "vgg"))
        return None if predates_batch_norm and not self.source.endswith("bn") else "batch"

    def check(self, spec: Spec) -> list[str]:
        from torchvision import models

        if self.source not in (known := models.list_models(models)):
            advice = suggest(self.source, known)
            raise UserError(f"model.source: torchvision has no '{self.source}'; {advice}")
        return super().check(spec)

    def network(self, dataset: Dataset, store: ModelFiles) -> nn.Module:
        network: Any = super().network(dataset, store)
        if self.built_in_option("weights"):
            self.load_pretrained(network.body, network.head, store)
        return network

    def build(self, shape: Shape, classes: int) -> nn.Module:
        from fedcore.models.networks import TorchvisionNetwork

        return TorchvisionNetwork(self.source, self.size, classes)


@dataclass(frozen=True)
class HuggingFace(Model):
    """Any pretrained model with safetensors weights that can classify a text."""

    name, aliases = "hugging-face", ("hf",)
    reads, normalisation = ("text",), "layer"

    repository: Repository
    tokens: Annotated[Count, Field(ge=3)] = 128  # longer texts are cut to this length
    revision: Revision | None = None  # a commit, a tag or a branch

    @property
    def full_title(self) -> str:
        return self.repository

    @property
    def pretrained(self) -> str:
        return f"{self.repository}@{self.revision}" if self.revision else self.repository

    def network(self, dataset: Dataset, store: ModelFiles) -> Classifier:
        from fedcore.models.text import TextClassifier

        return TextClassifier(store.pretrained(self.pretrained), dataset.output_size)

    def encoded(self, inputs: Array, store: ModelFiles) -> Array:
        from fedcore.models.text import tokenise

        return tokenise(inputs, store.pretrained(self.pretrained), self.tokens)


@dataclass(frozen=True)
class BertTiny(HuggingFace):
    """A pretrained BERT with two layers of width 128 (Turc et al., 2019), and a new head."""

    name, title = "bert-tiny", "BERT-Tiny"

    repository: Repository = "google/bert_uncased_L-2_H-128_A-2"

    @property
    def full_title(self) -> str:
        return self.title

    def footprint(self, shape: Shape, classes: int) -> Footprint | None:
        if self.repository != BertTiny.repository:
            return None
        tokens = min(self.tokens, 40)  # a batch is as long as its longest sentence
        # Nearly all weights are the vocabulary's; the two layers have 400,000.
        return Footprint(4_385_920 + 129 * classes, 1500 * tokens, 800_000 * tokens, operations=306)
