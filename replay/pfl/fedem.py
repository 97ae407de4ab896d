"""FedEM as pFL-Bench's code has it (core/trainers/trainer_FedEM.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

from own_models import TUNING_RATE, keep, kept, loaded_into, tuning_job

from fedcore.plugin import (
    Array,
    Client,
    Count,
    Ensemble,
    Fit,
    Held,
    Job,
    Prediction,
    Server,
    Update,
    Vectors,
    sample_losses,
    torch,
    tuned,
)

LEAST_SHARE = 1e-30  # a share of 0 would leave a component's outputs uncomputed


@dataclass(frozen=True)
class PflFedEm(Ensemble):
    """The components start equal, and each trains as in FedAvg, whatever its share.

    Shares follow from each batch's mean loss, and mix logits. The loss that is reported is the
    last component's. `tunes` adds the code's fine-tuning, in place. It lowers the rate of the
    component that was used last, so the others are tuned at the rate of training. For a client
    that has done nothing yet this is the first component, whose rate is then never restored.
    """

    name, title = "pfl-fedem", "FedEM"
    replays = "pFL-Bench"

    components: Count = 3
    tunes: bool = False

    @property
    def models(self) -> int:
        return self.components

    def start(self, server: Server) -> Server:
        return replace(server, weights=server.federation.trainer.initial_weights)

    def assign(self, held: list[list[Held]]) -> list[list[Client]]:
        def told(each: Held, share: torch.Tensor) -> Client:
            return replace(each.client, memory={**each.client.memory, "share": share})

        shares = new_shares([list(map(received, copies)) for copies in held])
        return [list(map(told, *pair)) for pair in zip(held, shares, strict=True)]

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        model = received(Held(client, server)).server
        job = replace(job, weights=model.weights, statistics=model.statistics)
        return job.trained_with(lr=TUNING_RATE) if "slowed" in client.memory else job

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        update = update.keeping({"share": client.memory["share"]})
        return update.keeping(keep("own", fit)) if self.tunes else update

    def before_scoring(self, held: list[list[Held]]) -> list[list[Vectors]]:
        if not self.tunes:
            return super().before_scoring(held)
        held = [list(map(received, copies)) for copies in held]
        memories = []
        for copies, shares in zip(held, new_shares(held), strict=True):
            jobs = [tuning_job(each, self.tuning_rate(each)) for each in copies]
            memories.append(list(map(after_tuning, tuned(copies, jobs), shares)))
        return memories

    def tuning_rate(self, held: Held) -> float:
        client, server = held
        used_last = self.components - 1 if "share" in client.memory else 0
        if server.index == used_last or "slowed" in client.memory:
            return TUNING_RATE
        return server.federation.spec.train.lr

    def personalise(self, held: list[Held]) -> list[Held]:
        return [kept("own", each) for each in held]

    def mix(self, held: list[list[Held]]) -> Array:
        return shares_of(held).cpu().numpy()

    def combine(self, votes: list[tuple[float, torch.Tensor]], classifies: bool) -> Prediction:
        mixture = torch.stack([share * outputs for share, outputs in votes]).sum(0)
        return Prediction(for_accuracy=mixture, for_loss=votes[-1][1])


def received(held: Held) -> Held:
    return loaded_into(kept("own", held), held.server)


def after_tuning(held: Held, share: torch.Tensor) -> Vectors:
    memory = {**keep("own", held.server), "share": share}
    if held.server.index == 0 and "share" not in held.client.memory:
        memory["slowed"] = share.new_ones(())
    return memory


def shares_of(held: list[list[Held]]) -> torch.Tensor:
    """(components, clients). They are uniform until a client has trained or been tuned."""
    uniform = held[0][0].server.weights.new_tensor(1 / len(held))
    rows = [[each.client.memory.get("share", uniform) for each in copies] for copies in held]
    return torch.stack([torch.stack(row) for row in rows])


def new_shares(held: list[list[Held]]) -> torch.Tensor:
    """The shares after one E-step on each client's training batches."""
    columns = []
    for old, copies in zip(shares_of(held).T, zip(*held, strict=True), strict=True):
        samples, federation = copies[0].client.samples, copies[0].server.federation
        outputs = federation.trainer.predict([each.server.query(samples) for each in copies])
        labels = torch.from_numpy(samples.labels).to(old.device)
        losses = torch.stack([sample_losses(each, labels) for each in outputs])
        batches = losses.split(federation.spec.train.batch_size, dim=1)
        means = torch.stack([batch.mean(1) for batch in batches])
        columns.append((old.log() - means).softmax(1).mean(0))
    return torch.stack(columns, dim=1).clamp(min=LEAST_SHARE)
