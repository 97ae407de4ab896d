"""The models that a spec can name. Their networks need torch, and are imported when built."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from fedcore.component import Component
from fedcore.errors import NotApplicableError
from fedcore.options import Count, ProperShare

if TYPE_CHECKING:
    from torch import nn

    from fedcore.data.datasets import Dataset
    from fedcore.data.formats import Array
    from fedcore.data.store import Store
    from fedcore.models.networks import Classifier
    from fedcore.spec import Spec

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Model(Component):
    kind = "model"

    colour: ClassVar[bool] = False  # whether a grey image stands for three equal channels
    reads: ClassVar[tuple[str, ...]] = ("images",)  # modalities
    # Of its layers. Only batch normalisation has running statistics.
    normalisation: ClassVar[Literal["batch", "layer"] | None] = None

    def check(self, spec: Spec) -> list[str]:
        if (modality := spec.dataset.modality) not in self.reads:
            others = (name for name, each in self.registered().items() if modality in each.reads)
            raise NotApplicableError(
                f"model: {self.name} cannot read {spec.dataset.name}; use {' or '.join(others)}"
            )
        return []

    @property
    def pretrained(self) -> str | None:
        """The Hugging Face repository that it starts from."""
        return None

    def network(self, dataset: Dataset, store: Store) -> Classifier:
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

    def learns_features(self) -> bool:
        return True

    def build(self, shape: Shape, classes: int) -> Classifier:
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Model):
    """Multinomial logistic regression."""

    name, title = "linear", "Linear"
    reads = ("images", "vectors")

    def learns_features(self) -> bool:
        return False

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Perceptron

        return Perceptron([math.prod(shape)], classes)


@dataclass(frozen=True)
class Mlp(Model):
    """Dense layers with ReLU."""

    name, title = "mlp", "MLP"
    reads = ("images", "vectors")

    hidden: tuple[Count, ...] = (128,)

    def learns_features(self) -> bool:
        return bool(self.hidden)

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Perceptron

        return Perceptron([math.prod(shape), *self.hidden], classes)


@dataclass(frozen=True)
class SimpleCnn(Model):
    """ATR-Bench's network for label skew: two convolutions and five dense layers."""

    name, title = "simple-cnn", "SimpleCNN"
    input_size, colour = 32, True

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import SmallConvNet

        return SmallConvNet(classes)


@dataclass(frozen=True)
class Cnn(Model):
    """pFL-Bench's network: two convolutions with BatchNorm, and two dense layers."""

    name, title = "cnn", "CNN"
    normalisation = "batch"

    channels: tuple[Count, Count] = (32, 64)
    hidden: Count = 512

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import normalised_convnet

        return normalised_convnet(shape, self.channels, self.hidden, classes)


@dataclass(frozen=True)
class ResNet18(Model):
    """torchvision's, never pretrained (He et al., CVPR 2016)."""

    name, title = "resnet-18", "ResNet-18"
    colour, normalisation = True, "batch"

    # ATR-Bench's small stem is a 3×3 convolution without stride or pooling: 16 times the work.
    stem: Literal["small", "standard"] = "small"
    size: Annotated[Count, Field(ge=8)] | None = None  # the dataset's own unless given

    @property
    def input_size(self) -> int | None:
        return self.size

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import resnet

        return resnet(self.name.replace("-", ""), classes, small_stem=self.stem == "small")


@dataclass(frozen=True)
class ResNet34(ResNet18):
    name, title = "resnet-34", "ResNet-34"


@dataclass(frozen=True)
class ResNet50(ResNet18):
    name, title = "resnet-50", "ResNet-50"


@dataclass(frozen=True)
class Gin(Model):
    """Two graph isomorphism layers with epsilon 0 (Xu et al., ICLR 2019)."""

    name, title = "gin", "GIN"
    reads, normalisation = ("graph",), "batch"

    hidden: Count = 64
    dropout: ProperShare = 0.5

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.graph import gin

        return gin(shape[0], self.hidden, self.dropout, classes)


@dataclass(frozen=True)
class Factorisation(Model):
    """A rating is the product of a user's vector and an item's (Koren et al., 2009)."""

    name, title = "mf", "MF"
    reads = ("ratings",)

    rank: Count = 20

    def learns_features(self) -> bool:
        return False

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Factors

        return Factors(shape, self.rank)

    def private(self, network: Classifier, spec: Spec) -> Iterable[nn.Module]:
        return [list(network.body.children())[getattr(spec.partition, "side", 0)]]


@dataclass(frozen=True)
class BertTiny(Model):
    """Pretrained, with 2 layers of width 128 (Turc et al., 2019), and a new head."""

    name, title = "bert-tiny", "BERT-Tiny"
    reads, normalisation = ("text",), "layer"

    tokens: Annotated[Count, Field(ge=3, le=512)] = 128  # a text is cut here

    @property
    def pretrained(self) -> str:
        return "google/bert_uncased_L-2_H-128_A-2"

    def network(self, dataset: Dataset, store: Store) -> Classifier:
        from fedcore.models.text import TextClassifier

        return TextClassifier(store.pretrained(self.pretrained), dataset.classes)

    def encoded(self, inputs: Array, store: Store) -> Array:
        from fedcore.models.text import tokenised

        return tokenised(inputs, store.pretrained(self.pretrained), self.tokens)
