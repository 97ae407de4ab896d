"""COPA's changes to a network: a head for each client, and hybrid normalisation."""

import copy

import torch
from torch import Tensor, nn

from fedcore.core.network import Classifier


class Heads(nn.ModuleList):
    """Applies several heads, and returns logits of shape (samples, heads, classes)."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.stack([head(features) for head in self], dim=1)


class MeanOfHeads(nn.Module):
    def forward(self, logits: Tensor) -> Tensor:
        return logits.mean(1)


class HybridNorm(nn.BatchNorm2d):
    """Normalises by learnt blends of the batch's and the image's own mean and variance."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.blend = nn.Parameter(torch.zeros(2))  # logits of the batch's two shares

    def forward(self, input: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        own_variance, own_mean = torch.var_mean(input, (2, 3), correction=0, keepdim=True)
        mean, variance = self.running_mean, self.running_var
        if self.training:
            variance, mean = torch.var_mean(input, (0, 2, 3), correction=0)
            count = input.numel() / len(mean)
            self.running_mean.data.lerp_(mean.detach().float(), self.momentum)
            self.running_var.data.lerp_(
                variance.detach().float() * count / (count - 1), self.momentum
            )
        mean_share, variance_share = self.blend.sigmoid()
        mean = mean_share * mean[:, None, None] + (1 - mean_share) * own_mean
        variance = variance_share * variance[:, None, None] + (1 - variance_share) * own_variance
        scale = self.weight[:, None, None] * (variance + self.eps).rsqrt()
        return (input - mean) * scale + self.bias[:, None, None]


def with_heads(network: Classifier, count: int, hybrid: bool) -> Classifier:
    """Return the network with `count` copies of its head, whose logits are its features.

    With `hybrid`, its BatchNorm layers are replaced by HybridNorm, in place.
    """
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if hybrid and type(child) is nn.BatchNorm2d:
                setattr(parent, name, HybridNorm(child.num_features))
    heads = Heads(copy.deepcopy(network.head) for _ in range(count))
    return Classifier(nn.Sequential(network.body, heads), MeanOfHeads())
