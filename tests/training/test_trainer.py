"""The local training loop, against torch.optim and against sums done by hand."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parameters_to_vector

from fedcore.core.network import Classifier
from fedcore.models.built_in import Linear, Mlp, SimpleCnn
from fedcore.models.networks import Perceptron
from fedcore.training.batches import Batches
from tests.helpers import CPU, federation, half_square, quadratic


def only_job(state):
    return state.server.federation.spec.method.plan(state.client(0), state.server)


def fitted(state, job):
    return state.server.federation.trainer.fit([job])[0]


@pytest.mark.parametrize("clip", [None, 0.3])
def test_training_equals_torch_sgd_on_the_written_out_loss(clip):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(23, 5)).astype(np.float32), random.integers(3, size=23)
    network = Perceptron([5, 7], 3)
    model, anchor = copy.deepcopy(network), parameters_to_vector(network.parameters()).detach() + 1
    train = {"steps": None, "epochs": 3, "batch_size": 8, "momentum": 0.9, "weight_decay": 0.01}
    state = federation([x], network, labels=[y], train=train | {"clip": clip})
    job = only_job(state).pulled_to(anchor, 0.5)

    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
    for positions in Batches.of([job], CPU).positions[:, 0]:
        rows = positions[positions >= 0]
        optimiser.zero_grad()
        F.cross_entropy(model(torch.tensor(x)[rows])[1], torch.tensor(y)[rows]).backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        (0.25 * (parameters_to_vector(model.parameters()) - anchor).square().sum()).backward()
        optimiser.step()
    fit = fitted(state, job)
    assert fit.steps == 9
    torch.testing.assert_close(fit.weights, parameters_to_vector(model.parameters()))


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [4, 4, 2]), (True, [4, 4])])
def test_each_epoch_is_a_fresh_shuffle_without_repeats(drop_last, sizes):
    train = {"steps": None, "epochs": 2, "batch_size": 4, "drop_last": drop_last}
    schedule = Batches.of([only_job(quadratic([range(10)], train=train))], CPU)
    assert schedule.sizes == [[size] for size in sizes * 2]
    epochs = [
        [p for p in half.flatten().tolist() if p >= 0] for half in schedule.positions.chunk(2)
    ]
    assert all(len(set(epoch)) == sum(sizes) for epoch in epochs)
    assert epochs[0] != epochs[1]


def test_the_mean_gradient_is_exact_under_momentum():
    # From w = 0 towards 3 at rate 0.1: gradients -3, -2.7 and, at w = 0.84, -2.16.
    state = quadratic([[3]], train={"steps": 3, "momentum": 0.9})
    assert fitted(state, only_job(state)).mean_gradient().item() == pytest.approx(-2.62)


def test_frozen_weights_do_not_move_even_under_decay():
    train = {"steps": 3, "weight_decay": 0.1, "momentum": 0.9}
    state = federation([np.ones((4, 2))], Perceptron([2], 2), train=train)
    frozen = torch.tensor([True] * 4 + [False] * 2)
    delta = fitted(state, replace(only_job(state), frozen=frozen)).delta
    assert (delta == 0).tolist() == frozen.tolist()


def test_a_loss_term_adds_and_can_weight_samples():
    state = quadratic([[1, 5]])
    weights = torch.tensor([0.0, 2.0])

    def weighted(batch):
        return (weights[batch.positions] * batch.logits[:, 0].square() / 2).mean()

    # The gradients at w = 0 are -3 for the plain loss and -5 for the weighted one.
    assert fitted(state, only_job(state).with_loss(weighted)).weights.item() == pytest.approx(0.8)


def test_a_companion_trains_beside_the_main_job():
    state = quadratic([[1]])
    job = only_job(state)
    personal = replace(job, weights=torch.tensor([2.0])).pulled_to(job.weights, 0.5)
    fit = fitted(state, job.accompanied_by(personal))
    assert fit.weights.item() == pytest.approx(0.1)
    assert fit.companions[0].weights.item() == pytest.approx(1.8)


@pytest.mark.parametrize("count", [1, 33])
def test_a_batch_of_one_sample_trains_under_batch_norm(count):
    network = Classifier(nn.BatchNorm1d(2), nn.Linear(2, 2))
    inputs = np.random.default_rng(0).normal(size=(count, 2))
    state = federation([inputs], network, train={"steps": None, "epochs": 1, "batch_size": 32})
    fit = fitted(state, only_job(state))
    assert fit.steps == 1 + count // 32
    assert fit.delta.isfinite().all() and fit.delta.any() and fit.statistics.isfinite().all()


def test_dropout_follows_the_key_and_leaves_the_callers_generator_alone():
    state = federation([np.ones((8, 20))], Classifier(nn.Dropout(), nn.Linear(20, 2)))
    job, before = replace(only_job(state), losses=(half_square,)), torch.get_rng_state()
    first, again, other = (fitted(state, replace(job, key=(k,))).weights for k in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_scores_are_accuracy_in_percent_and_mean_loss():
    logits = np.log([[3, 1], [3, 1], [1, 3], [1, 1.0001]])
    network = Classifier(nn.Identity(), nn.Linear(2, 2, bias=False))
    nn.init.eye_(network.head.weight)
    server = federation([logits], network, labels=[[0, 1, 1, 1]]).server
    (score,) = server.federation.trainer.score([server.query(server.federation.test)])
    assert score.accuracy == 75
    assert score.loss == pytest.approx(-np.log([0.75, 0.25, 0.75, 0.5]).mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "shape", "size"),
    [(SimpleCnn(), (1, 16, 16), 92_626), (Linear(), (1, 28, 28), 7850), (Mlp(), (1, 8, 8), 9610)],
)
def test_parameter_counts(model, shape, size):
    assert sum(p.numel() for p in model.build(shape, 10).parameters()) == size
