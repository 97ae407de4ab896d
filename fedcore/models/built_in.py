"""The papers' models, and two simple ones."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from fedcore.models.base import Model, Shape
from fedcore.options import Count, ProperShare

if TYPE_CHECKING:
    from torch import nn

    from fedcore.models.networks import Classifier
    from fedcore.spec import Spec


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
