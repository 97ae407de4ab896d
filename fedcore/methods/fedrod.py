"""FedRoD, which has a balanced shared model and a personal head on top of it."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedcore.core.job import Fit, Job
from fedcore.core.local_step import LocalStep, StepRule
from fedcore.core.part import GRADIENT, HEAD, SCORED_MODEL, Part
from fedcore.core.state import Client, Held, Server, Update
from fedcore.methods.calibration import class_counts
from fedcore.methods.heads import head_mask, head_of
from fedcore.util.errors import NotApplicableError
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class FedRod(Part):
    """Trains the shared model on CE(z + ln n), with n the client's class counts.

    A personal linear head g, which starts at 0, takes plain SGD steps on CE(z + g(features)), and
    nothing else learns from that loss. A client is scored with z + g (Chen and Chao, ICLR 2022).
    """

    name, title = "fedrod", "FedRoD"
    claims = (GRADIENT, HEAD, SCORED_MODEL)
    personal = shapes_features = needs_classes = True

    def start(self, server: Server) -> Server:
        network = server.federation.trainer.network
        if head_of(network) is not network.head or network.head.bias is None:
            raise NotApplicableError(
                "method: fedrod needs a head that is one linear layer with a bias; use another "
                "model"
            )
        return server

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        counts = job.weights.new_tensor(class_counts(client, server))
        head = head_of(server.federation.trainer.network)
        state = {
            name: client.memory.get(f"personal {name}", torch.zeros_like(getattr(head, name)))
            for name in ("weight", "bias")
        }
        job = job.with_class_values(operator.add, counts.log())
        return job.stepping_by(StepRule(self._gradient), **state)

    def _gradient(self, step: LocalStep) -> Tensor:
        """Return the usual gradient. The personal head learns from the same forward pass."""
        gradient, _, batch, shares = step.probe(step.weights)
        weight, bias = step.state["weight"], step.state["bias"]
        features, logits = (each.unflatten(0, shares.shape) for each in batch[1:3])
        errors = (logits + features @ weight.mT + bias[:, None]).softmax(2)
        classes = torch.arange(logits.shape[2], device=logits.device)
        errors -= (batch.labels.view(shares.shape)[..., None] == classes).float()
        errors *= shares[..., None]
        weight.baddbmm_(errors.mT, features, alpha=-step.lr)
        bias.sub_(errors.sum(1), alpha=step.lr)
        return gradient

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return update.keeping({f"personal {name}": fit.state[name] for name in ("weight", "bias")})

    def personalise(self, held: list[Held]) -> list[Held]:
        return [
            _with_both_heads(each) if "personal bias" in each.client.memory else each
            for each in held
        ]


def _with_both_heads(held: Held) -> Held:
    """The sum of two linear heads is the one whose weights are their sum."""
    (client, server), weights = held, held.server.weights.clone()
    own = [client.memory["personal weight"].flatten(), client.memory["personal bias"]]
    weights[head_mask(server)] += torch.cat(own)
    return held.with_model(weights, server.statistics)
