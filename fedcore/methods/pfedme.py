"""pFedMe, which personalises through the Moreau envelope of each client's loss."""

from dataclasses import dataclass, replace

from fedcore.core.job import Job, Tether
from fedcore.core.part import LOCAL_STEP, SCORED_MODEL, Part
from fedcore.core.state import Client, Held, Server, Step
from fedcore.methods.finetuning import tuned
from fedcore.util.options import Count, NonNegative, Positive


@dataclass(frozen=True)
class PFedMe(Part):
    """Trains a personal model theta, which the shared model follows (Dinh et al., NeurIPS 2020).

    On each batch, theta takes `inner_steps` steps on the loss + (lam / 2) * ||theta - w_k||^2, and
    then w_k moves by lr * lam * (theta - w_k). The server multiplies the aggregate by beta. Every
    client is scored with a theta that it derives from the global model on one batch.
    """

    name, title = "pfedme", "pFedMe"
    assumes_sgd = "its local model moves by a gradient step of size lr"
    claims, personal = (LOCAL_STEP, SCORED_MODEL), True

    lam: Positive = 15.0
    inner_steps: Count = 3
    personal_lr: Positive | None = None  # the shared model's rate unless given
    beta: NonNegative = 1.0

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return self._tethered(job, follows=job.train.lr * self.lam)

    def merge(self, step: Step, server: Server) -> Step:
        return replace(step, delta=self.beta * step.delta)

    def personalise(self, held: list[Held]) -> list[Held]:
        jobs = (each.job("derive").trained_with(steps=1, drop_last=False) for each in held)
        return tuned(held, [self._tethered(job, follows=1) for job in jobs])

    def _tethered(self, job: Job, follows: float) -> Job:
        """Return the job that trains theta. After each batch, w_k moves `follows` of the way."""
        job = job.trained_with(lr=self.personal_lr or job.train.lr)
        return replace(job, tether=Tether(self.inner_steps, self.lam, follows))
