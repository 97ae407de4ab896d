from dataclasses import dataclass, replace

import numpy as np

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import NO_SAY, Client, Server, Step, Update


def gradient_mass(job: Job) -> float:
    """a_k: how many plain steps' worth of a constant gradient the local optimiser takes."""
    velocity = mass = 0.0
    for _ in range(job.steps):
        velocity = job.train.momentum * velocity + 1 - job.train.lr * job.pull * mass
        mass += velocity
    return mass


@dataclass(frozen=True)
class FedNova(Part):
    """Steps by (sum p_k a_k) * sum p_k update_k / a_k (Wang et al., NeurIPS 2020).

    Updates travel times a typical a_k, so that attacks and defences meet them at their usual size.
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
