"""The models that a spec can name. Their networks, which need torch, are in `networks`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from fedcore.component import Component
from fedcore.options import Count

if TYPE_CHECKING:
    from fedcore.models.networks import Classifier

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Model(Component):
    kind = "model"

    colour: ClassVar[bool] = False  # whether a grey image stands for three equal channels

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
    """Multinomial logistic regression on the pixels."""

    name, title = "linear", "Linear"

    def learns_features(self) -> bool:
        return False

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Perceptron

        return Perceptron([math.prod(shape)], classes)


@dataclass(frozen=True)
class Mlp(Model):
    """Dense layers with ReLU."""

    name, title = "mlp", "MLP"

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
class ResNet18(Model):
    """torchvision's, never pretrained (He et al., CVPR 2016)."""

    name, title = "resnet-18", "ResNet-18"
    colour = True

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
