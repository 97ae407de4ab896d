"""FedDyn, which regularises each client so that its optimum agrees with the global one."""

from dataclasses import dataclass, replace

from fedcore.core.job import Fit, Job
from fedcore.core.part import LOCAL_STEP, WEIGHTS, Part, Stage
from fedcore.core.state import Client, Server, Step, Update
from fedcore.util.options import Positive


@dataclass(frozen=True)
class FedDyn(Part):
    """Dynamic regularisation (Acar et al., ICLR 2021).

    The local loss gains (alpha / 2) * ||w_k - w||^2 - <g_k, w_k>, and after training g_k falls by
    alpha * delta_k. The new global model is mean(w_k) - g / alpha, where g is the mean of g_k over
    all clients, sampled or not.
    """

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
        participation = step.clients / len(server.federation.clients)
        gradient = server.memory.get("gradient", 0) - self.alpha * participation * step.delta
        moved = replace(step, delta=step.delta - gradient / self.alpha)
        return moved.remembering({"gradient": gradient})
