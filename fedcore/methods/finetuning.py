from dataclasses import dataclass

from fedcore.core.job import Job
from fedcore.core.part import Part, Stage
from fedcore.core.state import Held
from fedcore.util.options import Natural, Positive


@dataclass(frozen=True)
class FineTuning(Part):
    """Before it is scored, every client takes a few SGD steps on a copy of its model."""

    name, title = "ft", "FT"
    aliases = ("fine-tuning",)
    stage, personal = Stage.TUNING, True

    steps: Natural = 5
    lr: Positive = 0.01

    def personalise(self, held: list[Held]) -> list[Held]:
        if not self.steps:
            return held
        settings = {
            "steps": self.steps,
            "lr": self.lr,
            "optimizer": "sgd",
            "momentum": 0.0,
            "drop_last": False,
        }
        return tuned(held, [each.job("tune").trained_with(**settings) for each in held])


def tuned(held: list[Held], jobs: list[Job]) -> list[Held]:
    fits = held[0].server.federation.trainer.fit(jobs)
    return [h.with_model(fit.weights, fit.statistics) for h, fit in zip(held, fits, strict=True)]
