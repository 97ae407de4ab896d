from dataclasses import dataclass, replace

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import Client, Server, Step, Update
from fedcore.util.options import Positive


@dataclass(frozen=True)
class FedDyn(Part):
    """Adds (alpha / 2) * ||w - w_global||^2 - <g_k, w> to the loss (Acar et al., ICLR 2021)."""

    name, title = "feddyn", "FedDyn"
    stage, claims = Stage.CORRECTION, (WEIGHTS, LOCAL_STEP)

    alpha: Positive = 0.01

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        job = job.pulled_to(server.weights, self.alpha)
        return job.shifted_by(-client.memory["gradient"]) if "gradient" in client.memory else job

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        gradient = client.memory.get("gradient", 0) - self.alpha * fit.delta
        return replace(update, weight=1).keeping_if_accepted({"gradient": gradient})

    def merge(self, step: Step, server: Server) -> Step:
        present = step.clients / len(server.federation.clients)
        gradient = server.memory.get("gradient", 0) - self.alpha * present * step.delta
        moved = replace(step, delta=step.delta - gradient / self.alpha)
        return moved.remembering({"gradient": gradient})
