"""DP-FedAvg and DP-SGD: their arithmetic, their ε, and when they give none."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.network import Classifier
from fedcore.privacy.accounting import Releases, epsilon_of, largest_epsilon
from fedcore.privacy.dp_fedavg import DpFedAvg, split_noise
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.simulation.cohort import draw_cohort
from fedcore.simulation.rounds import play_round
from fedcore.training.batches import Batches
from tests.helpers import (
    CPU,
    NORMALISED,
    Offset,
    Quadratic,
    federation,
    personal,
    played,
    small,
    start,
)

NO_NOISE = {"noise_multiplier": 0}


def by_opacus(multiplier, rate, steps):
    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    accountant.history = [(multiplier, rate, steps)]
    # The two libraries sum the series of a fractional order differently.
    return pytest.approx(accountant.get_epsilon(1e-5), rel=1e-4)


@pytest.mark.parametrize(
    ("multiplier", "rate", "times", "poisson", "fixed"),
    [(1, 0.01, 1000, 2.1014, 20.9871), (2, 0.1, 100, 2.5806, 14.0538), (5, 1, 50, 7.0774, 16.5129)],
)
def test_epsilon_has_its_worked_values(multiplier, rate, times, poisson, fixed):
    found = [epsilon_of(multiplier, Releases(rate, times, k), 1e-5) for k in (None, 1000)]
    assert found == pytest.approx([poisson, fixed], abs=1e-4)
    assert found[0] == by_opacus(multiplier, rate, times)


def test_the_costliest_member_need_not_have_the_highest_rate():
    several = [Releases(0.5, 1), Releases(0.1, 400), Releases(0.1, 30), Releases(0.01, 500)]
    assert largest_epsilon(2, several, 1e-5) == by_opacus(2, 0.1, 400)


def sampled(monkeypatch, cohort, privacy, targets, **train):
    """Eight clients at a rate of a half, each of whose updates is its target."""
    monkeypatch.setattr("fedcore.simulation.cohort.draw_cohort", lambda *_: cohort)
    inputs = [np.array([each] * (k + 1)) for k, each in enumerate(targets * 8)][:8]
    network = Classifier(Offset([0.0] * len(targets[0])), nn.Identity())
    given = {"privacy": {"name": "dp-fedavg"} | privacy, "train": {"lr": 1, "sample_rate": 0.5}}
    return played(federation(inputs, network, [Quadratic()], **given)).server


def test_dp_fedavg_divides_by_the_expected_cohort_and_ignores_sizes(monkeypatch):
    server = sampled(monkeypatch, [0, 1], NO_NOISE, [[3, 4], [0, 0.5]])
    assert server.weights.tolist() == pytest.approx([0.15, 0.325])


def test_an_empty_round_still_gets_noise(monkeypatch):
    server = sampled(monkeypatch, [], {"clip": 2, "noise_multiplier": 3}, [[0] * 40_000])
    assert float(server.weights.std()) == pytest.approx(3 * 2 / 4, rel=0.02)


def test_adaptive_clipping_has_its_worked_values(monkeypatch):
    assert split_noise(1, 100) == pytest.approx((5, 1.00504), abs=1e-5)
    assert split_noise(2, 10) == pytest.approx((2, 4 / 3**0.5))  # qK / 20 would be too little
    assert 0.1 * DpFedAvg().clip_factor(0.25) == pytest.approx(0.10513, abs=1e-5)
    monkeypatch.setattr("fedcore.privacy.dp_fedavg.split_noise", lambda *_: (0, 0))
    server = sampled(monkeypatch, [0, 1], {"adaptive": True}, [[3.0], [4.0]])
    assert float(server.memory["clip"]) == pytest.approx(0.10513, abs=1e-5)


def test_the_vote_costs_a_byte():
    given = small(privacy={"name": "dp-fedavg", "adaptive": True})
    assert set(play_round(start(given)).uploads.values()) == {4 * 9610 + 1}


def test_poisson_cohorts_vary_as_a_binomial_does():
    server = start(small(privacy="dp-fedavg", train={"sample_rate": 0.3})).server
    sizes = [len(draw_cohort(replace(server, round=round))) for round in range(2000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((3, 2.1), rel=0.08)


def test_dp_fedavg_accounts_for_the_sampling_used_and_the_rounds_played():
    given = small(privacy={"name": "dp-fedavg", "noise_multiplier": 2}, train={"sample_rate": 0.5})
    assert fedcore.run(given).metrics["epsilon"] == by_opacus(2, 0.5, 3)
    fixed = fedcore.run(overlay(given, {"train": {"sampler": "uniform"}}))
    assert fixed.metrics["epsilon"] == epsilon_of(2, Releases(0.5, 3, 10), 1e-5)
    train = {"rounds": 50, "eval_every": 1, "patience": 1}
    early = fedcore.run(overlay(given, {"protocol": "pfl", "model": "mlp", "train": train}))
    assert len(early.history) < 50
    assert early.metrics["epsilon"] == by_opacus(2, 0.5, len(early.history))


@pytest.mark.parametrize("name", ["dp-fedavg", "dp-sgd"])
def test_a_target_is_met_with_no_noise_to_spare(name):
    given = small(privacy={"name": name, "epsilon": 2}, model="linear", train={"rounds": 1})
    assert 1.99 < fedcore.run(given).metrics["epsilon"] <= 2


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"aggregator": "median"}, "no plain sum"),
        ({"devices": "unequal"}, "speeds decide"),
        ({"method": "scaffold"}, "uses more than the noisy aggregate"),
        ({"method": "fedexp"}, "uses more than the noisy aggregate"),
        ({"model": NORMALISED}, "statistics travel"),
        ({"attack": "lie"}, "may depend on the honest ones"),
        ({"privacy": NO_NOISE}, "adds no noise"),
        ({"privacy": "dp-sgd", "method": "fedlc"}, "outside the noisy steps"),
    ],
    ids=str,
)
def test_a_void_guarantee_gives_no_epsilon_and_says_why(changes, reason):
    result = fedcore.run(
        overlay(small(privacy="dp-fedavg", train={"rounds": 1, "steps": 1}), changes)
    )
    assert "epsilon" not in result.metrics
    assert any(reason in note for note in result.provenance["warnings"])


def test_statistics_that_stay_with_the_clients_void_nothing():
    assert (
        "epsilon"
        in fedcore.run(personal(privacy="dp-fedavg", method="fedbn", model=NORMALISED)).metrics
    )


@pytest.mark.parametrize("path", ["plain", "cohort"])
def test_dp_sgd_without_noise_clipping_or_sampling_is_full_batch_sgd(path):
    given = small(train={"batch_size": 10_000}, partition={"name": "iid", "clients": 100})
    given["train"]["sample_rate"] = 0.05
    private = given | {"privacy": {"name": "dp-sgd", "clip": 1e6} | NO_NOISE}
    torch.testing.assert_close(
        *(played(start(g, path=path), 2).server.weights for g in (private, given))
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_step_of_dp_sgd_is_that_of_opacus():
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    network = Classifier(nn.Sequential(nn.Linear(3, 5), nn.Tanh()), nn.Linear(5, 10))
    inputs, labels = torch.randn(40, 3), torch.randint(10, (40,))
    given = {"privacy": {"name": "dp-sgd", "clip": 1.5} | NO_NOISE, "train": {"batch_size": 8}}
    state = federation([inputs.numpy()], network, labels=[labels.numpy()], **given)
    spec, found = state.server.federation.spec, played(state).server.weights
    job = spec.privacy.plan(spec.method.plan(state.client(0), state.server), state.server)
    (batch,) = Batches.of([job], CPU)
    assert len(batch.rows) != 8  # the divisor is the expected size all the same
    module = GradSampleModule(nn.Sequential(network.body, network.head))
    sgd = torch.optim.SGD(module.parameters(), 0.1)
    optimiser = DPOptimizer(sgd, noise_multiplier=0, max_grad_norm=1.5, expected_batch_size=8)
    nn.functional.cross_entropy(module(inputs[batch.rows]), batch.labels).backward()
    optimiser.step()
    torch.testing.assert_close(found, nn.utils.parameters_to_vector(module.parameters()))


def test_dp_sgd_draws_poisson_batches_and_new_noise_for_each_even_an_empty_one():
    network = Classifier(nn.Identity(), nn.Linear(4000, 10, bias=False))
    train = {"batch_size": 1, "steps": 100, "lr": 1}
    given = {"privacy": {"name": "dp-sgd", "clip": 2, "noise_multiplier": 3}, "train": train}
    state = federation([np.zeros((50, 4000))], network, **given)
    job = state.server.job(state.client(0).samples).trained_with(steps=4000)
    sizes = (Batches.of([replace(job, poisson=True)], CPU).positions >= 0).sum((1, 2)).double()
    assert (float(sizes.mean()), float(sizes.var())) == pytest.approx((1, 0.98), rel=0.08)
    moved = played(state).server.weights - state.server.weights
    assert float(moved.std()) == pytest.approx(2 * 3 * 100**0.5, rel=0.02)


def test_dp_sgd_reports_the_client_that_spent_most_in_the_rounds_that_it_trained():
    given = small(privacy="dp-sgd", model="linear", train={"rounds": 4, "sample_rate": 0.3})
    server = start(given).server
    cohorts = [draw_cohort(replace(server, round=round)) for round in range(4)]
    spent = [
        by_opacus(1, min(1, 32 / len(samples)), rounds * math.ceil(len(samples) / 32))
        for id, samples in enumerate(server.federation.clients)
        if (rounds := sum(id in cohort for cohort in cohorts))
    ]
    assert fedcore.run(given).metrics["epsilon"] == max(spent, key=lambda each: each.expected)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": NORMALISED}, "mixes the samples"),
        ({"method": "feddecorr"}, "couples the samples"),
        ({"method": "fedsam"}, "decides the gradient"),
        ({"privacy": {"epsilon": 1, "noise_multiplier": 1}}, "give one of the two"),
    ],
    ids=str,
)
def test_dp_sgd_refuses_what_it_cannot_do(changes, reason):
    with pytest.raises(UserError, match=reason):
        resolve(overlay(small(privacy="dp-sgd"), changes))
