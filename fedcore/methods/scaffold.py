"""SCAFFOLD, which corrects client drift with control variates."""

from dataclasses import dataclass, replace

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import Client, Server, Step, Update
from fedcore.util.lazy import torch
from fedcore.util.options import Positive


@dataclass(frozen=True)
class Scaffold(Part):
    """Adds c - c_k to every local gradient (Karimireddy et al., ICML 2020).

    c_k is the client's mean gradient, before that correction, in its last round, and c is the mean
    of all clients' c_k. Without momentum this is the paper's option II; unlike that formula, it
    stays right with momentum. The server steps by server_lr times the unweighted mean update.
    """

    name, title = "scaffold", "SCAFFOLD"
    assumes_sgd = "it reads its control variates off the size of SGD's steps"
    stage, claims = Stage.CORRECTION, (WEIGHTS, LOCAL_STEP)
    broadcasts = ("control",)

    server_lr: Positive = 0.25

    def start(self, server: Server) -> Server:
        return server.remembering({"control": torch.zeros_like(server.weights)})

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.shifted_by(server.memory["control"] - client.memory.get("control", 0))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        update = replace(update, weight=1)
        if not fit.steps:
            return update
        change = fit.mean_gradient() - server.memory["control"]
        control = client.memory.get("control", 0) + change
        return update.sending({"control": change}).keeping_if_accepted({"control": control})

    def merge(self, step: Step, server: Server) -> Step:
        change = step.side.get("control", 0) / len(server.federation.clients)
        moved = replace(step, delta=self.server_lr * step.delta)
        return moved.remembering({"control": server.memory["control"] + change})
