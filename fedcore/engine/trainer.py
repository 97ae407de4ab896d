"""Runs the jobs and queries that methods, rules and metrics hand over."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from fedcore.engine.job import Fit, Job, Query, Score
from fedcore.engine.paths import PlainPath, flatten, statistics_of
from fedcore.engine.sgd import train_together
from fedcore.models.networks import Classifier
from fedcore.randomness import torch_seeded

_ROWS_PER_PASS = 512


class Trainer:
    def __init__(self, network: Classifier, device: torch.device) -> None:
        self.device = device
        self.initial_weights = flatten(network.parameters(), device)
        self.initial_statistics = flatten(statistics_of(network), device)
        self.path = PlainPath(network.to(device))

    def fit(self, jobs: Sequence[Job]) -> list[Fit]:
        """One fit for each job, in order, with its companions' fits inside."""
        fits = {}
        for job in _with_companions(jobs):
            with torch_seeded(job.key, self.device):
                (fits[job],) = train_together([job], self.path)

        def gathered(job: Job) -> Fit:
            return replace(fits[job], companions=tuple(map(gathered, job.companions)))

        return [gathered(job) for job in jobs]

    @torch.no_grad()
    def predict(
        self, queries: Sequence[Query], output: Literal["logits", "features"] = "logits"
    ) -> list[Tensor]:
        """Each query's outputs in evaluation mode, one row a sample."""
        answers = []
        for weights, statistics, samples in queries:
            self.path.bind(weights[None], statistics[None], training=False)
            rows = torch.from_numpy(samples.rows).to(self.device)
            pieces = []
            for positions in torch.arange(len(rows), device=self.device).split(_ROWS_PER_PASS):
                inputs = samples.source.take(rows[positions])
                if samples.edit:
                    inputs = samples.edit(inputs, positions)
                features, logits = self.path.forward(inputs)
                pieces.append(logits if output == "logits" else features)
            answers.append(torch.cat(pieces))
        return answers

    def score(self, queries: Sequence[Query]) -> list[Score]:
        scores = []
        for query, logits in zip(queries, self.predict(queries), strict=True):
            labels = torch.from_numpy(query.samples.labels).to(self.device)
            right = int((logits.argmax(1) == labels).sum())
            loss = float(F.cross_entropy(logits.double(), labels))
            scores.append(Score(100 * right / len(labels), loss))
        return scores


def _with_companions(jobs: Sequence[Job]) -> Iterator[Job]:
    for job in jobs:
        yield job
        yield from _with_companions(job.companions)
