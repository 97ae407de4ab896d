"""Methods that take a step's gradient at another point than the current weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Fit, Job
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.part import GRADIENT, LOCAL_STEP, SCORED_MODEL, Part
from fedcore.core.state import Client, Held, Server, Update
from fedcore.methods.finetuning import tuned
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive, Share

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class FedSam(Part):
    """Steps with the batch's gradient at w + rho * g / ||g||, where g is its gradient at w.

    This is sharpness-aware minimisation (Caldarola et al., ECCV 2022; Qu et al., ICML 2022).
    """

    name, title = "fedsam", "FedSAM"
    claims = (GRADIENT,)

    rho: NonNegative = 0.1

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.stepping_by(StepRule(self._gradient, passes=2)) if self.rho else job

    def _gradient(self, step: LocalStep) -> Tensor:
        ascent = torch.nn.functional.normalize(step.probe(step.weights).gradient)
        return step.probe(step.weights.add(ascent, alpha=self.rho), is_main=False).gradient


@dataclass(frozen=True)
class PerFedAvg(Part):
    """First-order meta-learning: steps from w with the gradient at w - alpha * g.

    g is the gradient on the batch before. A client is scored after one such step of size alpha
    (Fallah et al., NeurIPS 2020).
    """

    name, title = "per-fedavg", "Per-FedAvg"
    claims, personal = (GRADIENT, LOCAL_STEP, SCORED_MODEL), True

    alpha: Positive | None = None  # the clients' learning rate unless given

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.stepping_by(StepRule(self._gradient, pairs=True))

    def _gradient(self, step: LocalStep) -> Tensor:
        ahead = step.weights.sub(step.probe(step.weights).gradient, alpha=self.alpha or step.lr)
        return step.probe(ahead, second_batch=True).gradient

    def personalise(self, held: list[Held]) -> list[Held]:
        jobs = [each.job("adapt") for each in held]
        plain = {"optimizer": "sgd", "momentum": 0.0, "weight_decay": 0.0, "clip": None}
        one_step = {"steps": 1, "drop_last": False, "lr": self.alpha or jobs[0].train.lr}
        return tuned(held, [job.trained_with(**plain, **one_step) for job in jobs])


@dataclass(frozen=True)
class Apfl(Part):
    """A client is scored with m = alpha * v + (1 - alpha) * w_k, where v is its own model.

    The shared model trains as usual. On the same batches, v and, if `adaptive`, alpha take plain
    SGD steps on the loss of m (Deng et al., 2020).
    """

    name, title = "apfl", "APFL"
    claims, personal = (GRADIENT, SCORED_MODEL), True

    alpha: Share = 0.5
    adaptive: bool = True

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        own = client.memory.get("own weights", job.weights)
        alpha = client.memory.get("own share", job.weights.new_tensor([self.alpha]))
        return job.stepping_by(StepRule(self._gradient, passes=2), own=own, alpha=alpha)

    def _gradient(self, step: LocalStep) -> Tensor:
        own, alpha = step.state["own"], step.state["alpha"]
        shared, gap = step.probe(step.weights).gradient, own - step.weights
        mixed = step.probe(step.weights.addcmul(alpha, gap), is_main=False).gradient
        own.addcmul_(alpha, mixed, value=-step.lr)
        if self.adaptive:
            alpha.sub_((gap * mixed).sum(1, keepdim=True), alpha=step.lr).clamp_(0, 1)
        return shared

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        own, alpha = fit.state["own"], fit.state["alpha"]
        mixed = {"mixed weights": fit.weights.lerp(own, alpha), "mixed statistics": fit.statistics}
        return update.keeping(mixed | {"own weights": own, "own share": alpha})

    def personalise(self, held: list[Held]) -> list[Held]:
        return [each.with_kept_model("mixed") for each in held]
