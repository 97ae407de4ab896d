"""Early stopping, for several series of validation losses at once."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.data.formats import Array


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


class Standing(NamedTuple):
    lowest: Array
    worse: Array  # evaluations in a row above the lowest; a tie starts the count again
    best_round: Array
    last_round: Array

    @classmethod
    def fresh(cls, series: int) -> Self:
        return cls(np.full(series, np.inf), *np.zeros((3, series)))

    def stopped(self, patience: int | None) -> Array:
        return self.worse >= (patience or np.inf)

    def after(self, losses: Array, round: int, patience: int | None) -> Self:
        """A series whose loss is NaN has nothing to go by: its latest round is its best.

        One whose loss is infinite stops at once.
        """
        going = ~self.stopped(patience)
        better = going & ~(losses >= self.lowest)
        worse = np.where(losses > self.lowest, self.worse + 1, 0)
        return type(self)(
            np.where(better, losses, self.lowest),
            np.where(going, np.where(np.isinf(losses), np.inf, worse), self.worse),
            np.where(better, round, self.best_round),
            np.where(going, round, self.last_round),
        )
