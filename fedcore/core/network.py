"""The shape that every network has inside the engine."""

from torch import Tensor, nn


class Classifier(nn.Module):
    """A body that makes features and a head that makes logits; methods may use both."""

    def __init__(self, body: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.body, self.head = body, head

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(inputs)
        return features, self.head(features)
