"""Rules that judge updates on a proxy set: a few clean samples that the server holds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator

from fedcore.core.aggregator import Aggregator, Context, Verdict
from fedcore.core.dataset import Dataset, Domains
from fedcore.core.job import Job, Query
from fedcore.core.samples import Samples
from fedcore.core.spec import Spec
from fedcore.core.state import Server
from fedcore.util.errors import NotApplicableError, UserError, located
from fedcore.util.geometry import norms, products_with
from fedcore.util.lazy import torch
from fedcore.util.options import Count, NonNegative, Positive

if TYPE_CHECKING:
    from torch import Tensor


def _canonical_name(name: str) -> str:
    found = Dataset.find(name)
    return found.name if found else name


@dataclass(frozen=True)
class ProxyAggregator(Aggregator):
    """A rule whose server holds `samples` clean samples."""

    # Another dataset to draw from, in place of samples taken away from the clients.
    proxy: Annotated[str, AfterValidator(_canonical_name)] | None = None
    samples: Count = 100

    def proxy_dataset(self) -> Dataset | None:
        with located("aggregator.proxy"):
            return None if self.proxy is None else Dataset.parse(self.proxy).settled(None)

    def check(self, spec: Spec) -> list[str]:
        other = self.proxy_dataset()
        if spec.keeps_layers or spec.dataset.modality == "graph":
            lacks = "private layers" if spec.keeps_layers else "graph"
            raise NotApplicableError(
                f"aggregator: {self.name} runs models on the server, which has no {lacks}; "
                "use another rule"
            )
        if other and {other.modality, spec.dataset.modality} != {"images"}:
            raise NotApplicableError(
                "aggregator.proxy: a separate proxy dataset works only if both datasets hold "
                "images; remove this key"
            )
        if other and not spec.dataset.classes:
            raise NotApplicableError(
                "aggregator.proxy: the proxy dataset has classes, but the task is not single-label "
                "classification; remove this key"
            )
        if other and other.name in (own.name for own in (spec.dataset, *spec.dataset.parts())):
            raise UserError(
                "aggregator.proxy: this is the task's own data, which is the default; remove this "
                "key"
            )
        if other and other.classes != spec.dataset.classes:
            raise UserError(
                f"aggregator.proxy: {other.name} has {other.classes} classes and "
                f"{spec.dataset.name} has {spec.dataset.classes}; name a dataset with as many "
                "classes"
            )
        spare = spec.dataset.sizes[0] - spec.partition.clients
        if isinstance(spec.dataset, Domains) and spec.partition.target:
            spare -= spec.dataset.known[spec.partition.target].train
        self.require_spare(other.sizes[0] if other else spare)
        return super().check(spec)

    def require_spare(self, spare: int) -> None:
        if self.samples > spare:
            raise UserError(
                f"aggregator.samples: only {spare} samples can be spared for the server, not "
                f"{self.samples}; lower it"
            )

    def server_and_proxy(self, context: Context) -> tuple[Server, Samples]:
        if context.server is None or context.server.federation.proxy is None:
            raise UserError(
                f"aggregator: {self.name} needs server data, which only a run provides; name it in "
                "a spec instead of calling it directly"
            )
        return context.server, context.server.federation.proxy


@dataclass(frozen=True)
class FlTrust(ProxyAggregator):
    """Trusts an update as far as it agrees with the server's own (Cao et al., NDSS 2021).

    The server trains on the proxy set, which gives the root update. Each client's update is scaled
    to the root's norm, and they are averaged with the weights max(0, cos(update, root)).
    """

    name, title = "fltrust", "FLTrust"
    screens = True
    version = 2
    version_notes: ClassVar[Mapping[int, str]] = {
        2: "the server now takes as many steps as a client, where it took 20 epochs"
    }
    previous_options: ClassVar[Mapping[str, Any]] = {"epochs": 20}

    epochs: Count | None = None  # of the server; unless given, it takes as many steps as a client

    def identity(self) -> dict[str, Any]:
        if self.epochs and self.version == 2:  # that version changed only the default
            return super().identity() | {"version": 1}
        return super().identity()

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        server, proxy = self.server_and_proxy(context)
        (fit,) = server.federation.trainer.fit([self.root_job(server, proxy, context.clients)])
        return self.trust_weighted(updates, fit.delta.to(updates.device))

    def root_job(self, server: Server, proxy: Samples, clients: Sequence[int]) -> Job:
        """Return the server's job: `epochs` epochs, or the clients' median steps, rounded up."""
        job = server.own_job(proxy, self.epochs or 1, "root")
        if self.epochs:
            return job
        steps = [server.job(server.federation.clients[client]).steps for client in clients]
        return job.trained_with(steps=max(1, math.ceil(median(steps))))

    def trust_weighted(self, updates: Tensor, root: Tensor) -> Verdict:
        lengths, length = norms(updates), norms(root[None])
        trust = (products_with(updates, root) / (lengths * length)).nan_to_num_(0, 0, 0).relu_()
        shares = (trust / trust.sum()).nan_to_num_(0)
        return Verdict((shares * length / lengths).nan_to_num_(0).to(updates) @ updates, shares)


@dataclass(frozen=True)
class Sageflow(ProxyAggregator):
    """Filters the clients' models by entropy and weights them by loss (Park et al., NeurIPS 2021).

    A model is dropped if the mean entropy of its predictions on the proxy set exceeds `entropy`.
    The others are averaged with the weights p_k / loss_k^delta, by their mean loss on that set.
    """

    name, title = "sageflow", "Sageflow"
    weighs = screens = True

    entropy: Positive | None = None  # in nats; unless given 2.2 for ten classes, scaled for others
    delta: NonNegative = 5.0

    def check(self, spec: Spec) -> list[str]:
        notes = super().check(spec)
        if not spec.dataset.classes:
            raise NotApplicableError(
                f"aggregator: {self.name} needs one class label for each sample; use another rule"
            )
        return notes

    def combine(self, updates: Tensor, context: Context) -> Verdict:
        server, proxy = self.server_and_proxy(context)
        models = zip(updates, context.statistics, strict=True)
        queries = [
            Query(server.weights + update.to(server.weights.device), statistics, proxy)
            for update, statistics in models
        ]
        logits = torch.stack(server.federation.trainer.predict(queries)).to(updates.device)
        logs, labels = logits.double().log_softmax(2), torch.from_numpy(proxy.labels)
        entropies = -(logs.exp() * logs).sum(2).mean(1)
        losses = -logs[:, torch.arange(len(labels)), labels].mean(1)
        credit = self.credit(context.weights, losses, entropies, classes=logits.shape[2])
        return Verdict.weighted(updates, credit)

    def credit(self, weights: Tensor, losses: Tensor, entropies: Tensor, classes: int) -> Tensor:
        """Return each client's share of the average. All are 0 if every model is dropped."""
        confident = entropies <= (self.entropy or 2.2 * math.log10(classes))  # False for NaN too
        scores = weights.log() - self.delta * losses.clamp(min=1e-12).log()
        return scores.where(confident, -torch.inf).softmax(0).nan_to_num_(0)
