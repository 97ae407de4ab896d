"""FedProx, which keeps each client's model near the global one."""

from dataclasses import dataclass

from fedcore.core.job import Job
from fedcore.core.part import Part
from fedcore.core.state import Client, Server
from fedcore.util.options import NonNegative


@dataclass(frozen=True)
class FedProx(Part):
    """Adds the proximal term (mu / 2) * ||w_k - w||^2 to the local loss (Li et al., MLSys 2020)."""

    name, title = "fedprox", "FedProx"

    mu: NonNegative = 0.01

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.pulled_to(server.weights, self.mu)
