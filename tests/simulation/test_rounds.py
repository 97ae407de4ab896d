"""What the round loop guarantees for every method."""

import gc
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.aggregator import Aggregator
from fedcore.core.network import Classifier
from fedcore.core.part import Part
from fedcore.simulation.cohort import draw_cohort
from fedcore.simulation.rounds import play_round
from tests.helpers import federation, personal, played, quadratic, small, start


def normalised(momentum=1.0):
    """Statistics are the running mean, then the running variance, of one feature."""
    return Classifier(nn.BatchNorm1d(1, momentum=momentum), nn.Linear(1, 2))


@dataclass(frozen=True)
class Overshoot(Part):
    def merge(self, step, server):
        return replace(step, delta=100 * step.delta)


def test_statistics_are_averaged_by_client_size():
    state = federation([np.zeros((2, 1)), np.full((6, 1), 4.0)], normalised())
    assert played(state).server.statistics[0].item() == pytest.approx(3)


def test_a_server_step_never_extrapolates_a_variance():
    spread = np.sqrt(0.0005) * np.array([[-1], [1]])  # a sample variance of 0.001
    state = federation([spread, spread], normalised(), after=[Overshoot()], method="scaffold")
    state = replace(state, server=replace(state.server, statistics=torch.tensor([0, 0.01])))
    assert played(state).server.statistics[1].item() == pytest.approx(0.001)


def test_batch_counters_never_travel():
    inputs = list(np.random.default_rng(0).normal(size=(5, 4, 1)))
    network, ends = normalised(0.1), []
    for counter in (3, 1_000_000):
        network.body.num_batches_tracked.fill_(counter)
        ends.append(played(federation(inputs, network, aggregator="krum")).server)
    assert len(ends[0].statistics) == 2
    assert torch.equal(ends[0].weights, ends[1].weights)


def test_statistics_come_only_from_accepted_clients():
    inputs = [np.full((2, 1), value) for value in (1.0, 2.0, 3.0, 4.0, 5.0)]
    labels = [[0, 0]] * 4 + [[1, 1]]
    state = federation(
        inputs, normalised(), labels=labels, aggregator={"name": "multi-krum", "m": 4}
    )
    assert played(state).server.statistics[0].item() == pytest.approx(2.5)


def test_a_non_finite_update_is_dropped_and_counted():
    outcome = play_round(
        quadratic([[1], [2], [3], [4], [np.nan]], aggregator="median", train={"lr": 1})
    )
    assert (outcome.state.server.weights.item(), outcome.dropped) == (2.5, 1)
    assert not outcome.diverged


def test_divergence_is_a_result(tmp_path):
    result = fedcore.run(small(train={"lr": 1e20, "epochs": 3}), tmp_path)
    assert (result.status, result.metrics, len(result.history)) == ("diverged", {}, 1)
    assert fedcore.Result.load(tmp_path) == result


def test_cohorts_are_drawn_afresh_without_replacement():
    server = quadratic([[0]] * 100, train={"sample_rate": 0.29}).server
    cohorts = [draw_cohort(replace(server, round=round)) for round in range(40)]
    assert {len(set(cohort)) for cohort in cohorts} == {29}
    assert set().union(*cohorts) == set(range(100))


@pytest.mark.parametrize("method", ["fedavg", "scaffold"])
def test_averaging_group_by_group_equals_averaging_at_once(method, monkeypatch):
    state = start(small(method=method, attack="pair-flipping"))
    at_once = play_round(played(state))
    monkeypatch.setattr("fedcore.core.state._GROUP_BYTES", 3 * state.server.weights.nbytes)
    in_groups = play_round(played(state))
    torch.testing.assert_close(in_groups.state.server.weights, at_once.state.server.weights)
    assert in_groups.attacker_share == pytest.approx(at_once.attacker_share)


def test_memory_does_not_grow_by_the_round():
    def tensor_bytes():
        gc.collect()
        tensors = (each for each in gc.get_objects() if issubclass(type(each), torch.Tensor))
        return sum(
            {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}.values()
        )

    state = start(small(partition={"name": "iid", "clients": 1000}, train={"sample_rate": 0.01}))
    state = played(state, 5)
    early = tensor_bytes()
    state = played(state, 45)
    assert tensor_bytes() - early < state.server.weights.nbytes


def test_the_same_spec_gives_the_same_weights_and_another_seed_does_not():
    spec = small(attack="random-noise", train={"augment": True, "sample_rate": 0.5})
    first, again, other = (fedcore.run(spec | {"seed": seed}).weights_sha256 for seed in (1, 1, 2))
    assert first == again != other


def test_the_reported_accuracy_is_the_mean_of_the_last_five_rounds():
    result = fedcore.run(small(train={"rounds": 8}))
    assert [row["round"] for row in result.history] == list(range(1, 9))
    last = [row["accuracy"] for row in result.history[3:]]
    assert result.metrics["accuracy"] == pytest.approx(sum(last) / 5)
    assert result.metrics["accuracy"] < max(last)


def test_test_labels_cannot_change_the_weights():
    state = start(small(method="scaffold"))
    fixed = state.server.federation
    blind = replace(fixed, test=replace(fixed.test, labels=fixed.test.labels * 0))
    other = replace(state, server=replace(state.server, federation=blind))
    assert torch.equal(played(state, 2).server.weights, played(other, 2).server.weights)


def test_a_batch_size_that_no_client_fills_is_refused():
    with pytest.raises(UserError, match=r"train\.batch_size: no client holds 1000"):
        fedcore.run(small(train={"batch_size": 1000, "drop_last": True}))


@pytest.mark.parametrize(("rule", "expected"), [("median", 5), ("krum", 4), ("mean", 3)])
def test_idle_clients_do_not_outvote_those_that_trained(rule, expected):
    train = {"lr": 1, "batch_size": 2, "drop_last": True}
    state = quadratic([[9], [9], [9], [9], [4, 4], [5, 5], [6, 6]], aggregator=rule, train=train)
    outcome = play_round(state)
    assert (outcome.state.server.weights.item(), outcome.dropped) == (pytest.approx(expected), 0)


def test_a_rule_without_shares_reports_none_even_if_some_rounds_had_no_update():
    class Plain(Aggregator):
        name = "plain"

        def combine(self, updates, context):
            return updates.mean(0)

    attack = {"name": "nan", "ratio": 0.4}
    train = {"rounds": 8, "sample_rate": 0.1}
    result = fedcore.run(small(aggregator="plain", attack=attack, train=train))
    assert {row["dropped"] for row in result.history} == {0, 1}
    assert result.status == "completed" and "attacker-share" not in result.metrics


@pytest.mark.parametrize("name", ["a-helper", "z-helper"])  # it plans before Ditto, or after
def test_ditto_is_unchanged_by_another_parts_companion_job(name):
    def plan(self, job, client, server):
        return job.accompanied_by(server.job(client.samples, client.id, "helper"))

    type("Helper", (Part,), {"name": name, "plan": plan})
    alone, beside = (fedcore.run(personal(method=parts)) for parts in ("ditto", ["ditto", name]))
    assert beside.per_client["loss"] == pytest.approx(alone.per_client["loss"], rel=1e-5)
