"""Methods that share each class's mean features. They average the weights too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from fedcore.core.job import Fit, Job, Query
from fedcore.core.losses import Batch
from fedcore.core.part import Part
from fedcore.core.state import Client, Server, Step, Update, Vectors
from fedcore.util.lazy import torch
from fedcore.util.options import NonNegative, Positive, Share

if TYPE_CHECKING:
    from torch import Tensor

    from fedcore.core.network import Classifier
    from fedcore.core.spec import Spec


def class_means(query: Query, server: Server) -> tuple[Tensor, Tensor]:
    """A model's mean features for each class, zero for an absent one, and the class counts."""
    (features,) = server.federation.trainer.predict([query], "features")
    labels, classes = torch.from_numpy(query.samples.labels), server.federation.spec.dataset.classes
    members = torch.nn.functional.one_hot(labels, classes).T.to(features)
    counts = members.sum(1, keepdim=True)
    return members @ features / counts.clamp(min=1), counts


def distance_to(prototypes: Tensor, known: Tensor, batch: Batch) -> Tensor:
    """The mean squared error to each sample's prototype; zero where there is none yet."""
    return ((batch.features - prototypes[batch.labels]).square() * known[batch.labels]).mean()


def cosines(features: Tensor, prototypes: Tensor) -> Tensor:
    return torch.nn.functional.normalize(features) @ torch.nn.functional.normalize(prototypes).T


def prototype_loss(memory: Vectors, tau: float, batch: Batch) -> Tensor:
    """Cross-entropy of the cosines with the known prototypes; zero for a class that has none."""
    known = memory["known"][:, 0]
    logits = (cosines(batch.features, memory["prototypes"]) / tau).where(known, -torch.inf)
    losses = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none")
    return losses.where(known[batch.labels], 0).mean()


@dataclass(frozen=True)
class Prototypical(Part):
    """Keeps the `prototypes` (classes, features), and which are `known` (classes, 1)."""

    shapes_features, claims = True, ("the prototypes",)
    broadcasts = ("prototypes", "known", "clusters", "cluster classes")

    def say(self, counts: Tensor) -> Tensor:
        """A client's weight in each class's prototype."""
        return counts

    def local(self, query: Query, server: Server) -> Vectors:
        means, counts = class_means(query, server)
        return {"prototypes": means * self.say(counts), "prototype weights": self.say(counts)}

    def pooled(self, sums: Vectors, server: Server) -> Vectors:
        """A class that nobody in the cohort holds keeps its prototype."""
        seen = sums["prototype weights"] > 0
        fresh = sums["prototypes"] / sums["prototype weights"].clamp(min=1)
        return {
            "prototypes": fresh.where(seen, server.memory.get("prototypes", fresh)),
            "known": seen | server.memory.get("known", seen),
        }

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return update.sending(
            self.local(Query(fit.weights, fit.statistics, client.samples), server)
        )

    def merge(self, step: Step, server: Server) -> Step:
        return step.remembering(self.pooled(step.side, server))


@dataclass(frozen=True)
class FedProto(Prototypical):
    """Adds weight * MSE(features, the class's prototype) (Tan et al., AAAI 2022)."""

    name, title = "fedproto", "FedProto"

    weight: NonNegative = 2.0

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "prototypes" not in server.memory:
            return job
        prototypes, known = server.memory["prototypes"], server.memory["known"]
        return job.with_loss(lambda batch: self.weight * distance_to(prototypes, known, batch))


@dataclass(frozen=True)
class FedProc(Prototypical):
    """Shifts from classifying by cosine with the prototypes to the head (Mu et al., FGCS 2023).

    As in the authors' code, the network scales its features to unit length before the head, and
    the first round, which has no prototypes yet, trains with plain cross-entropy.
    """

    name, title = "fedproc", "FedProc"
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
        return job.with_main_loss_times(1 - share).with_loss(
            lambda batch: share * prototype_loss(server.memory, self.tau, batch)
        )


@dataclass(frozen=True)
class Fpl(Prototypical):
    """Contrasts features with clusters of the clients' prototypes (Huang et al., CVPR 2023)."""

    name, title = "fpl", "FPL"
    gathers = True

    tau: Positive = 0.02

    def say(self, counts: Tensor) -> Tensor:
        return counts.sign()

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if "prototypes" not in server.memory:
            return job
        return job.with_loss(partial(self.contrast, server.memory))

    def contrast(self, memory: Vectors, batch: Batch) -> Tensor:
        scores = cosines(batch.features, memory["clusters"]) / self.tau
        # For a class without clusters every one counts as its own, which makes the term zero.
        own = (memory["cluster classes"] == batch.labels[:, None]) | ~memory["known"][batch.labels]
        loss = scores.logsumexp(1) - scores.where(own, -torch.inf).logsumexp(1)
        return loss.mean() + distance_to(memory["prototypes"], memory["known"], batch)

    def merge(self, step: Step, server: Server) -> Step:
        means, held = (
            torch.stack([update.side[name] for update in step.updates], dim=1)
            for name in ("prototypes", "prototype weights")
        )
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
    """Cluster means at FINCH's coarsest level with two clusters or more, or else at its first."""
    from scipy.sparse.csgraph import connected_components

    members, means = torch.eye(len(points)).to(points), points
    while len(means) > 1:
        nearest = cosines(means, means).fill_diagonal_(-2).argmax(1)
        links = torch.nn.functional.one_hot(nearest, len(means)).cpu().numpy()
        count, labels = connected_components(links, directed=False)
        if count == 1 and means is not points:
            break
        members = (
            torch.nn.functional.one_hot(torch.from_numpy(labels).long()).T.to(points) @ members
        )
        means = members @ points / members.sum(1, keepdim=True)
    return means
