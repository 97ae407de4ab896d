"""ATR-Bench's scoring: the global model on the test set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

import numpy as np

from fedcore.core.evaluator import Evaluator, Metrics, PerClient
from fedcore.core.job import Query
from fedcore.core.samples import Samples
from fedcore.core.state import Federation, Round, Server, State
from fedcore.core.task import Predictions
from fedcore.evaluation import contribution
from fedcore.evaluation.over_rounds import COUNTS
from fedcore.util.arrays import Array
from fedcore.util.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

LAST_ROUNDS = 5
_NOT_AVERAGED = ("round", "seconds", "dropped", "accepted", "attacker-share", *COUNTS)
_MODEL_BYTES = 16 * 2**20  # of the models that are made and scored at a time


class SharedTestEvaluator(Evaluator):
    """Scores the global model on the shared test set, and reports the mean of the last rounds."""

    def __init__(self, federation: Federation) -> None:
        super().__init__(federation)
        self._contributions = contribution.Contributions({}, {})

    def wants_updates(self, state: State) -> bool:
        spec = self.federation.spec
        return state.server.round + 1 == spec.train.rounds and contribution.wanted(spec)

    def score_round(self, before: State, played: Round) -> Metrics | None:
        server, train = played.state.server, self.federation.spec.train
        # The reported rounds are always scored, so `eval_every` changes only the curves.
        if server.round % (train.eval_every or 1) and not _is_reported(server):
            return {}
        by_client = partial(self._score_clients, server.round) if _is_reported(server) else None
        metrics = evaluate(server.as_scored(), by_client)
        if metrics and played.updates:
            self._contributions = contribution.contributions(before.server, played)
        return metrics

    def final_scores(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        per_client = self._contributions.per_client | self._client_means(len(history))
        return summarise(history) | self._contributions.metrics, per_client

    def _score_clients(self, round: int, predictions: Predictions) -> None:
        """Score the global model on each client's own part of the test set."""
        shares = self.federation.test_shares
        for metric in self.federation.spec.all_metrics if shares else ():
            values = [metric.value(predictions.rows(own)) if len(own) else np.nan for own in shares]
            self.memory[f"{round}/{metric.name}"] = np.array(values)

    def _client_means(self, rounds: int) -> PerClient:
        means: PerClient = {}
        for metric in self.federation.spec.all_metrics:
            keys = [f"{round}/{metric.name}" for round in range(1, rounds + 1)[-LAST_ROUNDS:]]
            if all(key in self.memory for key in keys):
                values = np.mean([self.memory[key] for key in keys], axis=0).tolist()
                means[metric.name] = [value if math.isfinite(value) else None for value in values]
        if means:
            means["test-size"] = [float(len(own)) for own in self.federation.test_shares]
        return means


def evaluate(server: Server, also: Callable[[Predictions], None] | None = None) -> Metrics | None:
    """Return the global model's metrics on the test set, or None if its loss is not finite."""
    federation, spec, test = server.federation, server.federation.spec, server.federation.test
    (outputs,) = federation.trainer.predict([server.query(test)])
    predictions = spec.task.predictions(outputs, test.labels)
    if not np.isfinite(predictions.losses).all():
        return None
    if (voted := _voted(server, test)) is not None:
        predictions = predictions._replace(predicted=voted)
    if also:
        also(predictions)
    values = {metric.name: float(metric.value(predictions)) for metric in spec.all_metrics}
    metrics = {name: value for name, value in values.items() if math.isfinite(value)}
    if "accuracy" in metrics:
        metrics |= _accuracy(predictions.predicted, federation)
    if federation.bait and len(federation.bait.samples):
        samples, target = federation.bait
        samples = spec.attack.bait_now(samples, server)
        predicted = _voted(server, samples)
        if predicted is None:
            predicted = _classes(federation.trainer.predict([server.query(samples)])[0])
        metrics |= backdoor_success(predicted, samples.labels, target)
    return metrics


def _is_reported(server: Server) -> bool:
    return server.round > server.federation.spec.train.rounds - LAST_ROUNDS


def backdoor_success(predicted: Array, labels: Array, target: int) -> dict[str, float]:
    """Return both success rates. The paper's counts the target class's own images too."""
    hits = predicted == target
    return {
        "attack-success-rate": _percent(hits),
        "non-target-success-rate": _percent(hits[labels != target]),
    }


def accuracies(federation: Federation, models: Iterable[tuple[Tensor, Tensor]]) -> list[float]:
    """Return the test accuracy of each model, given as its weights and statistics."""
    queries = (Query(weights, statistics, federation.test) for weights, statistics in models)
    outputs = (federation.trainer.predict(few) for few in _few_at_a_time(queries, federation))
    return [
        _accuracy(_classes(logits), federation)["accuracy"] for few in outputs for logits in few
    ]


def across_domains(accuracies: dict[str, float]) -> dict[str, float]:
    """Return the metrics over domains. Each counts the same, whatever its test set's size."""
    mean = fmean(accuracies.values())
    return {f"accuracy/{domain}": value for domain, value in accuracies.items()} | {
        "accuracy": mean,
        "mean-accuracy": mean,
        "performance-deviation": pstdev(accuracies.values()),
    }


def summarise(history: list[dict[str, float]]) -> dict[str, float]:
    """Return each metric's mean over the last rounds. No round is picked by its test score."""
    rows = history[-LAST_ROUNDS:]
    names = [name for name in rows[-1] if all(name in row for row in rows)]
    return {name: fmean(row[name] for row in rows) for name in names if name not in _NOT_AVERAGED}


def _accuracy(predicted: Array, federation: Federation) -> dict[str, float]:
    right = predicted == federation.test.labels
    if domains := federation.test_domains:
        return across_domains({name: _percent(right[places]) for name, places in domains.items()})
    if federation.spec.partition.target:
        return dict.fromkeys(["accuracy", "out-client-accuracy"], _percent(right))
    return {"accuracy": _percent(right)}


def _classes(logits: Tensor) -> Array:
    return logits.argmax(1).cpu().numpy()


def _voted(server: Server, samples: Samples) -> Array | None:
    """Return the classes that the rule's voters choose. Only reported rounds pay for this."""
    federation, tally = server.federation, None
    if not _is_reported(server):
        return None
    voters = federation.spec.aggregator.voters(server)
    queries = (Query(weights, server.statistics, samples) for weights in voters)
    for few in _few_at_a_time(queries, federation):
        logits = torch.stack(federation.trainer.predict(few))
        votes = torch.nn.functional.one_hot(logits.argmax(2), logits.shape[2]).sum(0)
        tally = votes if tally is None else tally + votes
    return None if tally is None else _classes(tally)


def _few_at_a_time(queries: Iterable[Query], federation: Federation) -> Iterable[list[Query]]:
    count = min(32, 1 + _MODEL_BYTES // federation.trainer.initial_weights.nbytes)
    rest = iter(queries)
    while few := list(islice(rest, count)):
        yield few


def _percent(flags: Array) -> float:
    return 100 * int(np.count_nonzero(flags)) / max(1, len(flags))
