"""The workloads' networks for the other contenders, as they are usually written in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from fedcore.data.store import Store
from fedcore.data.tensors import PADDING


def _linear(spec: Any, store: Store) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))


def _simple_cnn(spec: Any, store: Store) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
        *(nn.Linear(84, 84), nn.ReLU(), nn.Linear(84, 256), nn.Linear(256, 10)),
    )


def _cnn(spec: Any, store: Store) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding=2), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 2048), nn.ReLU(), nn.Linear(2048, 10)),
    )


def _resnet(spec: Any, store: Store) -> nn.Module:
    from torchvision.models import resnet18

    network = resnet18(num_classes=10)
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return network


@dataclass
class Graph:
    """A client's nodes: dense features, sparse links with self-loops, and the rows to predict."""

    features: Tensor
    links: Tensor
    rows: Tensor

    def __getitem__(self, positions: Tensor) -> "Graph":
        return replace(self, rows=self.rows[positions])


class _Gin(nn.Module):
    def __init__(self, spec: Any, store: Store) -> None:
        super().__init__()
        hidden = spec.model.hidden
        self.first = nn.Sequential(
            *(nn.Linear(spec.dataset.shape[0], hidden), nn.BatchNorm1d(hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), nn.Dropout(spec.model.dropout), nn.ReLU()),
        )
        self.second = nn.Sequential(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden), nn.ReLU())
        self.head = nn.Linear(hidden, spec.dataset.classes)

    def forward(self, graph: Graph) -> Tensor:
        hidden = self.first(torch.sparse.mm(graph.links, graph.features))
        return self.head(self.second(torch.sparse.mm(graph.links, hidden)))[graph.rows]


class _Bert(nn.Module):
    """Hugging Face's classifier with its defaults. A batch is padded to its own longest text."""

    def __init__(self, spec: Any, store: Store) -> None:
        from transformers import AutoModelForSequenceClassification

        super().__init__()
        folder = store.pretrained(spec.model.pretrained)
        self.model = AutoModelForSequenceClassification.from_pretrained(folder)

    def forward(self, ids: Tensor) -> Tensor:
        ids = ids[:, : int((ids != PADDING).sum(1).max())].long()
        return self.model(input_ids=ids.clamp(min=0), attention_mask=ids != PADDING).logits


def _tiny_transformer(spec: Any, store: Store) -> nn.Module:
    """fedcore's own modules, which are plain PyTorch."""
    return spec.model.network(spec.dataset, store).body


NETWORKS: dict[str, Callable[[Any, Store], nn.Module]] = {
    "linear": _linear,
    "simple-cnn": _simple_cnn,
    "cnn": _cnn,
    "resnet-18": _resnet,
    "gin": _Gin,
    "bert-tiny": _Bert,
    "tiny-transformer": _tiny_transformer,
}
