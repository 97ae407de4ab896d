"""The models that a spec can name. Their networks, which need torch, are in `networks`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from fedcore.component import Component
from fedcore.options import Count

if TYPE_CHECKING:
    from fedcore.models.networks import Classifier

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Model(Component):
    kind = "model"

    input_size: ClassVar[int | None] = None  # images are resized to it; None keeps their own
    colour: ClassVar[bool] = False  # whether a grey image stands for three equal channels

    def build(self, shape: Shape, classes: int) -> Classifier:
        raise NotImplementedError


@dataclass(frozen=True)
class Linear(Model):
    """Multinomial logistic regression on the pixels."""

    name, title = "linear", "Linear"

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Perceptron

        return Perceptron([math.prod(shape)], classes)


@dataclass(frozen=True)
class Mlp(Model):
    """Dense layers with ReLU."""

    name, title = "mlp", "MLP"

    hidden: tuple[Count, ...] = (128,)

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
