"""SCAFFOLD as ATR-Bench's code has it (Local/ScaffoldLocal.py, Sever/ScaffoldSever.py)."""

from dataclasses import dataclass, replace

from fedcore.plugin import Client, Job, Scaffold, Server, Step


@dataclass(frozen=True)
class AtrScaffold(Scaffold):
    """Clients train without weight decay or momentum, and clip the gradient's norm at 100.

    The server's rate also applies to the normalisation statistics.
    """

    name, title = "atr-scaffold", "SCAFFOLD"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        job = job.trained_with(weight_decay=0.0, momentum=0.0, clip=100.0)
        return super().plan(job, client, server)

    def merge(self, step: Step, server: Server) -> Step:
        statistics = server.statistics.lerp(step.statistics, self.server_lr)
        return replace(super().merge(step, server), statistics=statistics)
