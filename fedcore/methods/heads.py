"""Methods that treat the head, which is the last linear layer, apart from the body."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fedcore.core.job import Job
from fedcore.core.part import HEAD, SCORED_MODEL, Part, Stage
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Held, Server
from fedcore.methods.finetuning import tuned
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Natural

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fedcore.core.network import Classifier


def head_of(network: Classifier) -> nn.Module:
    layers = [*network.modules(), *network.head.modules()]
    dense = [layer for layer in layers if isinstance(layer, torch.nn.Linear)]
    if not dense or not dense[-1].weight.requires_grad:
        raise NotApplicableError(
            "method: this method acts on the last linear layer, which the model lacks or has "
            "frozen; use another model"
        )
    return dense[-1]


def head_mask(server: Server) -> Tensor:
    """Return True for each of the flat weights that belongs to the head."""
    network = server.federation.trainer.network
    return network.mask_of([head_of(network)])


@dataclass(frozen=True)
class FedPer(Part):
    """Each client trains the whole model, and keeps its head (Arivazhagan et al., 2019)."""

    name, title = "fedper", "FedPer"
    stage, claims = Stage.PRIVATE, (HEAD,)
    personal = shapes_features = True

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        return [head_of(network)]


@dataclass(frozen=True)
class FedRep(FedPer):
    """A client trains its own head, and then only the shared body (Collins et al., ICML 2021)."""

    name, title = "fedrep", "FedRep"

    head_epochs: Count = 10

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        head = head_mask(server)
        first = replace(job, key=server.key(client.id, "head"), companions=()).freezing(~head)
        first = first.trained_with(epochs=self.head_epochs, steps=None)
        return replace(job.freezing(head), first=first)


@dataclass(frozen=True)
class FedBabu(FedPer):
    """Only the body trains, and the head keeps its initial values (Oh et al., ICLR 2022).

    Before a client is scored, it fine-tunes all layers of a copy for `epochs`.
    """

    name, title = "fedbabu", "FedBABU"
    claims = (HEAD, SCORED_MODEL)  # type: ignore[assignment]

    epochs: Natural = 5

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.freezing(head_mask(server))

    def personalise(self, held: list[Held]) -> list[Held]:
        if not self.epochs:
            return held
        settings = {"epochs": self.epochs, "steps": None, "drop_last": False}
        return tuned(held, [each.job("fine-tune").trained_with(**settings) for each in held])


@dataclass(frozen=True)
class LgFedAvg(FedPer):
    """Each client keeps its body, and only the head is averaged (Liang et al., 2020).

    The first `warmup` rounds are FedAvg's.
    """

    name, title = "lg-fedavg", "LG-FedAvg"

    warmup: Natural = 0

    def check(self, spec: Spec) -> list[str]:
        if self.warmup and (others := [name for name in spec.layer_keepers if name != self.name]):
            raise NotApplicableError(
                f"method.warmup: warm-up rounds share every layer, but {others[0]} keeps some "
                "layers private; set `warmup` to 0"
            )
        return super().check(spec)

    def private(self, network: Classifier) -> Iterable[nn.Module]:
        head = head_of(network)
        return [layer for layer in network.modules() if head not in layer.modules()]

    def shared_rounds(self) -> int:
        return self.warmup
