"""A judge scores the rounds of a run, says when it is over, and draws its metrics."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext

from fedcore.data.formats import Array
from fedcore.engine.rounds import Round
from fedcore.engine.state import Federation, State
from fedcore.evaluation import contribution
from fedcore.evaluation.accuracy import evaluate, summarise

Metrics = dict[str, float]
PerClient = dict[str, list[float | None]]


class Judge:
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


class SharedTest(Judge):
    """ATR-Bench's: the global model on the test set, after every round."""

    _contributions = contribution.Contributions({}, {})

    def wants_updates(self, state: State) -> bool:
        spec = self.federation.spec
        return state.server.round + 1 == spec.train.rounds and contribution.wanted(spec)

    def review(self, before: State, played: Round) -> Metrics | None:
        metrics = evaluate(played.state.server)
        if metrics and played.updates:
            self._contributions = contribution.contributions(before.server, played)
        return metrics

    def conclude(self, history: list[Metrics]) -> tuple[Metrics, PerClient]:
        return summarise(history) | self._contributions.metrics, self._contributions.per_client
