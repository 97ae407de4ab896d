"""An approximation of COPA, which has one feature extractor and a head for each client."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.job import Job, Pass
from fedcore.core.losses import Batch
from fedcore.core.part import Part, Stage
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Server, Step
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.lazy import torch
from fedcore.util.options import Count

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.network import Classifier


@dataclass(frozen=True)
class CopaDg(Part):
    """COPA for domain generalisation (Wu and Gong, ICCV 2021).

    A client's loss is the sum of the cross-entropies of all heads. Only the extractor and its own
    head train. With `train.augment`, the other heads see a RandAugment view of the batch. The
    server averages the extractors and takes each head from its owner. The heads' mean predicts.
    """

    name, title = "copa-dg", "COPA-DG"
    needs_classes = True
    stage, gathers, shapes_features = Stage.CORRECTION, True, True

    hybrid: bool = True  # blend instance statistics into batch normalisation

    def check(self, spec: Spec) -> list[str]:
        for other in spec.method.parts:
            if other is not self and other.name not in ("fedprox", "fedopt"):
                raise NotApplicableError(
                    f"method: {self.name} has several heads, so it combines only with fedprox and "
                    f"fedopt; remove {other.name}"
                )
        notes = ["COPA is approximate: not checked against its authors' code."]
        if spec.aggregator.full_name != "mean":
            notes.append("COPA takes an accepted client's head as it is; no rule screens it.")
        return super().check(spec) + notes

    def adapt(self, network: Classifier, spec: Spec) -> Classifier:
        from fedcore.models.ensemble import with_heads

        if network.head in network.body.modules() or not list(network.head.parameters()):
            raise UserError(
                f"method: {self.name} cannot separate this model's head from its body; use a "
                "built-in model"
            )
        return with_heads(network, spec.participants, self.hybrid)

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        heads, own = len(server.federation.clients), client.id
        others = [head for head in range(heads) if head != own]

        def loss(batch: Batch) -> Tensor:
            # The features of this network are its heads' logits: (samples, heads, classes).
            second = batch.passes["augmented"].features if batch.passes else batch.features
            logits = (batch.features[:, own], *(second[:, head] for head in others))
            losses = [torch.nn.functional.cross_entropy(z, batch.labels) for z in logits]
            return torch.stack(losses).sum()

        owners = _head_owners(server)
        job = replace(job, losses=(loss,), frozen=(owners >= 0) & (owners != own))
        if not (job.train.augment and others):
            return job
        from fedcore.data.photos import rand_augment

        augment = rand_augment(server.federation.spec.dataset)
        return replace(job, passes={"augmented": Pass(edit=augment)})

    def merge(self, step: Step, server: Server) -> Step:
        owners = _head_owners(server)
        delta = step.delta.where(owners < 0, 0)
        for update in step.updates:  # heads are collected, not averaged
            delta = update.delta.where(owners == update.client, delta)
        return replace(step, delta=delta)


@dataclass(frozen=True)
class CopaDa(CopaDg):
    """COPA for domain adaptation (Wu and Gong, ICCV 2021).

    After COPA-DG's round, the server fine-tunes the new model on those images of the target domain
    that more than half of the clients' models put in one class, with that class as the label.
    """

    name, title = "copa-da", "COPA-DA"
    reads_target = True

    epochs: Count = 1

    def merge(self, step: Step, server: Server) -> Step:
        step = super().merge(step, server)
        logits = server.target_logits(step.updates)
        votes = torch.nn.functional.one_hot(logits.argmax(2), logits.shape[2]).sum(0)
        top_votes, classes = votes.cpu().max(1)
        agreed = np.flatnonzero(2 * top_votes > len(step.updates))
        if not len(agreed):
            return step
        job = server.target_job(self.epochs)
        job = replace(
            job,
            samples=replace(job.samples.subset(agreed), labels=classes.numpy()[agreed]),
            weights=server.weights + step.delta,
            statistics=step.statistics,
        )
        (fit,) = server.federation.trainer.fit([job])
        return replace(step, delta=fit.weights - server.weights, statistics=fit.statistics)


def _head_owners(server: Server) -> Tensor:
    """Return, for each weight, the client whose head holds it, or -1 for the extractor.

    The heads come last in the flat vector.
    """
    *_, heads = server.federation.trainer.network.body.children()
    sizes = [
        sum(each.numel() for each in head.parameters() if each.requires_grad)
        for head in heads.children()
    ]
    counts = torch.tensor([len(server.weights) - sum(sizes), *sizes], device=server.weights.device)
    return torch.repeat_interleave(counts) - 1
