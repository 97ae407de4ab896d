"""Ditto, which trains a personal model beside the shared one."""

from dataclasses import dataclass

from fedcore.core.job import Fit, Job
from fedcore.core.part import SCORED_MODEL, Part
from fedcore.core.state import Client, Held, Server, Update
from fedcore.util.options import Count, NonNegative, Positive


@dataclass(frozen=True)
class Ditto(Part):
    """Each client also trains a personal model v, and is scored with it (Li et al., ICML 2021).

    The loss of v gains (lam / 2) * ||v - w||^2, where w is the global model that the client
    received. The shared model trains as usual. A client that has never trained is scored with w.
    """

    name, title = "ditto", "Ditto"
    claims, personal = (SCORED_MODEL,), True

    lam: NonNegative = 0.1
    personal_lr: Positive | None = None  # the shared model's rate unless given
    personal_epochs: Count = 1

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        own = Held(client, server).with_kept_model("personal").job("personal")
        own = own.trained_with(
            lr=self.personal_lr or job.train.lr, epochs=self.personal_epochs, steps=None
        )
        return job.accompanied_by(own.pulled_to(server.weights, self.lam))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        own = fit.companion("personal")
        return update.keeping(
            {"personal weights": own.weights, "personal statistics": own.statistics}
        )

    def personalise(self, held: list[Held]) -> list[Held]:
        return [each.with_kept_model("personal") for each in held]
