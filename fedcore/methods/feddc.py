"""FedDC, which corrects for the drift of each client's model from the global one."""

from dataclasses import dataclass, replace

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import Client, Server, Step, Update
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative


@dataclass(frozen=True)
class FedDc(Part):
    """Tracks each client's drift d_k, and averages w_k + d_k (Gao et al., CVPR 2022).

    The drift is the sum of the client's updates so far. With s_k its size over the mean size, its
    loss gains alpha / (2 * s_k) * ||w_k + d_k - w||^2, and its gradient gains c / s_k - c_k. The
    control variates c and c_k are as in SCAFFOLD, but c is their mean by size.
    """

    name, title = "feddc", "FedDC"
    assumes_sgd = "it reads its control variates off the size of SGD's steps"
    stage, claims = Stage.CORRECTION, (WEIGHTS, LOCAL_STEP)
    broadcasts = ("control",)

    alpha: NonNegative = 0.1

    def start(self, server: Server) -> Server:
        return server.remembering({"control": torch.zeros_like(server.weights)})

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        size = _relative_size(client, server)
        job = job.pulled_to(server.weights - client.memory.get("drift", 0), self.alpha / size)
        return job.shifted_by(server.memory["control"] / size - client.memory.get("control", 0))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        drift = client.memory.get("drift", 0) + fit.delta
        update = replace(update, delta=update.delta + drift, weight=1)
        if not fit.steps:
            return update
        size = _relative_size(client, server)
        change = fit.mean_gradient() - server.memory["control"] / size
        kept = {"drift": drift, "control": client.memory.get("control", 0) + change}
        return update.sending({"control": size * change}).keeping_if_accepted(kept)

    def merge(self, step: Step, server: Server) -> Step:
        change = step.side.get("control", 0) / len(server.federation.clients)
        return step.remembering({"control": server.memory["control"] + change})


def _relative_size(client: Client, server: Server) -> float:
    """Return the client's number of samples over the mean number."""
    return len(client.samples) / server.federation.mean_size
