"""FLTrust and Sageflow, and the data that they hold."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.aggregators.proxy import Sageflow
from fedcore.core.aggregator import Aggregator
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.training.trainer import Trainer
from tests.helpers import played, quadratic, small, start
from tests.raw_files import write_mnist

UPDATES = torch.tensor([[2.0, 0], [0, 3], [-1, 0], [3, 4]])


@pytest.mark.parametrize("scales", [(1, 1, 1, 1), (1e-6, 3, 50, 1e12)])
def test_fltrust_by_hand_whatever_the_updates_lengths(scales):
    scaled = UPDATES * torch.tensor(scales)[:, None]
    verdict = Aggregator.parse("fltrust").trust_weighted(scaled, torch.tensor([1.0, 0]))
    assert verdict.delta.tolist() == pytest.approx([0.85, 0.30])
    assert verdict.accepted() == [True, False, False, True]


@pytest.mark.parametrize("root", [(0, -1), (0, 0), (torch.nan, 1)])
def test_fltrust_takes_no_step_if_it_trusts_nobody(root):
    updates = torch.cat([UPDATES, torch.zeros(1, 2)])
    verdict = Aggregator.parse("fltrust").trust_weighted(
        updates, torch.tensor(root, dtype=torch.float32)
    )
    assert verdict.delta.tolist() == [0, 0] and not any(verdict.accepted())


def test_fltrust_steps_as_far_as_the_servers_own_training():
    state = start(small(aggregator={"name": "fltrust", "epochs": 3}, partition={"clients": 1}))
    server = state.server
    job = server.job(server.federation.proxy, "root")
    (root,) = server.federation.trainer.fit([replace(job, train=replace(job.train, epochs=3))])
    assert root.steps == 12
    torch.testing.assert_close(
        (played(state).server.weights - server.weights).norm(), root.delta.norm()
    )


@pytest.mark.parametrize(
    ("train", "cohort", "steps"),
    [
        ({"epochs": 2}, [0, 1, 2], 4),  # the clients take 2, 4 and 14 steps
        ({"epochs": 1}, [1, 2], 5),  # the median of 2 and 7, rounded up
        ({"steps": 3}, [0, 1, 2], 3),
    ],
    ids=str,
)
def test_fltrusts_server_takes_the_median_of_the_cohorts_steps(train, cohort, steps):
    work = {"steps": None, "batch_size": 10} | train
    server = quadratic([[0] * 10, [0] * 15, [0] * 70], train=work).server
    job = Aggregator.parse("fltrust").root_job(server, server.federation.test, cohort)
    (root,) = server.federation.trainer.fit([job])
    assert root.steps == steps


def test_fltrust_by_default_steps_as_far_as_a_clients_steps_take_the_server():
    state = start(small(aggregator="fltrust", partition={"clients": 1}))
    server = state.server
    # The client keeps 1,342 of the 1,442 samples, which are 42 batches of at most 32.
    job = server.job(server.federation.proxy, "root").trained_with(steps=42)
    (root,) = server.federation.trainer.fit([job])
    torch.testing.assert_close(
        (played(state).server.weights - server.weights).norm(), root.delta.norm()
    )


def test_sageflow_by_hand():
    losses, entropies = torch.tensor([1, 2, 0.5]), torch.tensor([0.5, 0.5, 2.3])
    rule, equal = Aggregator.parse("sageflow"), torch.ones(3) / 3
    assert rule.credit(equal, losses, entropies, 10).tolist() == pytest.approx([32 / 33, 1 / 33, 0])
    assert rule.credit(equal, losses, entropies, 100)[2] > 0.9
    assert not rule.credit(equal, losses, entropies + 2, 10).any()


def test_sageflow_without_filter_or_exponent_is_fedavg():
    state = start(small(aggregator={"name": "sageflow", "delta": 0, "entropy": 99}))
    fixed = state.server.federation
    plain = replace(fixed, spec=resolve(small()))
    undefended = replace(state, server=replace(state.server, federation=plain))
    torch.testing.assert_close(played(state).server.weights, played(undefended).server.weights)


def test_sageflow_scores_each_clients_own_model():
    attack = {"name": "sign-flipping", "ratio": 0.4}
    state = start(small(aggregator="sageflow", attack=attack, partition="iid", train={"epochs": 3}))
    assert play_round(state).attacker_share < 0.1


def test_a_rule_that_accepts_nothing_leaves_the_model_and_says_so():
    result = fedcore.run(small(aggregator={"name": "sageflow", "entropy": 1e-9}))
    assert len({row["loss"] for row in result.history}) == 1
    assert result.provenance["warnings"] == ["The rule accepted no update in any of the rounds."]


def test_no_client_holds_the_proxy_set_and_nothing_else_moves():
    partition = {"clients": 40, "beta": 0.1, "min_size": 1}
    rule = {"name": "fltrust", "samples": 1000}
    plain = start(small(partition=partition)).server.federation
    guarded = start(
        small(partition=partition, aggregator=rule, attack="pair-flipping")
    ).server.federation
    taken = set(guarded.proxy.rows)
    assert len(taken) == 1000 and min(map(len, guarded.clients)) >= 1
    assert [set(s.rows) for s in guarded.clients] == [set(s.rows) - taken for s in plain.clients]
    true = {row: label for s in plain.clients for row, label in zip(s.rows, s.labels, strict=True)}
    assert guarded.proxy.labels.tolist() == [true[row] for row in guarded.proxy.rows]


def test_the_proxy_set_can_be_another_dataset(tmp_path, monkeypatch):
    write_mnist(tmp_path / "mnist")
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    spec = small(aggregator={"name": "fltrust", "proxy": "MNIST", "samples": 30})
    proxy = start(spec).server.federation.proxy
    assert proxy.source.take(torch.arange(30)).shape == (30, 1, 8, 8)
    result = fedcore.run(spec, tmp_path / "out")
    assert np.sum(result.client_sizes) == 1442 and result.spec["aggregator"]["proxy"] == "mnist"
    write_mnist(tmp_path / "mnist", seed=1)
    with pytest.raises(UserError, match="another copy"):
        fedcore.run(spec, tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"proxy": "mnst"}, "aggregator.proxy: .*did you mean 'mnist'"),
        ({"proxy": "optdigits"}, "aggregator.proxy: this is the task's own"),
        ({"samples": 1440}, "only 1432 samples can be spared"),
    ],
)
def test_an_impossible_proxy_set_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        resolve(small(aggregator={"name": "sageflow", **options}))


def test_sageflow_measures_each_models_entropy_and_loss(monkeypatch):
    state = start(small(aggregator="sageflow", partition={"clients": 2}))
    labels = torch.from_numpy(state.server.federation.proxy.labels)
    # The first model knows nothing. The second gives a half each to the label and to the next.
    halves = torch.eye(10)[labels] + torch.eye(10)[(labels + 1) % 10]
    logits, seen = [torch.zeros(len(labels), 10), 50 * halves], {}

    def credit(self, weights, losses, entropies, classes):
        seen.update(losses=losses.tolist(), entropies=entropies.tolist())
        return weights

    monkeypatch.setattr(Trainer, "predict", lambda self, queries: logits)
    monkeypatch.setattr(Sageflow, "credit", credit)
    play_round(state)
    assert seen["losses"] == pytest.approx(np.log([10, 2]))
    assert seen["entropies"] == pytest.approx(np.log([10, 2]))
