"""The back ends that compute the small built-in networks themselves, for many models at once."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.network import Classifier
from fedcore.models.networks import ConvBlock, Perceptron, SmallConvNet
from fedcore.models.unit_features import UnitLength
from fedcore.training.backends.plain import Models, PlainBackend, why_not_batched
from fedcore.util import fused

# Layers without weights or randomness, which treat every row alike whichever model it is for.
_ROW_BY_ROW = (nn.Flatten, nn.Identity, nn.ReLU, nn.GELU, nn.Tanh, nn.Softplus, UnitLength)


class CohortBackend(PlainBackend):
    """Runs many models in each operation, by batched products and grouped convolutions."""

    name, batches, is_thread_safe = "cohort", True, True

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        # It computes the layers itself, so it would ignore a subclass's `forward` or a hook.
        if (
            type(network) not in (Perceptron, SmallConvNet)
            or type(network.body) is not nn.Sequential
        ):
            return "runs linear, mlp and simple-cnn only"
        if reason := why_not_batched(network):
            return reason
        for layer in network.body:
            if not (_is_dense(layer) or type(layer) in (ConvBlock, *_ROW_BY_ROW)):
                return f"cannot run the layer {type(layer).__name__}"
        if not _is_dense(network.head):
            return f"cannot run the head {type(network.head).__name__}"
        return None

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        # A CPU's grouped convolutions are slower than its plain ones.
        return not (device.type == "cpu" and isinstance(network, SmallConvNet))

    def forward(
        self, models: Models, inputs: Tensor, training: bool, shares: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        parameters, features = iter(models.parameters), inputs
        for layer in self.network.body.children():
            if isinstance(layer, nn.Linear):
                features = self.dense(features, next(parameters), next(parameters))
            elif isinstance(layer, ConvBlock):
                weight = next(parameters)
                if features.shape[1] == 1:  # three equal channels, at a third of the work
                    weight = weight.sum(2, keepdim=True)
                features = self.conv_block(features, weight, next(parameters))
            else:
                features = layer(features)
        return features, self.dense(features, *parameters)

    def dense(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        # With the weight on the left, its gradient comes out in its own layout.
        columns = inputs.unflatten(0, (len(weight), -1)).mT
        return torch.baddbmm(bias.unsqueeze(2), weight, columns).mT.flatten(0, 1)

    def conv_block(self, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        models = len(weight)
        side_by_side = images.unflatten(0, (models, -1)).transpose(0, 1).flatten(1, 2)
        out = F.conv2d(side_by_side, weight.flatten(0, 1), bias.flatten(), groups=models)
        out = F.max_pool2d(F.relu(out), 2)
        return out.unflatten(1, (models, -1)).transpose(0, 1).flatten(0, 1)


class FusedBackend(CohortBackend):
    """The cohort back end with our compiled operators for the CPU."""

    name, conv_growth = "fused", 4

    @classmethod
    def refusal(cls, network: Classifier, device: torch.device) -> str | None:
        if reason := super().refusal(network, device):
            return reason
        if device.type != "cpu" or not fused.library():
            return "needs the CPU and a working C compiler"
        return None

    @classmethod
    def is_fast_for(cls, network: Classifier, device: torch.device) -> bool:
        return True

    def dense(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (fused.dense if weight.shape[2] >= fused.WIDEST else super().dense)(
            inputs, weight, bias
        )

    def conv_block(self, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return fused.conv_block(images, weight, bias)


def _is_dense(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear and layer.bias is not None
