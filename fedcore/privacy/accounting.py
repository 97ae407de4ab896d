"""The privacy budget of repeated Gaussian mechanisms, from dp-accounting's Rényi accountant."""

import functools
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from fedcore.util.errors import UserError, needing_extra

_MOST_NOISE = 1e4


class Releases(NamedTuple):
    """A noisy sum that is released several `times`, each over a new secret sample."""

    rate: float  # of Poisson sampling, or the share of a sample of fixed size
    times: int
    population: int | None = None  # given if the sample's size is fixed


def accountant_library() -> Any:
    with needing_extra("privacy"):
        import dp_accounting
    logging.getLogger("absl").setLevel(logging.ERROR)  # it names each order that it leaves out
    return dp_accounting


@functools.cache
def epsilon_of(multiplier: float, releases: Releases, delta: float) -> float:
    dp = accountant_library()
    if not releases.times:
        return 0.0
    event = dp.PoissonSampledDpEvent(releases.rate, dp.GaussianDpEvent(multiplier))
    neighbours = dp.NeighboringRelation.ADD_OR_REMOVE_ONE
    if population := releases.population:
        # One member can then only be replaced by another, which doubles the sensitivity.
        size, noise = round(releases.rate * population), dp.GaussianDpEvent(multiplier / 2)
        event = dp.SampledWithoutReplacementDpEvent(population, size, noise)
        neighbours = dp.NeighboringRelation.REPLACE_ONE
    accountant = dp.rdp.RdpAccountant(neighboring_relation=neighbours)
    return float(accountant.compose(event, releases.times).get_epsilon(delta))


def largest_epsilon(multiplier: float, several: Iterable[Releases], delta: float) -> float:
    return max(epsilon_of(multiplier, each, delta) for each in _undominated(several))


def multiplier_for(epsilon: float, several: Iterable[Releases], delta: float) -> float:
    """Return the least noise, to a thousandth of itself, that keeps all of them within epsilon."""
    enough = 0.01
    for releases in _undominated(several):
        if epsilon_of(enough, releases, delta) <= epsilon:
            continue
        too_little, enough = enough, _MOST_NOISE
        if epsilon_of(enough, releases, delta) > epsilon:
            raise UserError(
                f"privacy.epsilon: {epsilon:g} is too small to reach with any useful amount of "
                "noise; raise it"
            )
        while enough > 1.001 * too_little:
            middle = (too_little * enough) ** 0.5
            if epsilon_of(middle, releases, delta) <= epsilon:
                enough = middle
            else:
                too_little = middle
    return enough


def _undominated(several: Iterable[Releases]) -> list[Releases]:
    """Drop those with both a lower rate and fewer times than another. The costliest is first."""
    kept: list[Releases] = []
    for each in sorted(set(several), reverse=True):
        if not kept or each.times > kept[-1].times:
            kept.append(each)
    return sorted(kept, key=lambda each: each.rate**2 * each.times, reverse=True)
