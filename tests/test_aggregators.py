"""Worked values of each rule."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist

from fedcore import UserError, aggregate
from fedcore.spec import resolve
from fedcore.trust.geometry import squared_distances
from fedcore.trust.selection import krum_scores
from tests.helpers import small

X = (0, 1, 2.5, 4.5, 100)


def column(values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def noise(n, d, seed=0):
    return torch.randn(n, d, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("name", "values", "options", "expected"),
    [
        ("mean", (0, 4), {"weights": [1, 3]}, 3),
        ("median", X, {}, 2.5),
        ("median", (1, 2, 3, 4, np.nan), {}, 2.5),
        ("median", X, {"weights": [1, 1, 1, 1, 50]}, 2.5),
        ("trimmed-mean", X, {"f": 1}, 8 / 3),
        ("krum", X, {"f": 1}, 1),
        ("krum", (0, 2, 4, 6), {"f": 0}, 2),  # 2 and 4 tie, and the lower id wins
        ("multi-krum", X, {"f": 1, "m": 1}, 1),
        ("multi-krum", X, {"f": 1, "m": 2}, 1.75),
        ("rfa", (0, 4), {"weights": [1, 3], "iterations": 0}, 3),
        ("rfa", (0, 1, 10), {"iterations": 1}, 2.4254),
        ("rfa", (0, 1, 10), {"iterations": 2}, 1.6227),
        ("rfa", (0, 1, 10), {}, 1.1957),
        ("rfa", (0, 1, 10), {"iterations": 50}, 1),
        ("rfa", (0, 1, 10), {"iterations": 50, "weights": [1, 1, 5]}, 10),
        ("mean", (np.inf, np.nan), {}, 0),
    ],
)
def test_worked_values(name, values, options, expected):
    assert aggregate(name, column(values), **options).item() == pytest.approx(expected, abs=1e-4)


def test_krum_scores():
    scores = krum_scores(squared_distances(column(X)), f=1)
    assert scores.tolist() == [7.25, 3.25, 6.25, 16.25, 18626.5]


def test_coordinate_rules_agree_with_numpy_and_scipy_across_blocks():
    updates = noise(10, 120_000)
    before, median = updates.clone(), aggregate("median", updates)
    np.testing.assert_allclose(median, np.median(updates, axis=0), atol=1e-6)
    trimmed = aggregate("trimmed-mean", updates, f=2)
    np.testing.assert_allclose(trimmed, stats.trim_mean(updates.numpy(), 0.2), atol=1e-6)
    assert torch.equal(aggregate("trimmed-mean", updates, f=4), median)
    assert torch.equal(updates, before)


@pytest.mark.parametrize("seed", range(5))
def test_krum_picks_what_float64_picks_among_nearly_equal_rows(seed):
    rows = noise(1, 100_000, seed) + 1e-5 * noise(10, 100_000, seed + 9)
    distances = np.sort(cdist(rows.double(), rows.double(), "sqeuclidean"), axis=1)
    assert torch.equal(aggregate("krum", rows, f=2), rows[distances[:, 1:7].sum(1).argmin()])


@pytest.mark.parametrize(
    ("aggregator", "clients", "ratio", "message"),
    [
        ("krum", 3, 0.34, "krum cannot be computed for 3 clients a round with f = 1"),
        ("trimmed-mean", 10, 0.5, "trimmed-mean cannot be computed"),
        ("multi-krum", 4, 0.25, "aggregator.m: cannot keep 5 of 4"),
    ],
)
def test_an_impossible_rule_is_refused_before_training(aggregator, clients, ratio, message):
    attack = {"name": "random-noise", "ratio": ratio}
    with pytest.raises(UserError, match=message):
        resolve(small(aggregator=aggregator, partition={"clients": clients}, attack=attack))


def test_a_rule_outside_its_guarantee_gets_a_caveat():
    def caveats(ratio):
        return resolve(
            small(aggregator="multi-krum", attack={"name": "min-sum", "ratio": ratio})
        ).caveats

    assert caveats(0.3) == []
    assert caveats(0.4) == ["Multi-Krum is outside its guarantee (n ≥ 2f + 3) at n = 10, f = 4."]


@pytest.mark.parametrize(
    ("name", "updates", "options", "message"),
    [
        ("krum", column([1, 2, 3]), {"f": 1}, "cannot be computed"),
        ("meen", column(X), {}, "did you mean 'mean'"),
        ("rfa", column(X), {"iteration": 2}, "did you mean 'iterations'"),
        ("mean", torch.ones(3), {}, r"expected an \(n, d\) tensor"),
        ("mean", column(X), {"weights": [1, 2]}, "expected 5 non-negative numbers"),
        ("mean", column([1, 2]), {"weights": [0, 0]}, "not all zero"),
    ],
)
def test_bad_arguments_are_explained(name, updates, options, message):
    with pytest.raises(UserError, match=message):
        aggregate(name, updates, **options)
