"""FedNova as ATR-Bench's code has it (Local/FedNovaLocal.py, Sever/FedNovaSever.py)."""

from dataclasses import dataclass, replace

from fedcore.plugin import Client, FedNova, Fit, Server, Step, Update, gradient_mass


@dataclass(frozen=True)
class AtrFedNova(FedNova):
    """Clients count by their number of batches, and normalisation statistics are rescaled too.

    The code's ResNets list every tensor under two names, and its server subtracts the step in
    place once for each name. `twice` copies that. A rescaled variance can turn negative.
    """

    name, title = "atr-fednova", "FedNova"
    replays = "ATR-Bench"

    twice: bool = False

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        update = super().report(replace(update, weight=fit.job.batches), fit, client, server)
        scale = server.memory["typical mass"] / (gradient_mass(fit.job) or 1)
        return replace(update, statistics=server.statistics.lerp(fit.statistics, scale))

    def merge(self, step: Step, server: Server) -> Step:
        mass, weight = step.side["mass"]
        scale = mass / weight / server.memory["typical mass"]
        if self.twice:
            scale = 2 * scale
        statistics = server.statistics.lerp(step.statistics, scale)
        return replace(step, delta=scale * step.delta, statistics=statistics)
