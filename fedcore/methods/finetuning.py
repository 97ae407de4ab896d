"""Personalisation by fine-tuning."""

from dataclasses import dataclass

from fedcore.core.job import Job
from fedcore.core.part import Part, Stage
from fedcore.core.state import Held
from fedcore.util.options import Natural, Positive


@dataclass(frozen=True)
class FineTuning(Part):
    """Before it is scored, every client takes a few SGD steps on a copy of its model.

    These are plain steps of size `lr` whatever `train.optimizer` is, and training never sees the
    copy. This is the fine-tuning of pFL-Bench (Chen et al., NeurIPS 2022).
    """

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
    """Train one job for each client, and return the clients holding the trained models."""
    fits = held[0].server.federation.trainer.fit(jobs)
    pairs = zip(held, fits, strict=True)
    return [each.with_model(fit.weights, fit.statistics) for each, fit in pairs]
