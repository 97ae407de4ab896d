"""KD3A, which adapts to an unlabelled target domain by distilling the source clients' votes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.job import Job
from fedcore.core.losses import Batch
from fedcore.core.part import Reweighting
from fedcore.core.state import NO_SAY, Server, Step, Update
from fedcore.util.lazy import torch
from fedcore.util.options import Count, Share
from fedcore.util.randomness import Key, stream
from fedcore.util.shapley import shapley

if TYPE_CHECKING:
    from torch import Tensor


def ballots(probabilities: Tensor, gate: float) -> Tensor:
    """Keep each source's top probability for an image if it exceeds `gate`, and zero the rest.

    The argument and the result are both (sources, images, classes).
    """
    top, classes = probabilities.nan_to_num(0).max(2, keepdim=True)
    return torch.zeros_like(probabilities).scatter_(2, classes, top * (top > gate))


def source_scores(votes: Tensor, key: Key) -> list[float]:
    """Return each source's Shapley value, given the votes from `ballots`.

    A set of sources is worth the votes of its winning class, summed over the images.
    """
    table = votes.double().cpu().numpy()
    return shapley(len(table), lambda rows: [table[row].sum(0).max(1).sum() for row in rows], key)


@dataclass(frozen=True)
class Kd3a(Reweighting):
    """The sources vote on the target's images, and a model learns the votes.

    That model starts from the global one, trains with mixup, and joins the average with the weight
    (share of the images that got a vote) / (sources + 1). The sources divide the rest by their
    Shapley values. All weights are smoothed over the rounds (Feng et al., ICML 2021).
    """

    name, title = "kd3a", "KD3A"
    plans_by_rounds = needs_classes = True
    gathers = reads_target = True

    gate: tuple[Share, Share] = (0.9, 0.95)  # in the first round and in the last
    smoothing: Share = 0.9
    epochs: Count = 1

    def start(self, server: Server) -> Server:
        count = len(server.federation.clients)  # the sources' weights, then the target's
        return server.remembering({"mixture": server.weights.new_tensor([1 / count] * count + [0])})

    def survey(self, updates: list[Update], server: Server) -> tuple[list[Update], Server]:
        rounds, ids = server.federation.spec.train.rounds, [update.client for update in updates]
        gate = np.linspace(*self.gate, rounds)[server.round]
        votes = ballots(server.target_logits(updates).softmax(2), gate)
        # An image without a vote has quality 0, and gets a row of zeros as its label.
        quality, classes = votes.sum(0).max(1)
        labels = torch.nn.functional.one_hot(classes, votes.shape[2]) * quality.sign()[:, None]
        scores = quality.new_tensor(source_scores(votes, server.key("scores"))).clamp(min=NO_SAY)

        old = server.memory["mixture"]
        sources = old[:-1] / old[:-1].sum()  # sources outside this round keep their share
        sources[ids] = scores / scores.sum() * sources[ids].sum()
        target = quality.sign().mean(0, keepdim=True) / len(old)
        mixture = torch.cat([sources * (1 - target), target]).lerp(old, self.smoothing)
        weighted = [replace(u, weight=max(float(mixture[u.client]), NO_SAY)) for u in updates]
        return weighted, server.remembering({"mixture": mixture, "pseudo-labels": labels})

    def merge(self, step: Step, server: Server) -> Step:
        job = _mixed_up(server.target_job(self.epochs), server.memory["pseudo-labels"])
        (fit,) = server.federation.trainer.fit([job])
        share = server.memory["mixture"][-1]
        statistics = step.statistics.lerp(fit.statistics, share)
        return replace(step, delta=step.delta.lerp(fit.delta, share), statistics=statistics)


def _mixed_up(job: Job, labels: Tensor) -> Job:
    """Return the job with mixup: each sample is blended with its neighbour in the batch.

    `labels` has a one-hot row for each sample. A row of zeros adds nothing to the loss.
    """
    # A batch takes the share drawn for its first sample, so inputs and labels agree on it.
    shares = labels.new_tensor(stream(*job.key, "mixup").beta(2, 2, len(labels)))

    def mix(values: Tensor, positions: Tensor) -> Tensor:
        return values.roll(1, 0).lerp(values, shares[positions[:1]])

    def loss(batch: Batch) -> Tensor:
        mixed = mix(labels[batch.positions], batch.positions)
        return -(mixed * batch.logits.log_softmax(1)).sum(1).mean()

    return replace(job, samples=replace(job.samples, edit=mix), losses=(loss,))
