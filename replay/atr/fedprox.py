"""FedProx as ATR-Bench's code has it (Local/FedProxLocal.py)."""

from dataclasses import dataclass

from fedcore.plugin import Client, FedProx, Job, Server


@dataclass(frozen=True)
class AtrFedProx(FedProx):
    """The penalty has a further, fixed factor of 0.01, which makes the method almost FedAvg."""

    name, title = "atr-fedprox", "FedProx"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.pulled_to(server.weights, 0.01 * self.mu)
