"""The server's step that ATR-Bench's code puts behind Multi-Krum, Bulyan and Trim Median."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fedcore.plugin import Aggregator, Context, UserError, Verdict, torch

MOMENTUM = 0.9


@dataclass(frozen=True)
class WithMomentum(Aggregator):
    """The aggregate feeds a velocity, which moves weights that the server keeps for itself.

    Those weights begin as another random network than the one that the clients start from.
    """

    replays = "ATR-Bench"

    def aggregate(self, updates: torch.Tensor, context: Context) -> Verdict:
        """The rule's own answer, before the momentum."""
        raise NotImplementedError

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        server = context.server
        if server is None:
            raise UserError(f"aggregator: {self.name} needs the global model; use it in a run")
        verdict = self.aggregate(updates, context)
        velocity = MOMENTUM * context.memory.get("velocity", 0) + verdict.delta
        delta = velocity
        if server.round == 0:
            other = server.federation.trainer.drawn_weights(server.key("server's own weights"))
            delta = velocity + (other - server.weights).to(velocity)
        return replace(verdict, delta=delta, averages=False, memory={"velocity": velocity})


def distances_between(updates: torch.Tensor) -> torch.Tensor:
    """Euclidean distances, which the code does not square."""
    rows = updates.double()
    return torch.cdist(rows, rows, compute_mode="donot_use_mm_for_euclid_dist")


def mean_near_median(updates: torch.Tensor, count: int) -> Verdict:
    """For each coordinate, the mean of the `count` values that are nearest to the median."""
    ordered, rows = updates.sort(dim=0).values, len(updates)
    median = (ordered[(rows - 1) // 2] + ordered[rows // 2]) / 2
    nearest = (updates - median).abs().argsort(dim=0, stable=True)[:count]
    uses = nearest.flatten().bincount(minlength=rows)
    return Verdict(updates.gather(0, nearest).mean(0), uses / uses.sum(), rejects=False)
