"""The worked values of the later defences, and their agreement with other libraries."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import LbfgsInvHessProduct
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN, KMeans

import fedcore
from fedcore import UserError, aggregate
from fedcore.aggregators.flame import Flame
from fedcore.aggregators.fldetector import _cluster_errors, hessian_times, suspects
from fedcore.core.aggregator import Aggregator, Context
from fedcore.runs.resolve import resolve
from tests.helpers import played, small, start


def context(n, key=0, f=0, server=None):
    return Context(torch.full((n,), 1 / n), f, (key,), range(n), server=server)


def test_norm_clipping_clips_each_update():
    for name, options in (("norm-clipping", {}), ("weak-dp", {"sigma": 0})):
        found = aggregate(name, [[3.0, 4], [0, 1]], bound=2, **options)
        assert found.tolist() == pytest.approx([0.6, 1.3])


def test_weak_dp_adds_its_noise_once():
    assert float(aggregate("weak-dp", torch.zeros(9, 40_000)).std()) == pytest.approx(0.025, 0.02)


def test_flame_has_its_worked_value():
    updates = torch.tensor([[1.0, 0], [4, 1], [4, 3], [0, 2], [-6, 0]])
    verdict = Flame(noise=0).judge(updates, context(5))
    assert verdict.accepted() == [True, True, True, False, False]
    assert verdict.delta.tolist() == pytest.approx([2.7662, 1.1580], abs=1e-4)


def test_flames_noise_follows_the_median_norm():
    updates = torch.ones(3, 40_000) * torch.tensor([[1.0], [2], [9]])
    noise = aggregate("flame", updates) - aggregate("flame", updates, noise=0)
    assert float(noise.std()) == pytest.approx(0.001 * 2 * 200, 0.02)


@pytest.mark.parametrize("seed", range(20))
def test_flame_accepts_the_models_that_hdbscan_clusters(seed):
    random, server = np.random.default_rng(seed), start(small()).server
    n = int(random.integers(4, 25))
    updates, weights = random.normal(size=(n, 6)), 3 * random.normal(size=6)
    server = replace(server, weights=torch.from_numpy(weights))
    found = Flame().judge(torch.from_numpy(updates), context(n, server=server)).accepted()
    options = {"metric": "precomputed", "allow_single_cluster": True, "copy": True}
    distances = cdist(updates + weights, updates + weights, "cosine")
    assert found == (HDBSCAN(n // 2 + 1, 1, **options).fit_predict(distances) == 0).tolist()


def test_signguard_has_its_worked_value():
    updates = [[1, 1, 1, 1], [2, 2, 2, -2], [1, 1, -1, 1], [1, 2, 2, 4], [9, 9, 9, -9], [-1] * 4]
    found = aggregate("signguard", updates, fraction=1)
    assert found.tolist() == pytest.approx([1.025, 1.175, 0.675, 0.725])


def test_signguard_without_a_bandwidth_passes_the_largest_group_of_equal_rows():
    assert aggregate("signguard", [[-1, -1], [1, 1], [1, 1]], fraction=1).tolist() == pytest.approx(
        [1, 1]
    )


def test_signguard_takes_a_bandwidth_of_rounding_errors_for_none():
    twin = [1, 0, 0, *[-1] * 7]
    found = aggregate("signguard", [twin, twin, [1, -1] * 5], fraction=1)
    assert found.tolist() == pytest.approx(twin)


def test_buckets_of_one_change_nothing():
    updates, sizes = torch.randn(9, 5), torch.rand(9)
    for name in ("mean", "krum", "nnm-median"):
        usual = aggregate(name, updates, sizes, f=1)
        assert torch.equal(aggregate(name, updates, sizes, f=1, bucketing=1), usual)


def test_bucketing_gives_the_rule_the_buckets_means(monkeypatch):
    class InOrder:
        permutation = staticmethod(np.arange)

    monkeypatch.setattr("fedcore.core.aggregator.stream", lambda *key: InOrder)
    assert aggregate("bucketing-median", [[0], [1], [2], [3], [4], [100]]).tolist() == [2.5]
    assert aggregate("bucketing-median", [[0], [1], [2], [9], [4]]).tolist() == [4]  # a short one


def test_buckets_are_drawn_afresh_and_come_before_mixing():
    rule, updates = Aggregator.parse("nnm-bucketing-krum"), torch.randn(12, 4)
    assert rule.full_name == "bucketing-nnm-krum"
    shares = [rule.judge(updates, context(12, key, f=2)).shares for key in range(5)]
    assert len({tuple(each.tolist()) for each in shares}) > 1
    assert all(int(each.count_nonzero()) == 2 * (6 - 2) for each in shares)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aggregator": "bucketing-foolsgold"}, "follows each client"),
        ({"aggregator": {"name": "multi-krum", "m": 6, "bucketing": 2}}, "6 of 5 updates"),
        ({"aggregator": "fldetector", "train": {"sample_rate": 0.5}}, "let all clients take part"),
        ({"aggregator": "fldetector", "devices": "unequal"}, "let all clients take part"),
    ],
    ids=str,
)
def test_a_rule_without_meaning_is_refused(changes, reason):
    with pytest.raises(UserError, match=reason):
        resolve(small(**changes))


def test_the_hessian_keeps_a_pair_of_negative_curvature():
    found = hessian_times(torch.tensor([[1.0, 0]]), torch.tensor([[-2.0, -1]]), torch.ones(2))
    assert found.tolist() == pytest.approx([-3, -3.5])


@pytest.mark.parametrize("seed", range(5))
def test_the_hessian_is_the_inverse_of_scipys(seed):
    random = np.random.default_rng(seed)
    root, steps, vector = (random.normal(size=shape) for shape in ((8, 8), (3, 8), 8))
    changes = steps @ (root @ root.T)
    changes /= changes[-1] @ steps[-1] / (steps[-1] @ steps[-1])  # SciPy's starts at the identity
    found = hessian_times(*map(torch.from_numpy, (steps, changes, vector))).numpy()
    assert LbfgsInvHessProduct(steps, changes).matvec(found) == pytest.approx(vector)


def test_the_gap_statistic_finds_two_clusters_only_where_there_are_two():
    values = np.random.default_rng(0).random(20)
    expected = KMeans(2, n_init=20, random_state=0).fit(values[:, None]).inertia_
    assert _cluster_errors(values)[1] == pytest.approx(expected)
    assert np.flatnonzero(suspects(values + 9 * (np.arange(20) > 16), (0,))).tolist() == [
        17,
        18,
        19,
    ]
    assert not suspects(np.linspace(0, 1, 20), (0,)).any()
    assert not suspects(np.ones(20), (0,)).any()


def test_fldetector_is_the_mean_until_it_detects_and_then_rejects_for_good():
    rule = {"name": "fldetector", "start": 3, "window": 3}
    given = small(aggregator=rule, attack="random-noise", train={"rounds": 9})
    early, usual = (played(start(each), 5) for each in (given, given | {"aggregator": "mean"}))
    assert torch.equal(early.server.weights, usual.server.weights)
    rows = fedcore.run(given).history
    assert [row["rejected-attackers"] for row in rows] == [0] * 5 + [2] * 4
    assert not any(row["rejected-honest"] for row in rows)
