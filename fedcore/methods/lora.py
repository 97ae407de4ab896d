"""Methods that train low-rank adapters on a frozen base, which makes each layer W + s * B A.

The mean of the clients' products is M = sum of p_k B_k A_k. The product of their means is not M,
and the methods differ in what they do about that.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.job import Job
from fedcore.core.part import Baseline, Part, Stage
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Server, Step
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.lazy import torch
from fedcore.util.limits import MOST_BASE_CHANGE_BYTES
from fedcore.util.randomness import stream

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fedcore.core.decoder import Adapter, Factors
    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class LoraPart(Part):
    """Naming one gives the model its adapters."""

    claims = ("how adapters are shared",)

    def check(self, spec: Spec) -> list[str]:
        if not (spec.dataset.modality == "problems" and getattr(spec.model, "rank", None)):
            raise NotApplicableError(
                f"method: {self.name} trains a language model's adapters; use a reasoning "
                "dataset, such as chain-arithmetic"
            )
        return super().check(spec)


@dataclass(frozen=True)
class LoraBase(LoraPart, Baseline):
    """The pretrained base as it is, for comparison."""

    name, title = "lora-base", "Base"
    pools = True

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.trained_with(epochs=0, steps=None)


@dataclass(frozen=True)
class FedIt(LoraPart):
    """FedAvg on the adapters, which averages A and B apart (Zhang et al., 2023)."""

    name, title = "fedit", "FedIT"


@dataclass(frozen=True)
class FfaLora(LoraPart):
    """A never trains, so the mean of the B_k gives M exactly (Sun et al., ICLR 2024)."""

    name, title = "ffa-lora", "FFA-LoRA"

    def adapt(self, network: Classifier, spec: Spec) -> Classifier:
        for adapter in _adapters(network):
            adapter.a.requires_grad_(False)
        return network


@dataclass(frozen=True)
class FedSaLora(LoraPart):
    """The server averages A, and each client keeps its own B (Guo et al., ICLR 2025)."""

    name, title = "fedsa-lora", "FedSA-LoRA"
    stage, personal = Stage.PRIVATE, True

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        return [adapter.b for adapter in _adapters(network)]


@dataclass(frozen=True)
class ProductAveraging(LoraPart):
    """A method that computes M. Its p_k are the shares that the rule gives the clients."""

    stage, gathers = Stage.SERVER, True

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        for other in spec.method.parts:
            if other is not self and other.stage not in (Stage.LOSS, Stage.TUNING):
                raise NotApplicableError(
                    f"method: {self.name} takes its own step on the server; remove {other.name}"
                )
        if not spec.aggregator.averages:
            raise NotApplicableError(
                f"aggregator: {self.title} reads each client's own LoRA factors, which would bring "
                f"back what {spec.aggregator.title} filters out; use a rule that averages, such as "
                "multi-krum"
            )
        if spec.privacy.name != "none":
            raise NotApplicableError(
                f"privacy: {self.title} multiplies each client's factors, which "
                f"{spec.privacy.title}'s bounds and noise do not cover; use fedit or ffa-lora"
            )
        return notes

    def weighted_adapters(self, step: Step, server: Server) -> Tensor:
        """Return a flat row for each client, with A_k and p_k B_k. Their products sum to M."""
        if step.shares is None:
            raise UserError(
                f"aggregator: {self.name} needs a rule that returns a weighted average of the "
                "updates; use another rule, such as mean"
            )
        rows = server.weights + torch.stack([update.delta for update in step.updates])
        for factors in _factors(rows, server):
            factors.b.mul_(rows.new_tensor(step.shares)[:, None, None])
        return rows


@dataclass(frozen=True)
class BaseChanging(ProductAveraging):
    """A method that adds products to the base. Clients need all factors to do the same."""

    broadcasts_updates = True

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        if getattr(spec.model, "bfloat16", False):
            notes.append(f"{self.title} adds to a base in bfloat16, which loses small changes.")
        return notes

    def start(self, server: Server) -> Server:
        spec = server.federation.spec
        needed = spec.train.rounds * (spec.cohort_size + 1) * server.weights.nbytes
        if needed > MOST_BASE_CHANGE_BYTES:
            raise UserError(
                f"train.rounds: {self.name} keeps every round's factors, which would take "
                f"{needed >> 30} GB, over the limit of {MOST_BASE_CHANGE_BYTES >> 30} GB; "
                "use fewer rounds or clients, or a lower `model.rank`"
            )
        return server

    def added_to_base(self, step: Step, rows: Tensor, server: Server) -> Step:
        from fedcore.core.decoder import BASE_CHANGE

        return step.remembering({f"{BASE_CHANGE} {server.round:09}": rows})


@dataclass(frozen=True)
class FedExLora(BaseChanging):
    """Averages as FedIT does, and adds s * (M - mean B * mean A) to the base.

    So the layer changes by exactly s * M (Singhal et al., ACL 2025).
    """

    name, title = "fedex-lora", "FedEx-LoRA"

    def merge(self, step: Step, server: Server) -> Step:
        mean = (server.weights + step.delta)[None]
        for factors in _factors(mean, server):
            factors.b.neg_()
        rows = torch.cat([self.weighted_adapters(step, server), mean])
        return self.added_to_base(step, rows, server)


@dataclass(frozen=True)
class Flora(BaseChanging):
    """Adds s * M to the base, and starts the adapters anew (Wang et al., NeurIPS 2024)."""

    name, title = "flora", "FLoRA"

    def merge(self, step: Step, server: Server) -> Step:
        fresh, random = torch.zeros_like(server.weights), stream(*server.key("adapters"))
        for a, _ in _factors(fresh[None], server):
            bound = a.shape[2] ** -0.5
            a.copy_(torch.from_numpy(random.uniform(-bound, bound, a.shape)))
        step = self.added_to_base(step, self.weighted_adapters(step, server), server)
        return replace(step, delta=fresh - server.weights)


@dataclass(frozen=True)
class FlexLora(ProductAveraging):
    """Returns the best approximation of M at the adapters' rank (Bai et al., NeurIPS 2024).

    With the singular value decomposition M = U S V^T cut at that rank, B = U S and A = V^T.
    """

    name, title = "flexlora", "FlexLoRA"

    def merge(self, step: Step, server: Server) -> Step:
        rows = self.weighted_adapters(step, server).cpu().double()
        new = torch.zeros_like(rows[:1])
        for given, found in zip(_factors(rows, server), _factors(new, server), strict=True):
            a, b = _truncated(*given.stacked(), rank=found.a.shape[1])
            found.a[0, : len(a)], found.b[0, :, : len(a)] = a, b
        return replace(step, delta=new[0].to(server.weights) - server.weights)


def _truncated(a: Tensor, b: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Return V^T and U S of the product b a. Two QR decompositions avoid forming it."""
    (left, left_core), (right, right_core) = torch.linalg.qr(b), torch.linalg.qr(a.T)
    u, values, v_transposed = torch.linalg.svd(left_core @ right_core.T, full_matrices=False)
    new_a, new_b = v_transposed[:rank] @ right.T, left @ u[:, :rank] * values[:rank]
    # The signs are arbitrary. Fixing them keeps rounding from flipping a pair.
    signs = new_a.gather(1, new_a.abs().argmax(1, keepdim=True)).sign()
    return new_a * signs, new_b * signs.T


def _adapters(network: Classifier) -> list[Adapter]:
    from fedcore.core.decoder import Decoder

    assert isinstance(network, Decoder)
    return network.adapters()


def _factors(rows: Tensor, server: Server) -> list[Factors]:
    from fedcore.core.decoder import Decoder

    network = server.federation.trainer.network
    assert isinstance(network, Decoder)
    return network.factors(rows)
