"""An evaluator scores the rounds of a run, says when to stop, and gives the final metrics."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from fedcore.core.state import Federation, Round, State, Vectors
from fedcore.util.arrays import Array

Metrics = dict[str, float]
PerClient = dict[str, list[float | None]]


class Evaluator:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self.memory: dict[str, Array] = {}  # all that it needs to resume

    @property
    def should_stop(self) -> bool:
        return False

    @property
    def retired(self) -> Collection[int]:
        """The clients that have stopped training."""
        return ()

    def watching(self) -> AbstractContextManager[object]:
        """Return a context that surrounds all rounds, such as one that measures memory."""
        return nullcontext()

    def wants_updates(self, state: State) -> bool:
        """Return whether the next round should keep the clients' updates for scoring."""
        return False

    def score_round(self, before: State, played: Round) -> Metrics | None:
        """Return the round's row of the history, or None if the run has diverged."""
        raise NotImplementedError

    def final_scores(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        """Return the run's metrics, and the values of each client."""
        raise NotImplementedError

    def reported_models(self, last: State) -> tuple[int, list[Vectors]]:
        """Return the round whose shared models a user gets, and their weights and statistics."""
        servers = [model.server for model in last.as_scored().models]
        return last.server.round, [
            {"weights": s.weights, "statistics": s.statistics} for s in servers
        ]

    def personal_models(self) -> dict[int, list[Vectors]]:
        """Return the models that each client predicts with, each with its `share`, if kept."""
        return {}

    def provenance(self) -> dict[str, Any]:
        """Return entries for the result's provenance. It is called after the last round."""
        return {}


class Evaluations(NamedTuple):
    """The scores of some clients so far. Each table is (evaluations, clients).

    A score is NaN if the client has no such samples, or has stopped at an earlier evaluation.
    """

    validation_loss: Array
    test_loss: Array
    test_accuracy: Array
    stopped: Array  # whether the client has stopped, at this evaluation or before
    validation_sizes: Array  # one for each client
    test_sizes: Array
