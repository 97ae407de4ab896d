"""AFL as ATR-Bench's code has it (Local/AFLLocal.py, Sever/AFLSever.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fedcore.plugin import (
    NonNegative,
    NotApplicableError,
    Reweighting,
    Server,
    Spec,
    Update,
    onto_simplex,
    sample_losses,
    torch,
)

TEST_BATCH = 16
LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class AtrAfl(Reweighting):
    """The weights start from uniform in every round, so they stay close to uniform.

    They ascend by the loss of each client's own new model on its domain's test images, and
    apply in the same round.
    """

    name, title = "atr-afl", "AFL"
    replays = "ATR-Bench"
    gathers = True

    gamma: NonNegative = 0.01

    def check(self, spec: Spec) -> list[str]:
        if spec.partition.name != "domain" or spec.partition.target or spec.scores_clients:
            raise NotApplicableError(
                f"method: {self.name} reads the test images of each client's domain; "
                "use the atr protocol and the domain partition, and hold no domain out"
            )
        return super().check(spec)

    def survey(self, updates: list[Update], server: Server) -> tuple[list[Update], Server]:
        losses = torch.stack([loss_on_own_domain(update, server) for update in updates])
        weights = onto_simplex(1 / len(updates) + self.gamma * losses, losses.new_tensor(1))
        pairs = zip(updates, weights.clamp(min=LEAST_WEIGHT).tolist(), strict=True)
        return [replace(update, weight=weight) for update, weight in pairs], server


def loss_on_own_domain(update: Update, server: Server) -> torch.Tensor:
    """The mean of the batches' mean losses, in which a short last batch counts like a full one."""
    federation = server.federation
    domain = federation.spec.dataset.names[update.client]
    test = federation.test.subset(federation.test_domains[domain])
    (logits,) = federation.trainer.predict([update.query(server, test)])
    losses = sample_losses(logits, torch.from_numpy(test.labels).to(logits.device))
    return torch.stack([batch.mean() for batch in losses.split(TEST_BATCH)]).mean()
