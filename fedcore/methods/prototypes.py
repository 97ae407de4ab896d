"""Methods that share prototypes, which are the mean features of each class.

They average the weights too, so that a global model exists.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from fedcore.core.job import Fit, Job, Query
from fedcore.core.losses import Batch, MeanLoss
from fedcore.core.part import Part
from fedcore.core.spec import Spec
from fedcore.core.state import Client, Server, Step, Update, Vectors
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive, Share

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.network import Classifier


def squared_distances(batch: Batch, memory: Vectors) -> Tensor:
    """Return each sample's mean squared error to its prototype, or 0 if it has none."""
    errors = (batch.features - memory["prototypes"][batch.labels]).square()
    return errors.mean(1) * memory["known"][batch.labels, 0]


def cosines(features: Tensor, prototypes: Tensor) -> Tensor:
    """Return the cosine of each row of `features` with each row of `prototypes`."""
    return torch.nn.functional.normalize(features) @ torch.nn.functional.normalize(prototypes).T


def prototype_losses(batch: Batch, memory: Vectors, tau: float) -> Tensor:
    """Return each sample's cross-entropy, with its cosines to the prototypes over tau as logits.

    Classes without a prototype are left out of the softmax, and their samples count 0.
    """
    known = memory["known"][:, 0]
    logits = (cosines(batch.features, memory["prototypes"]) / tau).masked_fill(~known, -torch.inf)
    losses = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none")
    return losses.masked_fill(~known[batch.labels], 0)


def prototype_loss(memory: Vectors, tau: float, batch: Batch) -> Tensor:
    """Return the batch's mean of `prototype_losses`."""
    return prototype_losses(batch, memory, tau).mean()


@dataclass(frozen=True)
class Prototypical(Part):
    """Clients send their class means after training, and the server averages them.

    The server's memory holds the `prototypes`, as (classes, features), and which of them are
    `known`, as (classes, 1).
    """

    shapes_features, needs_classes, claims = True, True, ("the prototypes",)
    broadcasts = ("prototypes", "known", "clusters", "cluster classes")

    def prototype_weights(self, counts: Tensor) -> Tensor:
        """Turn a client's class counts into its weight in each class's prototype."""
        return counts

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        query = Query(fit.weights, fit.statistics, client.samples)
        (features,) = server.federation.trainer.predict([query], "features")
        labels = torch.from_numpy(client.samples.labels)
        classes = server.federation.spec.dataset.classes
        members = torch.nn.functional.one_hot(labels, classes).T.to(features)
        counts = members.sum(1, keepdim=True)
        means = members @ features / counts.clamp(min=1)  # zero for a class that the client lacks
        weights = self.prototype_weights(counts)
        return update.sending({"prototypes": means * weights, "prototype weights": weights})

    def merge(self, step: Step, server: Server) -> Step:
        seen = step.side["prototype weights"] > 0
        fresh = step.side["prototypes"] / step.side["prototype weights"].clamp(min=1)
        # A class that no client of this round holds keeps its prototype.
        prototypes = fresh.where(seen, server.memory.get("prototypes", fresh))
        known = seen | server.memory.get("known", seen)
        return step.remembering({"prototypes": prototypes, "known": known})


@dataclass(frozen=True)
class FedProto(Prototypical):
    """Pulls each sample's features towards the prototype of its class (Tan et al., AAAI 2022).

    The local loss gains weight * MSE(features, prototype).
    """

    name, title = "fedproto", "FedProto"

    weight: NonNegative = 2.0

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "prototypes" not in server.memory:
            return job
        return job.with_loss(MeanLoss(squared_distances, (server.memory,)).times(self.weight))


@dataclass(frozen=True)
class FedProc(Prototypical):
    """Classifies by the prototypes at first, and by the head later (Mu et al., FGCS 2023).

    In round t of T, with a = weight * (1 - t / T), the local loss is

        a * prototype_loss + (1 - a) * cross-entropy.

    As in the authors' code, the network scales its features to unit length before the head, and
    the first round, which has no prototypes yet, trains with plain cross-entropy.
    """

    name, title = "fedproc", "FedProc"
    plans_by_rounds = True
    version = 2
    version_notes: ClassVar[Mapping[int, str]] = {
        2: "its features now have unit length, and its first round is plain cross-entropy"
    }

    weight: Share = 1.0  # of the prototypes' loss; it falls from this value to 0 over the rounds
    tau: Positive = 1.0

    def adapt(self, network: Classifier, spec: Spec) -> Classifier:
        from fedcore.models.unit_features import with_unit_features

        return with_unit_features(network)

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "prototypes" not in server.memory:
            return job
        share = self.weight * (1 - server.round / job.train.rounds)
        term = MeanLoss(prototype_losses, (server.memory, self.tau))
        return job.with_main_loss_times(1 - share).with_loss(term.times(share))


@dataclass(frozen=True)
class Fpl(Prototypical):
    """Contrasts features with clusters of the clients' prototypes (Huang et al., CVPR 2023).

    The server clusters each class's prototypes with FINCH. Each cluster gets the score
    e = exp(cos(features, cluster) / tau), and the local loss gains

        -log(sum of e over the class's clusters / sum of e over all clusters)
        + MSE(features, mean of the class's clusters).
    """

    name, title = "fpl", "FPL"
    gathers = True

    tau: Positive = 0.02

    def prototype_weights(self, counts: Tensor) -> Tensor:
        return counts.sign()

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "prototypes" not in server.memory:
            return job
        return job.with_loss(MeanLoss(self.contrast, (server.memory,)))

    def contrast(self, batch: Batch, memory: Vectors) -> Tensor:
        scores = cosines(batch.features, memory["clusters"]) / self.tau
        # For a class without clusters every one counts as its own, which makes the term zero.
        own = (memory["cluster classes"] == batch.labels[:, None]) | ~memory["known"][batch.labels]
        loss = scores.logsumexp(1) - scores.masked_fill(~own, -torch.inf).logsumexp(1)
        return loss + squared_distances(batch, memory)

    def merge(self, step: Step, server: Server) -> Step:
        # Both have the classes along the first axis and the clients along the second.
        means = torch.stack([update.side["prototypes"] for update in step.updates], dim=1)
        held = torch.stack([update.side["prototype weights"] for update in step.updates], dim=1)
        earlier = server.memory.get("clusters", means[0, :0])
        owners = server.memory.get("cluster classes", held.new_empty(0))
        clusters = [
            finch(points[holders]) if holders.any() else earlier[owners == label]
            for label, (points, holders) in enumerate(zip(means, held[..., 0] > 0, strict=True))
        ]
        counts = torch.tensor([len(each) for each in clusters], device=means.device)
        return step.remembering(
            {
                "clusters": torch.cat(clusters),
                "cluster classes": torch.repeat_interleave(counts),
                "prototypes": torch.stack([each.mean(0).nan_to_num() for each in clusters]),
                "known": counts[:, None] > 0,
            }
        )


def finch(points: Tensor) -> Tensor:
    """Cluster the rows of `points` with FINCH, and return the clusters' means.

    Each level joins every cluster with its nearest by cosine. The result is the last level that has
    two clusters or more, or the first level if none has.
    """
    from scipy.sparse.csgraph import connected_components

    members, means = torch.eye(len(points)).to(points), points
    while len(means) > 1:
        nearest = cosines(means, means).fill_diagonal_(-2).argmax(1)
        links = torch.nn.functional.one_hot(nearest, len(means)).cpu().numpy()
        count, labels = connected_components(links, directed=False)
        if count == 1 and means is not points:
            break
        merged = torch.nn.functional.one_hot(torch.from_numpy(labels).long())
        members = merged.T.to(points) @ members
        means = members @ points / members.sum(1, keepdim=True)
    return means
