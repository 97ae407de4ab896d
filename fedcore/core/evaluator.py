"""A judge scores the rounds of a run, says when it is over, and draws its metrics."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from fedcore.core.state import Federation, Round, State
from fedcore.util.arrays import Array

Metrics = dict[str, float]
PerClient = dict[str, list[float | None]]


class Evaluator:
    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self.memory: dict[str, Array] = {}  # all that it needs to resume

    @property
    def satisfied(self) -> bool:
        return False

    @property
    def retired(self) -> Collection[int]:
        """Clients that train no more."""
        return ()

    def watching(self) -> AbstractContextManager[object]:
        """Around the rounds."""
        return nullcontext()

    def wants_updates(self, state: State) -> bool:
        return False

    def review(self, before: State, played: Round) -> Metrics | None:
        """The round's row of the history; None if the models' outputs are not finite."""
        raise NotImplementedError

    def conclude(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        raise NotImplementedError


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
