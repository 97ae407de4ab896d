"""Methods that adjust the logits in training for the classes that a client lacks."""

import operator
from dataclasses import dataclass

import numpy as np

from fedcore.core.job import Job
from fedcore.core.part import Part
from fedcore.core.state import Client, Server
from fedcore.util.arrays import Array
from fedcore.util.options import NonNegative, Share


def class_counts(client: Client, server: Server) -> Array:
    return np.bincount(client.samples.labels, minlength=server.federation.spec.dataset.classes)


@dataclass(frozen=True)
class FedRs(Part):
    """Restricted softmax: damps the logits of the classes that a client lacks.

    In training, those logits are multiplied by alpha (Li and Zhan, KDD 2021).
    """

    name, title = "fedrs", "FedRS"
    needs_classes = True

    alpha: Share = 0.5

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        factors = job.weights.new_tensor(np.where(class_counts(client, server), 1, self.alpha))
        return job.with_class_values(operator.mul, factors)


@dataclass(frozen=True)
class FedLc(Part):
    """Logit calibration: demands a larger margin for a client's rare classes.

    In training, tau * count^(-1/4) is subtracted from each class's logit, where count is the
    client's number of samples of that class (Zhang et al., ICML 2022).
    """

    name, title = "fedlc", "FedLC"
    needs_classes = True

    tau: NonNegative = 0.5

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        counts = np.maximum(class_counts(client, server), 1e-5)  # keeps every margin finite
        margins = job.weights.new_tensor(self.tau * counts**-0.25)
        return job.with_class_values(operator.sub, margins)
