"""FedAvg in plain PyTorch, with resident data: `WORKLOAD THREADS DEVICE`."""

import copy
import sys
import time
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.workloads import TEST_BATCH, Loaded, announce, load, loss_of, optimiser_for
from fedcore.core.spec import Spec
from fedcore.training.flop_meter import FlopCounter


def main(workload: str, threads: str, device: str) -> None:
    torch.set_num_threads(int(threads))
    loaded = load(workload, device)
    local = copy.deepcopy(loaded.network).train()
    with FlopCounter() as counted:  # the first round warms up, so its time is not used
        accuracy = _play_round(loaded, local)
    seconds = [0.0]
    for _ in range(1, loaded.spec.train.rounds):
        began = time.perf_counter()
        accuracy = _play_round(loaded, local)
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    announce(seconds, accuracy, counted.total)


def _play_round(loaded: Loaded, local: nn.Module) -> float:
    """Return the accuracy afterwards, or 0 if the workload is not scored."""
    spec, model, clients, test = loaded
    cohort = [clients[k] for k in torch.randperm(len(clients))[: spec.cohort_size].tolist()]
    samples = sum(len(labels) for _, labels in cohort)
    average = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}
    for inputs, labels in cohort:
        local.load_state_dict(model.state_dict())
        _train(local, inputs, labels, spec)
        for name, value in local.state_dict().items():
            if value.is_floating_point():
                average[name].add_(value, alpha=len(labels) / samples)
    model.load_state_dict(average)
    return _accuracy(model, *test) if test else 0


def _train(model: nn.Module, inputs: Any, labels: Tensor, spec: Spec) -> None:
    train, optimiser = spec.train, optimiser_for(model.parameters(), spec)
    for _ in range(train.epochs):
        for rows in torch.randperm(len(labels), device=labels.device).split(train.batch_size):
            if len(rows) == train.batch_size or not train.drop_last:
                optimiser.zero_grad()
                loss_of(model, inputs[rows], labels[rows]).backward()
                if train.clip:
                    nn.utils.clip_grad_norm_(model.parameters(), train.clip)
                optimiser.step()


@torch.no_grad()
def _accuracy(model: nn.Module, inputs: Tensor, labels: Tensor) -> float:
    logits = torch.cat([model(batch) for batch in inputs.split(TEST_BATCH)])
    return 100 * float((logits.argmax(1) == labels).float().mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
