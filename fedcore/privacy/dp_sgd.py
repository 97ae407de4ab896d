"""DP-SGD, which hides whether a client holds a sample, from the server too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.job import Job
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.losses import MeanLoss
from fedcore.core.part import GRADIENT
from fedcore.core.spec import Spec
from fedcore.core.state import Server, Vectors
from fedcore.privacy.accounting import Releases
from fedcore.privacy.gaussian import GaussianMechanism
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

# With these parts, nothing that leaves a client depends on its samples except through noisy steps.
_COVERED_PARTS = {
    *("fedavg", "fedprox", "fedntd", "moon", "scaffold", "fednova", "feddyn", "fedexp"),
    *("fedopt", "fedadam", "fedyogi", "fedadagrad", "fedper", "lg-fedavg", "fedbabu", "fedbn"),
    *("ditto", "ft", "fedit", "ffa-lora", "fedsa-lora"),
}
_REFUSED_PARTS = {"pfedme": "takes several steps on one batch", "feddecorr": "couples the samples"}


@dataclass(frozen=True)
class DpSgd(GaussianMechanism):
    """A local step clips each sample's gradient, and adds noise to their sum (Abadi et al., 2016).

    Each sample joins each batch with the probability `train.batch_size` / the client's samples.
    The ε reported is that of the client who has spent most.
    """

    name, title = "dp-sgd", "DP-SGD"

    def check(self, spec: Spec) -> list[str]:
        if spec.model.trained_normalisation == "batch" or spec.dataset.modality == "graph":
            raise NotApplicableError(
                f"privacy: dp-sgd needs each sample's own gradient, and {spec.model.name} mixes "
                "the samples; use a model without BatchNorm, and a dataset that is not a graph"
            )
        for part in spec.method.parts:
            reason = _REFUSED_PARTS.get(part.name) if part.is_built_in() else None
            if reason or GRADIENT in part.claims:
                raise NotApplicableError(
                    f"privacy: dp-sgd needs each sample's own gradient, and {part.name} "
                    f"{reason or 'decides the gradient itself'}; remove {part.name} or dp-sgd"
                )
        return super().check(spec)

    def why_void(self, spec: Spec) -> str | None:
        for part in spec.method.parts:
            if not (part.is_built_in() and part.name in _COVERED_PARTS):
                return f"{part.title} may use the samples outside the noisy steps"
        return None

    def start(self, server: Server) -> Server:
        if len(server.statistics):
            raise NotApplicableError("privacy: dp-sgd cannot train BatchNorm; use another model")
        rounds = server.weights.new_zeros(len(server.federation.clients))
        return super().start(server).remembering({"rounds trained": rounds})

    def releases(self, server: Server, is_planned: bool) -> list[Releases]:
        federation, found = server.federation, []
        rounds = [federation.spec.train.rounds] * len(federation.clients)  # if always sampled
        if not is_planned:
            rounds = server.memory["rounds trained"].tolist()
        for samples, trained in zip(federation.clients, rounds, strict=True):
            job = server.job(samples).trained_with(drop_last=False)
            found.append(
                Releases(min(1, job.train.batch_size / len(samples)), int(trained) * job.steps)
            )
        return found

    def plan(self, job: Job, server: Server) -> Job:
        if job.rule or job.tether or not all(isinstance(each, MeanLoss) for each in job.losses):
            raise NotApplicableError(
                "privacy: dp-sgd needs each sample's own gradient, so every loss term must be a "
                "`MeanLoss` and the method must not change the local step; use another method"
            )
        expected = job.weights.new_tensor([min(job.train.batch_size, len(job.samples))])
        multiplier = server.memory["noise multiplier"].to(job.weights)[None]
        job = replace(job.trained_with(drop_last=False), poisson=True)
        return job.stepping_by(StepRule(self._gradient), expected=expected, multiplier=multiplier)

    def _gradient(self, step: LocalStep) -> Tensor:
        bound = self.clip or 1.0
        total = step.noise() * (step.state["multiplier"] * bound)
        for gradient in step.sample_gradients():
            total.addcmul_(gradient, bound / gradient.norm(dim=1, keepdim=True).clamp(min=bound))
        return total / step.state["expected"]

    def after_round(self, server: Server, cohort: list[int]) -> Vectors:
        rounds = server.memory["rounds trained"].clone()
        rounds[torch.tensor(cohort, dtype=torch.long)] += 1
        return {"rounds trained": rounds}
