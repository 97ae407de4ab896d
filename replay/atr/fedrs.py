"""FedRS as ATR-Bench's code has it (Local/FedRSLocal.py, `fill_blank` in utils/training.py)."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.plugin import Client, FedRs, Job, Server, torch


@dataclass(frozen=True)
class AtrFedRs(FedRs):
    """A logit's factor is alpha + (1 - alpha) * count / largest count.

    The counts of the client's own classes come first and the zeros last, so a factor lands on
    the wrong class when an earlier class is absent. Training leaves out the head's bias, which
    keeps its initial value and still counts when the model is scored.
    """

    name, title = "atr-fedrs", "FedRS"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        classes = server.federation.spec.dataset.classes
        _, present = np.unique(client.samples.labels, return_counts=True)
        counts = np.pad(present, (0, classes - len(present)))
        factors = job.weights.new_tensor(self.alpha + (1 - self.alpha) * counts / counts.max())

        # The head's bias comes last among the weights of the paper's networks.
        bias = job.weights[-classes:]
        frozen = torch.zeros_like(job.weights, dtype=torch.bool)
        frozen[-classes:] = True
        return replace(job, frozen=frozen).with_logits(lambda logits: (logits - bias) * factors)
