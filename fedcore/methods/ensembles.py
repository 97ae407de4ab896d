"""Methods with several shared models."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.job import Fit, Job
from fedcore.core.losses import Batch, MeanLoss, SampleLosses
from fedcore.core.part import Ensemble
from fedcore.core.state import Client, Held, Server, Update
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch
from fedcore.util.options import Count

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class HypCluster(Ensemble):
    """Clusters the clients by the shared model that suits them best (Mansour et al., 2020).

    A client trains, and is scored with, the model that has the lowest loss on its validation
    samples. An unseen client chooses in the same way.
    """

    name, title = "hypcluster", "HypCluster"
    divides = True

    clusters: Count = 3

    @property
    def models(self) -> int:
        return self.clusters

    def assign(self, held: list[list[Held]]) -> list[list[Client]]:
        clusters = []
        for copies, picked in zip(held, self.mix(held), strict=True):
            clusters.append([copies[k].client for k in np.flatnonzero(picked)])
        return clusters

    def mix(self, held: list[list[Held]]) -> Array:
        federation = held[0][0].server.federation
        copies = (each for model in held for each in model)
        queries = [server.query(federation.validation_of(client.id)) for client, server in copies]
        losses = np.array([score.loss for score in federation.trainer.score(queries)])
        best = np.nan_to_num(losses, nan=np.inf).reshape(len(held), -1).argmin(0)
        return np.eye(len(held))[:, best]


@dataclass(frozen=True)
class FedEm(Ensemble):
    """Each client mixes the shared models by weights of its own (Marfoq et al., NeurIPS 2021).

    The E-step gives model m a responsibility q_mi, proportional to pi_m * exp(-loss_mi), for each
    sample i. The model trains on the mean of q_mi * loss_mi, and the client's mixture weight pi_m
    becomes the mean of q_mi. A client that has never trained gets its pi from one E-step.
    """

    name, title = "fedem", "FedEM"

    components: Count = 3

    @property
    def models(self) -> int:
        return self.components

    def assign(self, held: list[list[Held]]) -> list[list[Client]]:
        trainers: list[list[Client]] = [[] for _ in held]
        clients = list(zip(*held, strict=True))
        for copies, per_model in zip(clients, _e_step(clients), strict=True):
            for model, (client, _) in enumerate(copies):
                # A ChainMap adds the entry without loading a memory that lies on disk.
                memory = ChainMap({"responsibility": per_model[model]}, client.memory)
                trainers[model].append(replace(client, memory=memory))
        return trainers

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        losses, shares = server.federation.spec.task.losses, client.memory["responsibility"]
        return replace(job, losses=(MeanLoss(_weighted, (losses,), own=(shares,)),))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return update.keeping({"share": client.memory["responsibility"].mean()})

    def mix(self, held: list[list[Held]]) -> Array:
        clients = list(zip(*held, strict=True))
        shares = torch.stack(list(map(_mixture_weights, clients)))
        new = [k for k, copies in enumerate(clients) if not _has_trained(copies)]
        if new:
            shares[new] = torch.stack([q.mean(1) for q in _e_step([clients[k] for k in new])])
        return shares.T.cpu().numpy()


def responsibilities(shares: Tensor, losses: Tensor) -> Tensor:
    """Return each model's posterior probability for each sample.

    `shares` has a mixture weight for each model. `losses` and the result are (models, samples).
    """
    return (shares.log()[:, None] - losses).softmax(0)


def _weighted(batch: Batch, losses: SampleLosses, shares: Tensor) -> Tensor:
    return shares * losses(batch.logits, batch.labels)


def _has_trained(copies: tuple[Held, ...]) -> bool:
    return any("share" in each.client.memory for each in copies)


def _mixture_weights(copies: tuple[Held, ...]) -> Tensor:
    """Return one client's weight for each model. They are uniform until it has trained."""
    uniform = copies[0].server.weights.new_tensor(1 / len(copies))
    shares = torch.stack([each.client.memory.get("share", uniform) for each in copies])
    return shares / shares.sum()


def _e_step(clients: list[tuple[Held, ...]]) -> list[Tensor]:
    """Return each client's (models, samples) responsibilities on its training samples."""
    queries = [server.query(client.samples) for copies in clients for client, server in copies]
    federation = clients[0][0].server.federation
    logits = torch.cat(federation.trainer.predict(queries))
    labels = torch.from_numpy(np.concatenate([query.samples.labels for query in queries]))
    sizes = [len(copies) * len(copies[0].client.samples) for copies in clients]
    losses = federation.spec.task.losses(logits, labels.to(logits.device)).split(sizes)
    return [
        responsibilities(_mixture_weights(copies), own.view(len(copies), -1))
        for copies, own in zip(clients, losses, strict=True)
    ]
