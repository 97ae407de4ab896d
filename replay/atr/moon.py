"""MOON as ATR-Bench's code has it (Methods/MOON.py, Local/MOONLocal.py)."""

from dataclasses import dataclass, replace

from training_mode import with_frozen_models_in_training_mode

from fedcore.plugin import Client, Job, Moon, Server


@dataclass(frozen=True)
class AtrMoon(Moon):
    """In the first round, a client's previous model is a separately initialised network.

    Client 0's is the one that became the global model. Both frozen models run in training mode.
    """

    name, title = "atr-moon", "MOON"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "previous weights" not in client.memory:
            trainer = server.federation.trainer
            weights = trainer.initial_weights
            if client.id != 0:
                weights = trainer.drawn_weights(server.key(client.id, "own network"))
            first = {"previous weights": weights, "previous statistics": trainer.initial_statistics}
            client = replace(client, memory=first)
        return with_frozen_models_in_training_mode(super().plan(job, client, server), server)
