"""Early stopping, for several series of validation losses at once."""

from typing import NamedTuple, Self

import numpy as np

from fedcore.util.arrays import Array


class EarlyStopping(NamedTuple):
    """The state of early stopping. Each array has an entry for each series."""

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
        """Return the state after one more evaluation.

        A series whose loss is NaN has no validation samples, so its latest round is its best. One
        whose loss is infinite stops at once.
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
