"""FedAvg in plain PyTorch, with resident data: `WORKLOAD THREADS DEVICE`."""

import copy
import sys
import time

import torch
import torch.nn.functional as F

from benchmarks.workloads import TEST_BATCH, announce, load


def main(workload: str, threads: str, device: str) -> None:
    torch.set_num_threads(int(threads))
    spec, model, clients, (test_inputs, test_labels) = load(workload, device)
    train, local, seconds = spec.train, copy.deepcopy(model), []
    for _ in range(train.rounds):
        began = time.perf_counter()
        cohort = [clients[k] for k in torch.randperm(len(clients))[: spec.cohort_size].tolist()]
        samples = sum(len(labels) for _, labels in cohort)
        average = {name: torch.zeros_like(value) for name, value in model.state_dict().items()}
        for inputs, labels in cohort:
            local.load_state_dict(model.state_dict())
            optimiser = torch.optim.SGD(
                local.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay
            )
            for rows in torch.randperm(len(labels), device=device).split(train.batch_size):
                if len(rows) == train.batch_size:
                    optimiser.zero_grad()
                    F.cross_entropy(local(inputs[rows]), labels[rows]).backward()
                    optimiser.step()
            for name, value in local.state_dict().items():
                average[name].add_(value, alpha=len(labels) / samples)
        model.load_state_dict(average)
        with torch.no_grad():
            logits = torch.cat([model(batch) for batch in test_inputs.split(TEST_BATCH)])
        accuracy = 100 * float((logits.argmax(1) == test_labels).float().mean())
        seconds.append(time.perf_counter() - began)
    announce(seconds, accuracy)


if __name__ == "__main__":
    main(*sys.argv[1:])
