"""The PyTorch modules that the models build. All have PyTorch's default initialisation."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.util.errors import UserError


class Wrapped(Classifier):
    """Makes a Classifier of any module that returns logits, without changing that module.

    The whole module is the `body`. Its last dense layer is also the `head`, whose input is the
    features. Without a dense layer, the head is the last layer that has weights.
    """

    def __init__(self, model: nn.Module) -> None:
        nn.Module.__init__(self)
        self.body = model
        layers = dict(model.named_modules(prefix="body"))
        weighted = [name for name, layer in layers.items() if list(layer.parameters(False))]
        dense = [name for name, layer in layers.items() if isinstance(layer, nn.Linear)]
        self._head_name = (dense or weighted or ["body"])[-1]
        self.has_features, self.has_new_head = bool(dense), False

    @property
    def head(self) -> nn.Module:  # type: ignore[override]
        return self.get_submodule(self._head_name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "head":  # a new head has to go where the model will call it
            self.set_submodule(self._head_name, value)
            self.has_new_head = True
        else:
            super().__setattr__(name, value)

    def tensors_of(self, layer: nn.Module) -> list[Tensor]:
        tensors = super().tensors_of(layer)
        if layer is not self.body or layer is self.head:
            return tensors
        in_head = set(map(id, super().tensors_of(self.head)))
        return [tensor for tensor in tensors if id(tensor) not in in_head]

    def logits(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        # The hook lasts for this call only, so that the user's module is left as it was.
        with self.head.register_forward_pre_hook(lambda _, given: seen.extend(given[:1])):
            logits = self.logits(inputs)
        features = seen[-1] if seen and self.has_features else logits
        if features.ndim > 2:  # a row for each token
            features = features.flatten(1, -2).mean(1)
        return features, logits


def _dense(widths: list[int]) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]


class Perceptron(Classifier):
    """Dense layers with ReLU. `widths` starts with the size of the flattened input."""

    def __init__(self, widths: list[int], classes: int) -> None:
        body = nn.Sequential(nn.Flatten(), *_dense(widths))
        super().__init__(body, nn.Linear(widths[-1], classes))


class ConvBlock(nn.Conv2d):
    """A 5×5 convolution, ReLU and 2×2 max-pool. A grey input stands for three equal channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 5)

    def forward(self, input: Tensor) -> Tensor:
        images = input.expand(-1, self.in_channels, -1, -1)
        return F.max_pool2d(F.relu(super().forward(images)), 2)


class SmallConvNet(Classifier):
    """The network of `simple-cnn`, for images of 32×32 pixels."""

    def __init__(self, classes: int) -> None:
        blocks = (ConvBlock(3, 6), ConvBlock(6, 16))
        body = nn.Sequential(*blocks, nn.Flatten(), *_dense([400, 120, 84, 84]), nn.Linear(84, 256))
        super().__init__(body, nn.Linear(256, classes))


def normalised_convnet(
    shape: tuple[int, ...], widths: tuple[int, int], hidden: int, classes: int
) -> Classifier:
    """Return the network of `cnn`. `widths` has the channels of its two convolutions."""
    channels, height, width = shape
    body = nn.Sequential()
    for inputs, outputs in pairwise((channels, *widths)):
        # Pooling before the ReLU gives the same values for a quarter of its work.
        convolution = nn.Conv2d(inputs, outputs, 5, padding=2)
        body.extend([convolution, nn.BatchNorm2d(outputs), nn.MaxPool2d(2), nn.ReLU()])
    body.extend([nn.Flatten(), *_dense([widths[1] * (height // 4) * (width // 4), hidden])])
    return Classifier(body, nn.Linear(hidden, classes))


class Factors(Classifier):
    """Embeds a user and an item. The only logit, their inner product, is the predicted rating."""

    def __init__(self, counts: tuple[int, ...], rank: int) -> None:
        tables = (nn.Embedding(n, rank, _weight=0.1 * torch.randn(n, rank)) for n in counts)
        super().__init__(nn.ModuleList(tables), nn.Identity())

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        user, item = (table(ids) for table, ids in zip(self.body.children(), inputs.T, strict=True))
        return user, torch.bmm(user[:, None], item[:, :, None])[:, 0]


class GreyToColour(nn.Module):
    """Turns a grey image into three equal channels, and leaves a colour image as it is."""

    def forward(self, images: Tensor) -> Tensor:
        return images.expand(-1, 3, -1, -1) if images.shape[1] == 1 else images


def resnet(name: str, classes: int, small_stem: bool) -> Classifier:
    from torchvision.models import get_model

    body = get_model(name, weights=None, num_classes=classes)
    if small_stem:
        body.conv1, body.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    for layer in body.modules():
        if isinstance(layer, nn.Conv2d):  # torchvision's own initialisation is not ATR-Bench's
            layer.reset_parameters()
    head, body.fc = body.fc, nn.Identity()
    return Classifier(nn.Sequential(GreyToColour(), body), head)


class TorchvisionNetwork(Wrapped):
    """One of torchvision's networks. It is tried once, to refuse a size that it cannot take."""

    def __init__(self, name: str, size: int, classes: int) -> None:
        from torchvision.models import get_model

        options: dict[str, object] = {"image_size": size} if name.startswith("vit") else {}
        if name in ("googlenet", "inception_v3"):  # one output, as the others have
            options = {"aux_logits": False, "init_weights": True}
        try:
            super().__init__(get_model(name, weights=None, num_classes=classes, **options))
            self.eval()(torch.zeros(1, 3, size, size))
        except (RuntimeError, ValueError, AssertionError):
            raise UserError(f"model.size: {name} cannot take {size} pixels; try 224") from None

    def logits(self, inputs: Tensor) -> Tensor:
        return self.body(inputs.expand(-1, 3, -1, -1))
