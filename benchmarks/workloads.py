"""The workloads as run specs, and their data as any PyTorch user would hold it in memory."""

import json
import resource
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchmarks.launch import megabytes
from benchmarks.networks import NETWORKS, Graph
from fedcore.core.language import TRACE
from fedcore.core.samples import Samples
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.data.subgraph import Nodes
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up

_ONE_PASS = {"epochs": 1, "augment": False}
# Only the last round is scored, and on a few samples, so the median round is one of training.
_UNSCORED = {"eval_every": 1000, "eval_samples": 1}
_PFL = _UNSCORED | {"epochs": 1, "unseen": 0, "patience": None}

WORKLOADS: dict[str, dict[str, Any]] = {
    "A": {"dataset": "fashion-mnist", "model": "simple-cnn", "train": _ONE_PASS | {"rounds": 4}},
    "B": {
        "dataset": "fashion-mnist",
        "model": "linear",
        "partition": {"name": "iid", "clients": 1000},
        "train": _ONE_PASS | {"rounds": 15, "batch_size": 10, "sample_rate": 0.2},
    },
    "C": {
        "dataset": "fashion-mnist",
        "model": {"name": "cnn", "hidden": 2048},
        "partition": {"name": "iid", "clients": 375},  # 160 samples each, which are 5 steps
        "train": _ONE_PASS
        | _UNSCORED
        | {"rounds": 4, "batch_size": 32, "sample_rate": 0.027, "lr": 0.05, "clip": 5}
        | {"momentum": 0, "weight_decay": 0},
    },
    "D": {
        "dataset": "fashion-mnist",
        "model": {"name": "resnet-18", "size": 32},
        "partition": {"name": "iid", "clients": 750},  # 80 samples each, which are 5 steps
        "train": _ONE_PASS | _UNSCORED | {"rounds": 3, "batch_size": 16, "sample_rate": 0.003},
    },
    "GIN": {"dataset": "pubmed", "train": _PFL | {"rounds": 21, "epochs": 3}},
    "BERT-Tiny": {
        "dataset": "sst-2",
        "partition": {"name": "iid", "clients": 50},
        "train": _PFL | {"rounds": 4, "sample_rate": 0.04, "lr": 0.05},
    },
    "tiny-transformer": {
        "dataset": "chain-arithmetic",
        "train": _UNSCORED | {"rounds": 5, "epochs": 1},
        "measure": {"self_consistency": False, "validation": False},
    },
}
SCORED = ("A", "B")  # these score the whole test set in every round
NOT_IN_PFL = ("GIN",)  # pfl slices a client's data into batches, which would cut a graph
TEST_BATCH = 250
NO_LOSS = -100  # the label that cross-entropy ignores


class Loaded(NamedTuple):
    spec: Spec
    network: nn.Module
    clients: list[tuple[Any, Tensor]]
    test: tuple[Tensor, Tensor] | None


def load(workload: str, device: str) -> Loaded:
    """Return fedcore's partition, with every input prepared before the clock starts."""
    store = Store.open()
    start = set_up(resolve(WORKLOADS[workload]), store, torch.device(device))
    federation = start.state.server.federation
    spec = federation.spec
    torch.manual_seed(0)
    network = NETWORKS[spec.model.name](spec, store).to(device)
    clients = [_in_memory(samples, spec) for samples in federation.clients]
    test = _in_memory(federation.test, spec) if workload in SCORED else None
    return Loaded(spec, network, clients, test)


def _in_memory(samples: Samples, spec: Spec) -> tuple[Any, Tensor]:
    device = samples.source.device
    inputs = samples.source.take(torch.from_numpy(samples.rows).to(device))
    labels = torch.from_numpy(samples.labels).to(device)
    if isinstance(inputs, Nodes):
        return Graph(
            inputs.graph.features.to_dense(), inputs.graph.neighbourhoods, inputs.rows
        ), labels
    if spec.procedure.writes_text:
        ids, parts = inputs.unbind(1)
        return ids[:, :-1], ids.where(parts == TRACE, NO_LOSS)[:, 1:]
    if spec.model.name in ("simple-cnn", "resnet-18"):  # they take three equal channels
        inputs = inputs.expand(-1, 3, -1, -1)
    return inputs.clone(memory_format=torch.contiguous_format), labels


def loss_of(network: nn.Module, inputs: Any, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy of the samples, or of the tokens."""
    return nn.functional.cross_entropy(network(inputs).flatten(0, -2), labels.flatten())


def optimiser_for(parameters: Any, spec: Spec) -> torch.optim.Optimizer:
    train = spec.train
    if train.optimizer == "adam":
        return torch.optim.Adam(parameters, train.lr, weight_decay=train.weight_decay)
    return torch.optim.SGD(parameters, train.lr, train.momentum, weight_decay=train.weight_decay)


def announce(seconds: list[float], accuracy: float, flops: float = 0) -> None:
    """Print a contender's last line of output."""
    peak_mb = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    told = {"rounds": seconds[1:], "accuracy": accuracy, "peak_mb": peak_mb, "flops": flops}
    print(json.dumps(told), flush=True)
