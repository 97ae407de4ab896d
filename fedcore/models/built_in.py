"""The models of ATR-Bench and pFL-Bench, with a linear model and an MLP."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from fedcore.core.dataset import Dataset
from fedcore.core.model import Footprint, Model, ModelFiles, Shape
from fedcore.core.spec import Spec
from fedcore.models.pretrained_weights import WithWeights
from fedcore.util.errors import UserError
from fedcore.util.limits import MOST_LAYERS
from fedcore.util.options import Count, ProperShare

if TYPE_CHECKING:
    from torch import nn

    from fedcore.core.network import Classifier


def _dense_weights(*widths: int) -> int:
    """Count the weights and biases of a stack of dense layers with these widths."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


@dataclass(frozen=True)
class Linear(Model):
    """Multinomial logistic regression."""

    name, title = "linear", "Linear"
    reads = ("images", "vectors")

    def learns_features(self) -> bool:
        return False

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        return Footprint(_dense_weights(math.prod(shape), classes), classes)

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

    def check(self, spec: Spec) -> list[str]:
        if len(self.hidden) > MOST_LAYERS:
            raise UserError(
                f"model.hidden: it lists {len(self.hidden):,} layers, over the limit of "
                f"{MOST_LAYERS:,}; list fewer"
            )
        return super().check(spec)

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        return Footprint(_dense_weights(math.prod(shape), *self.hidden, classes), sum(self.hidden))

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Perceptron

        return Perceptron([math.prod(shape), *self.hidden], classes)


@dataclass(frozen=True)
class SimpleCnn(Model):
    """ATR-Bench's network for label skew: two convolutions and five dense layers."""

    name, title = "simple-cnn", "SimpleCNN"
    input_size, colour = 32, True

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        first, second = 6 * (25 * 3 + 1), 16 * (25 * 6 + 1)
        dense = _dense_weights(400, 120, 84, 84, 256, classes)
        flops = 2 * (first * 28**2 + second * 10**2 + dense)
        return Footprint(first + second + dense, 6 * 28**2 + 16 * 10**2, flops, operations=88)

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

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        colours, height, width = shape
        first, second = self.channels
        # Each channel has a 5×5 filter on every input, a bias, and BatchNorm's scale and shift.
        convolutions = first * (25 * colours + 3) + second * (25 * first + 3)
        dense = _dense_weights(second * (height // 4) * (width // 4), self.hidden, classes)
        maps = first * height * width + second * (height // 2) * (width // 2)
        products = 25 * first * (colours + second // 4) * height * width + dense
        return Footprint(convolutions + dense, 2 * maps + self.hidden, 2 * products, operations=45)

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import normalised_convnet

        return normalised_convnet(shape, self.channels, self.hidden, classes)


@dataclass(frozen=True)
class ResNet18(WithWeights):
    """torchvision's residual network (He et al., CVPR 2016)."""

    name, title = "resnet-18", "ResNet-18"
    colour, normalisation = True, "batch"
    _body_weights: ClassVar[int] = 11_166_976  # between the first layer and the head
    _features: ClassVar[int] = 512
    _flops_per_pixel: ClassVar[int] = 1_085_000  # of the first stage's maps
    _operations: ClassVar[int] = 170

    # ATR-Bench's small stem is a 3×3 convolution without stride or pooling: 16 times the work.
    stem: Literal["small", "standard"] = "small"
    size: Annotated[Count, Field(ge=8)] | None = None  # the dataset's own unless given

    @property
    def architecture(self) -> str:
        return self.name.replace("-", "")

    @property
    def input_size(self) -> int | None:
        return self.size

    def check(self, spec: Spec) -> list[str]:
        if self.built_in_option("weights") and self.stem == "small":
            raise UserError("model.weights: they are for the standard stem; set `stem: standard`")
        return super().check(spec)

    def network(self, dataset: Dataset, store: ModelFiles) -> nn.Module:
        network: Any = super().network(dataset, store)
        if self.built_in_option("weights"):
            self.load_pretrained(network.body[1], network.head, store)
        return network

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        kernel, stride = (3, 1) if self.stem == "small" else (7, 4)
        first = 64 * (3 * kernel**2 + 2)
        weights = first + self._body_weights + _dense_weights(self._features, classes)
        # The first stage alone keeps eight maps of 64 channels.
        pixels = (shape[1] // stride) * (shape[2] // stride)
        return Footprint(weights, 8 * 64 * pixels, self._flops_per_pixel * pixels, self._operations)

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import resnet

        return resnet(self.architecture, classes, small_stem=self.stem == "small")


@dataclass(frozen=True)
class ResNet34(ResNet18):
    name, title = "resnet-34", "ResNet-34"
    _body_weights = 21_275_136
    _flops_per_pixel, _operations = 2_264_000, 300


@dataclass(frozen=True)
class ResNet50(ResNet18):
    name, title = "resnet-50", "ResNet-50"
    _body_weights, _features = 23_498_496, 2048
    _flops_per_pixel, _operations = 2_535_000, 415


@dataclass(frozen=True)
class Gin(Model):
    """Two graph isomorphism layers with epsilon 0 (Xu et al., ICLR 2019)."""

    name, title = "gin", "GIN"
    reads, normalisation = ("graph",), "batch"

    hidden: Count = 64
    dropout: ProperShare = 0.5

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        dense = _dense_weights(shape[0], self.hidden, self.hidden, self.hidden, classes)
        weights = dense + 4 * self.hidden  # with two BatchNorm layers
        # A node has few features that are not zero, and a step passes over the other nodes too.
        flops = 4 * _dense_weights(50, self.hidden, self.hidden, self.hidden, classes)
        return Footprint(weights, 5 * self.hidden, flops, operations=80)

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.graph import gin

        return gin(shape[0], self.hidden, self.dropout, classes)


@dataclass(frozen=True)
class Factorisation(Model):
    """A rating is the product of a user's vector and an item's (Koren et al., 2009)."""

    name, title = "mf", "MF"
    reads = ("ratings",)

    rank: Count = 20

    def footprint(self, shape: Shape, classes: int) -> Footprint:
        return Footprint(sum(shape) * self.rank, 2 * self.rank, flops=2 * self.rank)

    def learns_features(self) -> bool:
        return False

    def build(self, shape: Shape, classes: int) -> Classifier:
        from fedcore.models.networks import Factors

        return Factors(shape, self.rank)

    def private(self, network: Classifier, spec: Spec) -> Iterable[nn.Module]:
        tables = list(network.body.children())  # the users' and the items'
        return [tables[getattr(spec.partition, "side", 0)]]  # the one that clients are split by
