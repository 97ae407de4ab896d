"""The two workloads, and their data and networks as any PyTorch user would hold them."""

import json
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve

WORKLOADS: dict[str, dict[str, Any]] = {
    "A": {
        "dataset": "fashion-mnist",
        "model": "simple-cnn",
        "train": {"rounds": 4, "epochs": 1, "augment": False},
    },
    "B": {
        "dataset": "fashion-mnist",
        "model": "linear",
        "partition": {"name": "iid", "clients": 1000},
        "train": {
            "rounds": 15,
            "epochs": 1,
            "augment": False,
            "batch_size": 10,
            "sample_rate": 0.2,
        },
    },
}
TEST_BATCH = 250


class Loaded(NamedTuple):
    spec: Spec
    network: nn.Module
    clients: list[tuple[Tensor, Tensor]]
    test: tuple[Tensor, Tensor]


def load(workload: str, device: str) -> Loaded:
    """fedcore's partition, with every image resized and normalised before the clock starts."""
    spec, store = resolve(WORKLOADS[workload]), Store.open()
    data, convolves = store.prepare(spec.dataset), spec.model.name == "simple-cnn"

    def tensors(pixels: Any, labels: Any) -> tuple[Tensor, Tensor]:
        images = (torch.from_numpy(pixels) / 255 - spec.dataset.mean[0]) / spec.dataset.std[0]
        if convolves:
            images = F.interpolate(images, 32, mode="bilinear").repeat(1, 3, 1, 1)
        return images.to(device), torch.from_numpy(labels).to(device)

    inputs, labels, *_ = data.train
    clients = [tensors(inputs[rows], labels[rows]) for rows in store.partition(spec, data).clients]
    torch.manual_seed(0)
    network = _simple_cnn() if convolves else nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
    return Loaded(spec, network.to(device), clients, tensors(data.test.inputs, data.test.labels))


def _simple_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
        *(nn.Linear(84, 84), nn.ReLU(), nn.Linear(84, 256), nn.Linear(256, 10)),
    )


def announce(seconds: list[float], accuracy: float) -> None:
    """A contender's last line of output."""
    print(json.dumps({"seconds": seconds, "accuracy": accuracy}), flush=True)
