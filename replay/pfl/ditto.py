"""Ditto as pFL-Bench's code has it (core/trainers/trainer_Ditto.py)."""

from dataclasses import dataclass, replace

from own_models import TUNING_RATE, keep, kept, loaded_into, tuning_steps

from fedcore.plugin import Client, Ditto, Fit, Held, Job, Server, Update, Vectors, tuned

ON_PERSONAL = "last trained the personal model"


@dataclass(frozen=True)
class PflDitto(Ditto):
    """With one batch or one epoch, only the personal model trains, and the client uploads it.

    The next message then overwrites that model, and leaves the shared copy, to which the penalty
    pulls, out of date until the client has been scored. Both models start from the client's own
    random weights, with which a client that has never trained is scored. `tunes` adds the code's
    fine-tuning, which trains the personal model in place, with the penalty.
    """

    name, title = "pfl-ditto", "Ditto"
    replays = "pFL-Bench"

    tunes: bool = False

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        personal, shared = on_receipt(Held(client, server))
        batches, epochs = job.batches, job.train.epochs
        steps = 2 * batches * (epochs + 1)
        if server.federation.spec.dataset.modality == "graph":  # the code counts steps there
            steps = 2 * epochs + 1
        shared_steps = (epochs - 1) * (batches - 1)
        own = self.personal_job(
            personal, shared, steps - shared_steps, self.personal_lr, "personal"
        )
        if not shared_steps:
            return own
        return shared.job("train").trained_with(steps=shared_steps).accompanied_by(own)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        if fit.companions:
            models = keep("personal", fit.companions[0]) | keep("shared", fit)
        else:
            _, shared = on_receipt(Held(client, server))
            models = keep("personal", fit) | keep("shared", shared.server)
        on_personal = fit.weights.new_tensor(float(not fit.companions))
        uploaded = replace(update, delta=fit.weights - server.weights)
        return uploaded.keeping({**models, ON_PERSONAL: on_personal})

    def before_scoring(self, held: list[list[Held]]) -> list[list[Vectors]]:
        (copies,) = held
        personal, shared = map(list, zip(*map(on_receipt, copies), strict=True))
        if self.tunes:
            jobs = []
            for own, anchor in zip(personal, shared, strict=True):
                steps = tuning_steps(2 * own.job("tune").batches)
                jobs.append(self.personal_job(own, anchor, steps, TUNING_RATE, "tune"))
            personal = tuned(personal, jobs)
        flag = {ON_PERSONAL: copies[0].server.weights.new_zeros(())}
        pairs = zip(personal, shared, strict=True)
        return [[keep("personal", a.server) | keep("shared", b.server) | flag for a, b in pairs]]

    def personalise(self, held: list[Held]) -> list[Held]:
        return [kept("personal", each) for each in held]

    def personal_job(
        self, personal: Held, shared: Held, steps: int, rate: float | None, purpose: str
    ) -> Job:
        job = personal.job(purpose)
        job = job.trained_with(steps=steps, lr=rate or job.train.lr)
        return job.pulled_to(shared.server.weights, self.lam)


def on_receipt(held: Held) -> tuple[Held, Held]:
    """The personal model and the shared copy, after the one last used has loaded the message."""
    client, server = held
    if ON_PERSONAL not in client.memory:
        own = own_random_model(held)
        return own, loaded_into(own, server)
    personal, shared = kept("personal", held), kept("shared", held)
    if client.memory[ON_PERSONAL]:
        return loaded_into(personal, server), shared
    return personal, loaded_into(shared, server)


def own_random_model(held: Held) -> Held:
    """BERT is pretrained, and a table of ratings is as random as any, so these are not redrawn."""
    spec, trainer = held.server.federation.spec, held.server.federation.trainer
    weights = trainer.initial_weights
    if spec.dataset.modality in ("images", "graph"):
        weights = trainer.drawn_weights((spec.seed, held.client.id, "own network"))
    return held.with_model(weights, trainer.initial_statistics)
