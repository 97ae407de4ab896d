from dataclasses import replace

import numpy as np
import pytest

import fedcore
from fedcore.evaluation.contribution import contributions, match
from fedcore.evaluation.shared_test import evaluate
from fedcore.simulation.rounds import play_round
from fedcore.util.shapley import shapley
from tests.helpers import played, small, start


def test_the_match_is_a_cosine():
    assert match([2, 1, 1], [0.5, 0.3, 0.2]) == pytest.approx(0.9934, abs=1e-4)
    assert match([5, 3, 2], [0.5, 0.3, 0.2]) == pytest.approx(1)
    assert match([-5, -3, -2], [0.5, 0.3, 0.2]) == pytest.approx(-1)
    assert match([0, 0, 0], [0.5, 0.3, 0.2]) is None


def test_shapley_by_hand():
    values = np.array([[10, 40], [60, 80]])
    assert shapley(2, lambda rows: values[*rows.T.astype(int)], ()) == [45, 25]


@pytest.mark.parametrize(("players", "tolerance"), [(10, 1e-9), (12, 0.15)])
def test_shapley_of_a_game_with_a_known_answer(players, tolerance):
    # Each adds its own number, and the first three share a bonus of 1 that needs them all.
    calls = []

    def worth(rows):
        calls.extend(rows)
        return rows @ np.arange(players) + rows[:, :3].all(1)

    found, expected = (
        shapley(players, worth, (0,)),
        np.arange(players) + (np.arange(players) < 3) / 3,
    )
    assert found == pytest.approx(expected, abs=tolerance)
    assert sum(found) == pytest.approx(expected.sum()) and len(calls) <= 1300


def test_leaving_a_client_out_is_the_round_without_it():
    state = start(small(partition={"clients": 4}))
    outcome = play_round(state, keep_updates=True)
    measured, fixed = contributions(state.server, outcome), state.server.federation
    spec = replace(fixed.spec, partition=replace(fixed.spec.partition, clients=3))
    fewer = replace(state, server=replace(state.server, federation=replace(fixed, spec=spec)))
    lost = evaluate(outcome.state.server)["accuracy"] - evaluate(played(fewer).server)["accuracy"]
    assert measured.per_client["leave-one-out"][3] == pytest.approx(lost) and lost
    assert measured.per_client["weight"] == pytest.approx([len(s) / 1442 for s in fixed.clients])


def test_shapley_values_sum_to_the_last_rounds_gain_and_expose_an_attacker():
    attack = {"name": "sign-flipping", "ratio": 0.2}
    partition = {"name": "iid", "clients": 5}
    result = fedcore.run(small(partition=partition, attack=attack, measure={"shapley": True}))
    values, (before, after) = result.per_client["shapley"], result.history[-2:]
    assert sum(values) == pytest.approx(after["accuracy"] - before["accuracy"])
    assert values[4] < 0 < min(values[:4])
    assert result.metrics["shapley-match"] == pytest.approx(match(values, [1] * 5), abs=0.01)


@pytest.mark.parametrize(
    ("changes", "has_match"),
    [
        ({"aggregator": "median"}, False),
        ({"aggregator": "krum"}, False),
        ({"aggregator": "multi-krum"}, True),
        ({"partition": {"clients": 30}}, False),
        ({"partition": {"clients": 30}, "measure": {"contribution": True}}, True),
    ],
    ids=str,
)
def test_the_match_needs_weights_and_a_small_cohort_or_asking(changes, has_match):
    assert ("contribution-match" in fedcore.run(small(**changes)).metrics) == has_match


def test_a_client_outside_the_last_cohort_has_no_value():
    values = fedcore.run(small(train={"sample_rate": 0.3})).per_client["leave-one-out"]
    assert (len(values), values.count(None)) == (10, 7)


@pytest.mark.parametrize("method", ["fedopt", {"name": "fedopt", "server_lr": 0.01}], ids=str)
def test_the_servers_own_step_does_not_enter_a_contribution(method):
    ours, fedavg = (fedcore.run(small(method=m, train={"rounds": 1})) for m in (method, "fedavg"))
    assert ours.per_client == fedavg.per_client
