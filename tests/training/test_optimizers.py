"""The optimisers and schedules, against `torch.optim` on every back end."""

import copy
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import parameters_to_vector
from torch.optim import SGD, Adam, AdamW, lr_scheduler

import fedcore
from fedcore import UserError
from fedcore.runs.resolve import resolve
from fedcore.training.batches import Batches
from tests.helpers import CPU, played, small, start

OPTIMIZERS = {"sgd": partial(SGD, momentum=0.9), "adam": Adam, "adamw": AdamW}
SCHEDULERS = [
    ("constant", partial(lr_scheduler.ConstantLR, factor=1)),
    ("cosine", partial(lr_scheduler.CosineAnnealingLR, T_max=7)),
    ({"name": "exponential", "gamma": 0.8}, partial(lr_scheduler.ExponentialLR, gamma=0.8)),
    ({"name": "step", "step_size": 2}, partial(lr_scheduler.StepLR, step_size=2)),
    ("step", partial(lr_scheduler.StepLR, step_size=3)),
]


def plain_loop(model, optimizer, job, penalty=lambda weights: 0):
    for positions in Batches.of([job], CPU).positions[:, 0].numpy():
        batch = job.samples.subset(positions[positions >= 0])
        _, logits = model(batch.source.take(torch.from_numpy(batch.rows)))
        loss = F.cross_entropy(logits, torch.from_numpy(batch.labels))
        optimizer.zero_grad()
        (loss + penalty(parameters_to_vector(model.parameters()))).backward()
        optimizer.step()
    return parameters_to_vector(model.parameters()).detach()


@pytest.mark.parametrize("backend", ["plain", "cohort", "fused"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_of_several_unequal_clients_trains_as_with_torch_optim(name, backend):
    train = {"optimizer": name, "lr": 0.002, "weight_decay": 0.1}
    state = start(
        small(model="mlp", method={"name": "fedprox", "mu": 2}, train=train), path=backend
    )
    server, federation = state.server, state.server.federation
    jobs = [federation.spec.method.plan(state.client(id), server) for id in range(4)]
    assert len({job.steps for job in jobs}) > 1
    for job, fit in zip(jobs, federation.trainer.fit(jobs), strict=True):
        model = copy.deepcopy(federation.trainer.network)
        optimizer = OPTIMIZERS[name](model.parameters(), lr=0.002, weight_decay=0.1)
        expected = plain_loop(model, optimizer, job, lambda w: (w - server.weights).square().sum())
        torch.testing.assert_close(fit.weights, expected)


def test_one_client_with_adam_and_a_schedule_is_a_plain_pytorch_loop():
    schedule = {"name": "exponential", "gamma": 0.5}
    train = {"optimizer": "Adam", "lr": 0.01, "weight_decay": 0, "schedule": schedule}
    state = start(small(model="linear", partition={"name": "iid", "clients": 1}, train=train))
    model = copy.deepcopy(state.server.federation.trainer.network)
    for lr in (0.01, 0.005, 0.0025):
        job = state.server.federation.spec.method.plan(state.client(0), state.server)
        expected = plain_loop(model, Adam(model.parameters(), lr=lr), job)
        state = played(state)
        torch.testing.assert_close(state.server.weights, expected)


@pytest.mark.parametrize(("schedule", "make_scheduler"), SCHEDULERS)
def test_each_round_has_the_rate_of_torchs_scheduler(schedule, make_scheduler):
    train = resolve(small(train={"rounds": 7, "schedule": schedule})).train
    optimizer = SGD([torch.zeros(1)], lr=train.lr)
    scheduler = make_scheduler(optimizer)
    for round in range(7):
        assert train.in_round(round).lr == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()


def test_only_a_choice_other_than_the_default_renames_a_run():
    def name(**train):
        spec = resolve(small(train=train))
        assert resolve(spec.to_dict()).name == spec.name
        return spec.name

    assert name(optimizer="sgd", schedule="constant") == name()
    others = [name(optimizer="adam"), name(optimizer="adamw"), name(schedule="cosine"), name()]
    assert len(set(others)) == 4


def test_a_momentum_that_adam_ignores_gets_a_warning_only_if_the_user_gave_it():
    def warnings(**train):
        spec = small(train={"rounds": 1, "optimizer": "adam", "lr": 0.01} | train)
        return " ".join(fedcore.run(spec).provenance["warnings"])

    assert "momentum" in warnings(momentum=0.5) and "momentum" not in warnings()


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ({"optimizer": "rmsprop"}, r"train\.optimizer.*adamw"),
        ({"schedule": "cosin"}, "unknown name 'cosin'.*cosine"),
        ({"schedule": {"name": "exponential", "gamma": 2}}, "gamma"),
    ],
)
def test_a_wrong_setting_is_named(train, message):
    with pytest.raises(UserError, match=message):
        resolve(small(train=train))
