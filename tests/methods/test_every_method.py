"""What holds for every method of classifiers. `tests/reasoning` has those of language models."""

import inspect
import itertools

import numpy as np
import pytest
import torch

import fedcore
from fedcore.core.part import FedAvg, Part
from fedcore.methods.prototypes import FedProc
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import NotApplicableError
from tests.helpers import BRIEFLY, METHODS, NORMALISED, personal, played, small, start, suited

EQUAL = {"name": "iid", "clients": 7}  # 1,442 samples make equal shares
DOMAINS = {"dataset": "optdigits-domains", "partition": {"held_out": "bold"}}
# The methods whose formulas contain the size of an SGD step, and a word of each one's reason.
ASSUME_SGD = {
    "scaffold": "control variates",
    "feddc": "control variates",
    "fednova": "sum of gradients",
    "qffl": "curvature",
    "pfedme": "gradient step",
}


def weights(spec, rounds=3):
    return played(start(spec), rounds).server.weights


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_it_learns(method):
    # On the held-out domain for those that need one, which is the harder test.
    train = {"rounds": 100 if method == "qffl" else 20, "epochs": 2}  # its steps are small
    spec = suited(method, train=train)
    if Part.find(method).personal:  # pFedMe's and FedEM's steps are small too
        spec["train"] |= {"sample_rate": 1, "rounds": 30 if method in ("pfedme", "fedem") else 10}
    metrics = fedcore.run(spec).metrics
    accuracy = metrics.get("accuracy") or metrics["weighted-accuracy"]
    assert accuracy > (70 if "partition" in spec else 80)


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"fedavg"}))
def test_it_is_not_fedavg_under_another_name(method):
    spec = suited(method, train={"momentum": 0.9, "rounds": 8})  # KD3A waits for sure votes
    if Part.find(method).personal:
        ours, fedavg = (fedcore.run(spec | {"method": each}) for each in (method, "fedavg"))
        assert abs(ours.metrics["weighted-loss"] - fedavg.metrics["weighted-loss"]) > 1e-3
        return
    ours, fedavg = weights(spec, 8), weights(spec | {"method": "fedavg"}, 8)
    assert (ours[: len(fedavg)] - fedavg).abs().max() > 1e-5


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ({"name": "fedprox", "mu": 0}, {}),
        ({"name": "moon", "mu": 0}, {}),
        ({"name": "fedrs", "alpha": 1}, {}),
        ({"name": "fedlc", "tau": 0}, {}),
        ({"name": "fedntd", "beta": 0}, {}),
        ({"name": "fedproto", "weight": 0}, {}),
        ({"name": "fedopt", "momentum": 0, "server_lr": 1}, {}),
        ("fednova", {"train": {"steps": 4}}),
        ({"name": "afl", "gamma": 0}, {"partition": EQUAL}),
        ({"name": "qffl", "q": 0}, {"partition": EQUAL}),
        ({"name": "fedga", "step": 0}, {"partition": EQUAL}),
        ("copa-dg", {"partition": {"clients": 1}}),
    ],
    ids=str,
)
def test_its_zero_setting_gives_fedavg(method, changes):
    torch.testing.assert_close(weights(small(method=method, **changes)), weights(small(**changes)))


def test_fedproc_without_its_term_is_fedavg_on_features_of_unit_length(monkeypatch):
    monkeypatch.setattr(FedAvg, "adapt", FedProc.adapt)
    fedproc = small(method={"name": "fedproc", "weight": 0})
    torch.testing.assert_close(weights(fedproc), weights(small()))


@pytest.mark.parametrize("method", METHODS)
def test_it_trains_with_adam_or_says_why_it_cannot(method):
    spec = suited(method, train={"optimizer": "adam", "lr": 0.01, "steps": 2, "rounds": 2})
    if method in ASSUME_SGD:
        message = f"train.optimizer: {method} assumes SGD, because .*{ASSUME_SGD[method]}"
        for optimizer in ("adam", "adamw"):
            with pytest.raises(NotApplicableError, match=message):
                resolve(overlay(spec, {"train": {"optimizer": optimizer}}))
        return
    adam, sgd = (
        played(start(overlay(spec, {"train": {"optimizer": name, "momentum": 0}})), 2)
        for name in ("adam", "sgd")
    )
    ours, theirs = (
        torch.cat([model.held(0).server.weights for model in state.models]) for state in (adam, sgd)
    )
    assert ours.isfinite().all() and (ours - theirs).abs().max() > 0.005


def test_one_part_that_assumes_sgd_is_enough_for_a_refusal():
    with pytest.raises(NotApplicableError, match="scaffold assumes SGD"):
        resolve(small(method="scaffold-fedopt", train={"optimizer": "adam"}))


@pytest.mark.slow
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_it_survives_sampling_and_clients_smaller_than_a_batch(method, drop_last):
    partition = {"clients": 40, "beta": 0.1, "min_size": 1}
    train = {"drop_last": drop_last, "sample_rate": 0.1, "rounds": 10}
    if Part.find(method).reads_target:  # of 361, 361 and 360 images, 2, 2 and 1
        partition, train = {"ratio": 0.00555}, train | {"batch_size": 2, "sample_rate": 0.67}
    result = fedcore.run(suited(method, partition=partition, train=train))
    assert min(result.client_sizes) < 5
    assert result.status == "completed"
    assert not np.any([row["dropped"] for row in result.history])
    idle = any("take no step" in note for note in result.provenance["warnings"])
    assert idle == (drop_last and method != "global-train")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_it_runs_under_attack_with_each_kind_of_rule(method):
    for rule, attack in [("median", "nan"), ("fltrust", "backdoor"), ("foolsgold", "min-sum")]:
        keeps_layers = Part.find(method).private is not Part.private  # which FLTrust refuses
        rule = "krum" if keeps_layers and rule == "fltrust" else rule
        spec = suited(method, aggregator=rule, attack={"name": attack, "ratio": 0.34})
        spec["train"]["sample_rate"] = 1
        assert fedcore.run(spec).status == "completed"


@pytest.mark.parametrize("method", METHODS)
def test_it_is_the_same_on_the_plain_path(method):
    spec = suited(method, train={"steps": 2})
    torch.testing.assert_close(played(start(spec, path="plain"), 3).server.weights, weights(spec))


@pytest.mark.parametrize("method", METHODS)
def test_it_has_no_training_of_its_own(method):
    source = inspect.getsource(inspect.getmodule(Part.find(method)))
    assert not any(
        word in source for word in ("backward(", "autograd", "torch.optim", "play_round")
    )


@pytest.mark.slow
@pytest.mark.long
def test_any_two_parts_run_together_or_are_refused_with_the_reason():
    ran = []
    for pair in itertools.combinations(sorted(set(METHODS) - {"fedavg"}), 2):
        parts = [{"name": name} | BRIEFLY.get(name, {}) for name in pair]
        spec = small(method=parts, train={"steps": 1, "rounds": 2}, **DOMAINS)
        if any(Part.find(name).personal for name in pair):
            spec = personal(method=parts, train=spec["train"], model=NORMALISED)
        try:
            resolve(spec)
        except NotApplicableError as error:
            assert all(name in str(error) for name in pair) or "held_out" in str(error)
        else:
            assert weights(spec, 2).isfinite().all(), pair
            ran.append(pair)
    assert ("fedopt", "scaffold") in ran and ("feddyn", "scaffold") not in ran


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "moon", "model": "linear"}, "acts on learnt features"),
        ({"method": "kd3a"}, "set `partition.held_out`"),
    ],
)
def test_a_method_without_meaning_here_is_refused(changes, message):
    with pytest.raises(NotApplicableError, match=message):
        resolve(small(**changes))


def test_a_rule_that_ignores_a_methods_weights_gets_a_caveat():
    assert not resolve(small(method="afl", aggregator="rfa")).caveats
    assert "ignores the weights" in resolve(small(method="afl", aggregator="median")).caveats[0]


def test_moon_keeps_a_clients_model_over_the_rounds_that_it_sits_out():
    first = start(small(method="moon", train={"sample_rate": 0.2}))
    states = list(itertools.accumulate(range(4), lambda state, _: played(state), initial=first))
    early, late = (state.memories for state in (states[1], states[4]))
    absent = [k for k in early if early[k]["previous weights"] is late[k]["previous weights"]]
    server = states[4].server
    job = server.federation.spec.method.plan(states[4].client(absent[0]), server)
    assert torch.equal(job.passes["previous"].frozen[0], early[absent[0]]["previous weights"])
    assert not torch.equal(job.passes["previous"].frozen[0], job.passes["global"].frozen[0])
