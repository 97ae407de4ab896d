"""FedNova, which corrects for clients that take unequal numbers of local steps."""

from dataclasses import dataclass, replace

import numpy as np

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import NO_SAY, Client, Server, Step, Update


def gradient_mass(job: Job) -> float:
    """Return a_k, the job's effective number of steps.

    It is how far the job would move under a constant gradient, in units of one plain SGD step.
    Momentum raises it, and a proximal term lowers it.
    """
    velocity = mass = 0.0
    for _ in range(job.steps):
        velocity = job.train.momentum * velocity + 1 - job.train.lr * job.pull * mass
        mass += velocity
    return mass


@dataclass(frozen=True)
class FedNova(Part):
    """Divides each update by its effective number of steps a_k (Wang et al., NeurIPS 2020).

    The server's step is sum(p_k * a_k) * sum(p_k * delta_k / a_k). Clients multiply what they send
    by a typical a_k and the server divides by it again, so that attacks and defences see updates of
    the usual size.
    """

    name, title = "fednova", "FedNova"
    assumes_sgd = "it normalises an update by SGD's sum of gradients"
    stage, claims = Stage.WEIGHTING, (WEIGHTS, LOCAL_STEP)

    def start(self, server: Server) -> Server:
        clients = server.federation.clients
        masses = [gradient_mass(server.job(samples)) for samples in clients]
        typical = np.average(masses, weights=[len(samples) for samples in clients])
        return server.remembering({"typical mass": server.weights.new_tensor(typical)})

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        mass = gradient_mass(fit.job)
        weight = update.weight if fit.steps else NO_SAY
        return replace(
            update.sending({"mass": update.delta.new_tensor([weight * mass, weight])}),
            delta=update.delta * (server.memory["typical mass"] / (mass or 1)),
            weight=weight,
        )

    def merge(self, step: Step, server: Server) -> Step:
        mass, weight = step.side["mass"]
        return replace(step, delta=step.delta * (mass / weight / server.memory["typical mass"]))
