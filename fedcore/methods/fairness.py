"""Methods that give more weight to the clients whom the global model serves badly."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.job import Fit, Query
from fedcore.core.part import Reweighting, Stage
from fedcore.core.state import NO_SAY, Client, Server, Step, Update
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative

if TYPE_CHECKING:
    from torch import Tensor


def global_model_loss(client: Client, server: Server) -> float:
    """Return F_k, the global model's mean loss on the client's training samples."""
    return server.federation.trainer.score([server.query(client.samples)])[0].loss


def onto_simplex(point: Tensor, total: Tensor) -> Tensor:
    """Return the non-negative vector that sums to `total` and lies nearest to `point`."""
    ordered = point.sort(descending=True).values
    # On the CPU, because older versions of torch have no deterministic CUDA kernel for it.
    sums = ordered.cpu().cumsum(0).to(point.device)
    excess = (sums - total) / torch.arange(1, len(point) + 1, device=point.device)
    return (point - excess.max()).clamp(min=0)


@dataclass(frozen=True)
class MixtureWeighting(Reweighting):
    """Averages the updates by a `mixture` that the server adjusts, and that starts uniform."""

    gathers = True

    def start(self, server: Server) -> Server:
        count = len(server.federation.clients)
        return server.remembering({"mixture": server.weights.new_full((count,), 1 / count)})

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return replace(update, weight=max(float(server.memory["mixture"][client.id]), NO_SAY))


@dataclass(frozen=True)
class Afl(MixtureWeighting):
    """Agnostic federated learning: minimises the worst mixture of the clients' losses.

    The server averages by the mixture lambda. It then projects lambda + gamma * F onto the simplex,
    where F_k is the global model's loss on client k (Mohri et al., ICML 2019).
    """

    name, title = "afl", "AFL"

    gamma: NonNegative = 0.01

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        loss = update.delta.new_tensor(global_model_loss(client, server))
        return super().report(update, fit, client, server).sending({"loss": loss})

    def merge(self, step: Step, server: Server) -> Step:
        # Weight moves only between this round's clients; the others keep theirs.
        ids, mixture = [update.client for update in step.updates], server.memory["mixture"].clone()
        losses = torch.stack([update.side["loss"] for update in step.updates])
        mixture[ids] = onto_simplex(mixture[ids] + self.gamma * losses, mixture[ids].sum())
        return step.remembering({"mixture": mixture})


@dataclass(frozen=True)
class FedGa(MixtureWeighting):
    """Generalisation adjustment: favours the clients that lose most by the averaging.

    gap_k is the validation loss of the new global model less that of client k's own. In round t of
    T, with K clients, its weight grows by step * (1 - t / T) / K * gap_k / max |gap|. The weights
    are then clamped to [0, 1] and scaled to sum to 1 (Zhang et al., CVPR 2023).
    """

    name, title = "fedga", "FedGA"
    plans_by_rounds = True
    stage = Stage.REVIEW

    step: NonNegative = 0.2

    def merge(self, step: Step, server: Server) -> Step:
        federation, ids = server.federation, [update.client for update in step.updates]
        samples = [federation.validation_of(id) for id in ids]
        merged = server.weights + step.delta
        queries = [Query(merged, step.statistics, own) for own in samples]
        queries += [
            update.query(server, own) for update, own in zip(step.updates, samples, strict=True)
        ]
        losses = merged.new_tensor([score.loss for score in federation.trainer.score(queries)])
        gaps = (losses[: len(ids)] - losses[len(ids) :]).nan_to_num(0, 0, 0)
        if not gaps.any():
            return step
        size = self.step * (1 - server.round / federation.spec.train.rounds)
        mixture = server.memory["mixture"].clone()
        mixture[ids] += size / len(mixture) * gaps / gaps.abs().max()
        mixture.clamp_(0, 1)
        return step.remembering({"mixture": mixture / mixture.sum()}) if mixture.any() else step


@dataclass(frozen=True)
class Qffl(Reweighting):
    """q-FedAvg: weights each client by a power of its loss (Li et al., ICLR 2020).

    With F_k the global model's loss on client k, and lr the local learning rate, the step is

        sum(F_k^q * delta_k) / sum(F_k^q + q * F_k^(q - 1) * ||delta_k||^2 / lr).
    """

    name, title = "qffl", "qFFL"
    assumes_sgd = "it takes 1 / lr for the curvature of the loss"

    q: NonNegative = 1.0

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        loss = torch.tensor(global_model_loss(client, server) + 1e-10, dtype=torch.float64)
        weight, squared_norm = loss**self.q, update.delta.double().square().sum()
        curvature = weight * (1 + self.q * squared_norm / (fit.job.train.lr * loss))  # H_k / L
        terms = torch.stack([weight.to(curvature), curvature])
        return replace(update, weight=float(weight)).sending({"curvature": terms})

    def merge(self, step: Step, server: Server) -> Step:
        weight, curvature = step.side["curvature"]
        return replace(step, delta=step.delta * float(weight / curvature))
