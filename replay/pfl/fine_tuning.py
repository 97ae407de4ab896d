"""Fine-tuning as pFL-Bench's code has it (`finetune` in core/trainers/trainer.py)."""

from dataclasses import dataclass, replace

from own_models import keep, kept, loaded_into, tuning_job

from fedcore.plugin import Client, Fit, Held, Job, Part, Server, Stage, Update, Vectors, tuned


@dataclass(frozen=True)
class PflFineTuning(Part):
    """It takes one to five steps, and tunes in place, so private layers keep all earlier tuning."""

    name, title = "pfl-ft", "FT"
    replays = "pFL-Bench"
    stage, personal = Stage.TUNING, True

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        model = loaded_into(kept("own", Held(client, server)), server).server
        return replace(job, weights=model.weights, statistics=model.statistics)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return update.keeping(keep("own", fit)) if server.federation.private else update

    def before_scoring(self, held: list[list[Held]]) -> list[list[Vectors]]:
        if not held[0][0].server.federation.private:  # the next message overwrites the whole model
            return super().before_scoring(held)
        return [[keep("own", each.server) for each in _tuned(copies)] for copies in held]

    def personalise(self, held: list[Held]) -> list[Held]:
        if not held[0].server.federation.private:
            return _tuned(held)
        return [kept("own", each) for each in held]


def _tuned(held: list[Held]) -> list[Held]:
    held = [loaded_into(kept("own", each), each.server) for each in held]
    return tuned(held, list(map(tuning_job, held)))
