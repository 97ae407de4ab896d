"""pFedMe as pFL-Bench's code runs it on a graph (core/trainers/trainer_pFedMe.py)."""

from dataclasses import dataclass, replace

from own_models import tuning_job

from fedcore.plugin import (
    Client,
    Held,
    Job,
    NotApplicableError,
    PFedMe,
    Server,
    Spec,
    Tether,
    tuned,
)


@dataclass(frozen=True)
class PflPFedMe(PFedMe):
    """The local model follows θ after every step, and the global model is scored in place of θ.

    `tunes` adds the code's fine-tuning. It runs the same procedure, with θ at the tuning rate.
    """

    name, title = "pfl-pfedme", "pFedMe"
    replays = "pFL-Bench"

    tunes: bool = False

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality != "graph":
            raise NotApplicableError(
                f"method: {self.name} copies the code only for clients with one batch; use a graph"
            )
        return super().check(spec)

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        epochs, rate = job.train.epochs * self.inner_steps, self.personal_lr or job.train.lr
        return self.followed(job.trained_with(epochs=epochs, lr=rate), server)

    def personalise(self, held: list[Held]) -> list[Held]:
        if not self.tunes:
            return held
        return tuned(held, [self.followed(tuning_job(each), each.server) for each in held])

    def followed(self, job: Job, server: Server) -> Job:
        follows = server.federation.spec.train.lr * self.lam
        return replace(job, tether=Tether(1, self.lam, follows))
