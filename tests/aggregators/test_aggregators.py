"""Worked values of each rule."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist

from fedcore import UserError, aggregate
from fedcore.aggregators.selection import repeated_krum
from fedcore.core.aggregator import Aggregator, Context
from fedcore.runs.resolve import resolve
from fedcore.util.geometry import gram, krum_scores, squared_distances
from tests.helpers import played, quadratic, small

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
        ("bulyan", X, {"f": 0}, 21.6),
        ("bulyan", (0, 1, 3, 7, 12, 20, 100), {"f": 1}, 4 / 3),
        ("bulyan", (0, 1, 3, 7, 12, 20, 100), {"f": 3}, 4 / 3),  # it can take only f = 1
        ("dnc", X, {"f": 0}, 21.6),
        ("dnc", X, {"f": 1}, 2),
        ("dnc", X, {"f": 1, "c": 2, "iterations": 3}, 8 / 3),  # 100, then 0, are farthest from 21.6
        ("rlr", (0, 4), {"weights": [1, 3], "threshold": 0}, 3),
        ("rlr", [1] * 7 + [-1] * 3, {}, 0.4),
        ("rlr", [1] * 6 + [-1] * 4, {}, -0.2),
        ("crfl", (0, 400), {"weights": [1, 3], "rho": np.inf, "sigma": 0}, 300),
        ("centred-clipping", (1, 2, 100), {"tau": 3}, 2),
        ("centred-clipping", (1, 2, 100), {"tau": 3, "iterations": 2}, 2 + 2 / 3),
        ("nnm-mean", X, {"f": 1}, (4 * 2 + 27) / 5),  # four mix to 2, and 100 mixes to 27
        ("median", X, {"f": 1, "nnm": True}, 2),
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

    bulyan = resolve(small(aggregator="bulyan", attack={"name": "min-sum", "ratio": 0.4}))
    assert "at n = 10 it assumes f = 1 where there are 4" in bulyan.caveats[0]
    assert caveats(0.3) == []
    assert caveats(0.4) == ["Multi-Krum is outside its guarantee (n ≥ 2f + 3) at n = 10, f = 4."]


@pytest.mark.parametrize(
    ("name", "updates", "options", "message"),
    [
        ("krum", column([1, 2, 3]), {"f": 1}, "cannot be computed"),
        ("bulyan", column([1, 2]), {}, "cannot be computed"),
        ("dnc", column(X), {"f": 3, "c": 2}, "cannot be computed"),
        ("rlr", column([1, 2, 3]), {}, "threshold: 4 is more than the"),
        ("fltrust", column(X), {}, "needs server data"),
        ("mean", [torch.ones(2), torch.ones(3)], {}, "n vectors of one length"),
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


def test_bulyans_selection():
    values = (0, 1, 3, 7, 12, 20, 100)
    chosen = repeated_krum(squared_distances(column(values)), f=1, count=5)
    assert [values[index] for index in chosen] == [3, 7, 1, 12, 0]


def test_bulyan_equals_its_definition_written_out():
    updates, f = noise(15, 40).double().numpy(), 2
    left, chosen = list(updates), []
    while len(chosen) < 15 - 2 * f:
        nearest = np.sort(cdist(left, left, "sqeuclidean"))[:, 1 : max(1, len(left) - f - 2) + 1]
        chosen.append(left.pop(nearest.sum(1).argmin()))
    order = np.abs(chosen - np.median(chosen, axis=0)).argsort(0)[: 15 - 4 * f]
    expected = np.take_along_axis(np.array(chosen), order, 0).mean(0)
    np.testing.assert_allclose(aggregate("bulyan", torch.tensor(updates), f=f), expected)


def test_foolsgold_gives_twins_nothing():
    histories = torch.eye(3)[[0, 1, 2, 2]]
    assert Aggregator.parse("foolsgold").credit(gram(histories)).tolist() == [1, 1, 0, 0]
    assert aggregate("foolsgold", histories).tolist() == [0.5, 0.5, 0]
    assert not aggregate("foolsgold", noise(1, 9).expand(4, -1)).any()


def test_foolsgold_pardons_a_client_that_merely_resembles_the_twins():
    # Its cosine of 0.7 with them is scaled by 0.7 / 1, so a = 0.51 and its credit is
    # ln(0.51 / 0.49) + 0.5 = 0.54. Unpardoned it would be 0.
    histories = torch.tensor([[1, 0, 0], [1, 0, 0], [0.7, 0.51**0.5, 0], [0, 0, 1]])
    credit = Aggregator.parse("foolsgold").credit(gram(histories))
    assert credit.tolist() == pytest.approx([0, 0, 0.54, 1], abs=1e-3)


def test_foolsgold_judges_histories_and_keeps_them_by_client():
    rule, weights = Aggregator.parse("foolsgold"), torch.ones(3) / 3
    first = rule.judge(100 * torch.eye(3)[[0, 1, 1]], Context(weights, 0, (), [4, 7, 9]))
    second = rule.judge(torch.eye(3), Context(weights, 0, (), [5, 7, 9], first.memory))
    assert second.shares.tolist() == [1, 0, 0]
    assert second.memory["foolsgold/9"].tolist() == [0, 100, 1]


def test_clipping_leaves_a_zero_update_alone():
    updates = torch.tensor([[0.0, 0], [6, 8]])
    assert aggregate("centred-clipping", updates, tau=5).tolist() == [1.5, 2]


def test_centred_clipping_starts_from_the_last_aggregate():
    state = quadratic([[100]], aggregator={"name": "centred-clipping", "tau": 1}, train={"lr": 1})
    assert played(state, 3).server.weights.item() == pytest.approx(1 + 2 + 3)


def test_crfl_clips_the_model_and_adds_noise_except_in_the_last_round():
    def settled(weights, round, **options):
        return Aggregator.parse({"name": "crfl", **options}).settle(weights, round, 10, (round,))

    model = torch.tensor([30.0, 40])
    assert settled(model, 0, sigma=0).tolist() == pytest.approx([9, 12])
    assert settled(model, 9).tolist() == pytest.approx([9, 12])
    assert settled(model, 3, sigma=0, ramp=[2, 1]).tolist() == pytest.approx([3, 4])
    assert settled(torch.zeros(100_000), 8).std().item() == pytest.approx(0.01, rel=0.01)
    # The bound is on the model, not on the update, which is only 0.1 here.
    state = quadratic([[21]], w=20, aggregator={"name": "crfl", "sigma": 0})
    assert played(state).server.weights.item() == pytest.approx(15)


def test_updates_may_be_a_list_or_an_array():
    for updates in (list(column(X)), column(X).numpy(), column(X).tolist()):
        assert aggregate("median", updates).item() == 2.5


def verdict_of(rule, updates, f=0):
    weights = torch.full([len(updates)], 1 / len(updates))
    return Aggregator.parse(rule).combine(updates, Context(weights, f, (0,), range(len(updates))))


def test_centred_clipping_credits_each_client_by_its_clipping_factor():
    verdict = verdict_of({"name": "centred-clipping", "tau": 1}, column([1, 2, -4]))
    assert verdict.shares.tolist() == pytest.approx([4 / 7, 2 / 7, 1 / 7])


def test_bulyan_takes_only_as_many_tied_values_as_it_has_places_for():
    # Krum keeps the first five. Their median is 0, and four tie for the two places beside it.
    verdict = verdict_of("bulyan", column([0, 1, 1, -1, -1, 50, -90]), f=1)
    assert verdict.delta.item() == pytest.approx(2 / 3)


def test_dnc_projects_on_the_direction_of_most_variance():
    # That direction is nearly the first axis. The fourth update stands out only across it.
    updates = torch.tensor([[10, 0.1], [-4, 0], [-4, -0.1], [-2, 3], [0, -1]])
    assert verdict_of("dnc", updates, f=1).accepted() == [False, True, True, True, True]


def test_dnc_can_drop_all_updates_but_one():
    assert verdict_of("dnc", column([-5, 1, 7]), f=2).delta.item() == 1
