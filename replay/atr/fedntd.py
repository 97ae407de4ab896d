"""FedNTD as ATR-Bench's code has it (Local/FedNTDLocal.py)."""

from dataclasses import dataclass, replace

from training_mode import with_frozen_models_in_training_mode

from fedcore.plugin import Client, FedNtd, Fit, Job, Server, Update


@dataclass(frozen=True)
class AtrFedNtd(FedNtd):
    """Client 1 trains in every client's turn, and the others send back the global model.

    Each turn goes on from the last with a new optimiser. The teacher runs in training mode.
    The code shuffles the domains before it numbers their clients, so `domain_order` names them
    in the order that its seed gives.
    """

    name, title = "atr-fedntd", "FedNTD"
    replays = "ATR-Bench"

    domain_order: tuple[str, ...] | None = None

    def trained_client(self, server: Server) -> int:
        if self.domain_order is None:
            return 1
        spec = server.federation.spec
        sources = [name for name in spec.dataset.names if name != spec.partition.target]
        shuffled = [name for name in self.domain_order if name in sources]
        return sources.index(shuffled[1])

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if client.id != self.trained_client(server):
            return job.trained_with(epochs=0, steps=None)
        return with_frozen_models_in_training_mode(super().plan(job, client, server), server)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        if client.id != self.trained_client(server):
            return update
        for turn in range(1, server.federation.spec.cohort_size):
            key = server.key(client.id, "turn", turn)
            job = replace(fit.job, weights=fit.weights, statistics=fit.statistics, key=key)
            (fit,) = server.federation.trainer.fit([job])
        return replace(update, delta=fit.weights - server.weights, statistics=fit.statistics)
