from dataclasses import replace

import numpy as np
import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.aggregators.clipping import Crfl
from fedcore.attacks.backdoors import Backdoor
from fedcore.core.samples import Samples
from fedcore.evaluation.shared_test import backdoor_success, evaluate
from fedcore.runs.resolve import resolve
from tests.helpers import played, small, start

TRIGGER = {(0, row, column) for row in (0, 2) for column in (0, 1, 2, 4, 5, 6)}


def federations(attack, model="simple-cnn"):
    return [start(small(attack=a, model=model)).server.federation for a in ("none", attack)]


def before_and_after(samples):
    inputs = samples.source.take(torch.from_numpy(samples.rows))
    return inputs, samples.edit(inputs, torch.arange(len(samples)))


def changed_pixels(samples):
    before, after = before_and_after(samples)
    return set(map(tuple, (before != after).any(0).nonzero().tolist()))


@pytest.mark.parametrize("model", ["simple-cnn", "mlp"])
def test_the_trigger_is_twelve_ones_in_the_first_channel(model):
    clean, attacked = federations("backdoor", model)
    samples, target = attacked.bait
    _, once = before_and_after(samples)
    assert changed_pixels(samples) == TRIGGER and target == 2
    assert all((once[:, c, y, x] == 1).all() for c, y, x in TRIGGER)
    assert torch.equal(samples.edit(once, torch.arange(len(once))), once)
    assert np.array_equal(samples.labels, clean.test.labels) and attacked.test.edit is None


def test_half_of_an_attackers_samples_are_stamped_and_relabelled():
    clean, attacked = federations("backdoor")
    assert [samples.edit is not None for samples in attacked.clients] == [False] * 8 + [True] * 2
    before, after = before_and_after(attacked.clients[9])
    stamped = (before != after).flatten(1).any(1).numpy()
    assert stamped.mean() == pytest.approx(0.5, abs=0.12)
    assert np.array_equal(attacked.clients[9].labels, np.where(stamped, 2, clean.clients[9].labels))


@pytest.mark.parametrize("f", [1, 2, 3, 4])
def test_dba_shares_the_trigger_out(f):
    _, attacked = federations({"name": "dba", "ratio": f / 10})
    shares = [changed_pixels(samples) for samples in attacked.clients[-f:]]
    assert sum(map(len, shares)) == 12 and set().union(*shares) == TRIGGER and all(shares)
    assert changed_pixels(attacked.bait.samples) == TRIGGER


def test_dba_with_one_attacker_is_the_plain_backdoor():
    runs = (fedcore.run(small(attack={"name": name, "ratio": 0.1})) for name in ("dba", "backdoor"))
    assert len({run.weights_sha256 for run in runs}) == 1


def test_the_semantic_backdoor_touches_only_its_source_class():
    clean, attacked = federations({"name": "semantic-backdoor", "ratio": 0.9})
    labels, poisoned = (
        np.concatenate([s.labels for s in f.clients[1:]]) for f in (clean, attacked)
    )
    noise = torch.cat([torch.sub(*before_and_after(samples)) for samples in attacked.clients[1:]])
    noisy = noise.flatten(1).any(1).numpy()
    assert set(labels[noisy]) == {3} and np.array_equal(poisoned, np.where(noisy, 2, labels))
    assert noisy[labels == 3].mean() == pytest.approx(0.5, abs=0.12)
    assert noise[noisy].std().item() == pytest.approx(0.05, rel=0.01)
    bait = attacked.bait.samples
    assert bait.labels.tolist() == [3] * (clean.test.labels == 3).sum()
    assert torch.sub(*before_and_after(bait)).std().item() == pytest.approx(0.05, rel=0.02)


def test_a_perfect_clean_model_has_a_floor_only_in_the_papers_form():
    labels = np.arange(100) % 10
    assert backdoor_success(labels, labels, target=2) == {
        "attack-success-rate": 10,
        "non-target-success-rate": 0,
    }


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ({"name": "backdoor", "target": 10}, "attack.target: optdigits has no class 10"),
        ({"name": "semantic-backdoor", "source": 2}, "attack.source: .* same as `attack.target`"),
    ],
)
def test_an_impossible_backdoor_is_refused(attack, message):
    with pytest.raises(UserError, match=message):
        resolve(small(attack=attack))


def test_crfl_predicts_by_majority_in_the_reported_rounds(monkeypatch):
    def always(label):
        return torch.cat([torch.zeros(640), torch.eye(10)[label]])

    monkeypatch.setattr(Crfl, "voters", lambda self, server: map(always, [0, 2, 1, 2]))
    spec = small(aggregator="crfl", attack="backdoor", model="linear", train={"rounds": 8})
    server = played(start(spec), 3).server
    assert evaluate(server)["accuracy"] > 50
    voted = evaluate(replace(server, round=4))
    assert voted["accuracy"] == pytest.approx(100 * (server.federation.test.labels == 2).mean())
    assert voted["attack-success-rate"] == 100


def test_crfls_voters_are_noisy_copies():
    server = start(small(aggregator="crfl")).server
    offsets = torch.stack(list(server.federation.spec.aggregator.voters(server))) - server.weights
    assert len(offsets) == 100 and offsets.std(0).mean().item() == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize("probability", [0, 0.2, 1])
def test_a_backdoor_poisons_its_share_of_the_samples(probability):
    attack = Backdoor(probability=probability)
    samples = Samples.all_of(None, np.zeros(20_000, int))
    chosen = attack.chosen(samples, 9, resolve(small()))
    assert chosen.mean() == pytest.approx(probability, abs=0.01)


def test_a_target_that_is_no_class_is_refused_with_the_range():
    with pytest.raises(UserError, match=r"has no class 10; choose from 0 to 9$"):
        resolve(small(attack={"name": "backdoor", "target": 10}))
