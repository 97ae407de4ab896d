"""KD3A as ATR-Bench's code has it (Sever/KD3ASever.py)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from recording import recorded
from target_passes import run_on_target, target_job

from fedcore.plugin import (
    Batch,
    Fit,
    NotApplicableError,
    Reweighting,
    Server,
    Share,
    Spec,
    Step,
    ballots,
    source_scores,
    stream,
    torch,
)


@dataclass(frozen=True)
class AtrKd3a(Reweighting):
    """The target's model trains as many epochs as a client, and gets a larger weight.

    That weight is the share of images with a sure vote, over all rounds so far, divided by the
    number of sources. Smoothing starts from the first round's weights, and all weights are
    rounded to four decimals. The sources vote on each augmented batch in training mode, which
    moves their normalisation statistics towards the target's before they are averaged.
    """

    name, title = "atr-kd3a", "KD3A"
    replays = "ATR-Bench"
    gathers = reads_target = True

    gate: tuple[Share, Share] = (0.9, 0.95)  # in the first round and in the last
    smoothing: Share = 0.9

    def check(self, spec: Spec) -> list[str]:
        if spec.cohort_size < spec.participants or spec.aggregator.full_name != "mean":
            raise NotApplicableError(
                f"method: {self.name} averages all sources by itself; "
                "remove `train.sample_rate` and `aggregator`"
            )
        return super().check(spec)

    def merge(self, step: Step, server: Server) -> Step:
        sources = run_on_target(list(step.updates), server)
        logits = [torch.cat([batch.logits for batch in recorded(fit)]) for fit in sources]
        probabilities = torch.stack(logits).softmax(2)
        gate = np.linspace(*self.gate, server.federation.spec.train.rounds)[server.round]
        votes = ballots(probabilities, gate)
        sure = votes.any(2).any(0)
        # An image without a sure vote takes all votes. Its label counts when it is mixed in.
        winners = votes.where(sure[:, None], ballots(probabilities, 0)).sum(0).argmax(1)
        labels = torch.nn.functional.one_hot(winners, votes.shape[2]).to(votes)
        target = train_on_votes(labels, sure, server)

        # Every round sees equally many images, so the share over all rounds is a mean of shares.
        total = server.memory.get("sure shares", 0) + sure.double().mean()
        scores = source_scores(votes, server.key("scores"))
        mixture = self.mixture(scores, float(total) / (server.round + 1), server)
        models, shares = [*sources, target], mixture.to(server.weights)
        weights = shares @ torch.stack([fit.weights for fit in models])
        statistics = shares @ torch.stack([fit.statistics for fit in models])
        moved = replace(step, delta=weights - server.weights, statistics=statistics)
        return moved.remembering({"mixture": mixture, "sure shares": total})

    def mixture(self, scores: list[float], sure_share: float, server: Server) -> torch.Tensor:
        """The sources' weights, then the target's. After rounding they need not sum to 1."""
        target = round(sure_share / len(scores), 4)
        if sum(scores) == 0:
            scores = [1.0] * len(scores)
        weights = [round((1 - target) * score / sum(scores), 4) for score in scores] + [target]
        if "mixture" in server.memory:
            pairs = zip(server.memory["mixture"].tolist(), weights, strict=True)
            keep = self.smoothing
            weights = [round(keep * old + (1 - keep) * new, 4) for old, new in pairs]
        return server.weights.new_tensor(weights, dtype=torch.float64)


def train_on_votes(labels: torch.Tensor, sure: torch.Tensor, server: Server) -> Fit:
    """Train the global model with mixup. The rows follow the images in the order of training.

    A mixed image counts if the first of its two images has a sure vote.
    """
    job = target_job(server)
    random, done = stream(*job.key, "mixup"), 0
    targets = labels[:0]  # of the batch under way

    def mix(images: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        nonlocal done, targets
        rows = slice(done, done + len(images))
        done += len(images)
        share = float(random.beta(2, 2))
        partners = torch.from_numpy(random.permutation(len(images))).to(images.device)
        targets = labels[rows][partners].lerp(labels[rows], share) * sure[rows, None]
        return images[partners].lerp(images, share)

    def loss(batch: Batch) -> torch.Tensor:
        return -(targets * batch.logits.log_softmax(1)).sum(1).mean()

    mixed = replace(job, samples=replace(job.samples, edit=mix), losses=(loss,))
    return server.federation.trainer.fit([mixed])[0]
