"""One single-threaded worker of FedAvg in pfl: `WORKLOAD DEVICE`. `launch.pfl` starts them."""

import itertools
import sys
import time
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.central_evaluation import CentralEvaluationCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel

from benchmarks.workloads import TEST_BATCH, announce, load, loss_of, optimiser_for


class TimedEvaluation(CentralEvaluationCallback):
    def on_train_begin(self, *, model: Any) -> Metrics:
        metrics = super().on_train_begin(model=model)
        self.ends = [time.perf_counter()]
        return metrics

    def after_central_iteration(self, *arguments: Any, **options: Any) -> tuple[bool, Metrics]:
        stop, self.latest = super().after_central_iteration(*arguments, **options)
        self.ends.append(time.perf_counter())
        return stop, self.latest


def main(workload: str, device: str) -> None:
    torch.set_num_threads(1)
    spec, network, clients, test = load(workload, device)
    train = spec.train

    def shuffled(client: int) -> Dataset:
        inputs, labels = clients[client]
        spare = len(labels) % train.batch_size if train.drop_last else 0
        rows = torch.randperm(len(labels))[spare:]
        return Dataset((inputs[rows], labels[rows]))

    @torch.no_grad()
    def metrics(inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, Weighted]:
        right = int((network(inputs).argmax(-1) == labels).sum())
        return {"accuracy": Weighted(100 * right, labels.numel())}

    def loss(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return loss_of(network.train(), inputs, labels)

    def local(parameters: Any, lr: float) -> torch.optim.Optimizer:
        return optimiser_for(parameters, spec)

    network.loss, network.metrics = loss, metrics
    model = PyTorchModel(network, local, torch.optim.SGD(network.parameters(), lr=1))
    # Given the sizes, pfl balances the clients over its workers.
    sizes = {client: len(labels) for client, (_, labels) in enumerate(clients)}
    data = FederatedDataset(shuffled, get_user_sampler("minimize_reuse", list(sizes)), sizes)
    scoring = NNEvalHyperParams(local_batch_size=TEST_BATCH)
    # A workload that is not scored still needs the callback's clock, so it scores two samples.
    evaluation = TimedEvaluation(Dataset(test or [each[:2] for each in clients[0]]), scoring)
    FederatedAveraging().run(
        # Clients score their own data in the first round only, which is not counted.
        NNAlgorithmParams(train.rounds, train.rounds, spec.cohort_size, None),
        SimulatedBackend(data, None, [WeightByDatapoints()]),
        model,
        NNTrainHyperParams(
            local_num_epochs=train.epochs,
            local_learning_rate=train.lr,
            local_batch_size=train.batch_size,
            local_max_grad_norm=train.clip,
        ),
        scoring,
        [evaluation],
        send_metrics_to_platform=False,
    )
    accuracy = next(value for name, value in evaluation.latest if "accuracy" in str(name))
    seconds = [end - start for start, end in itertools.pairwise(evaluation.ends)]
    announce(seconds, accuracy.overall_value)


if __name__ == "__main__":
    main(*sys.argv[1:])
