"""Domains as clients, a held-out domain, and the methods made for them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import fedcore
from fedcore import UserError
from fedcore.core.losses import Batch
from fedcore.core.model import Model
from fedcore.core.part import Part
from fedcore.core.state import Server
from fedcore.data.store import Store
from fedcore.evaluation.shared_test import across_domains
from fedcore.methods import kd3a
from fedcore.models.ensemble import HybridNorm
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.training.trainer import Trainer
from tests.helpers import METHODS, played, small, start


def domains(held_out=None, **changes):
    return small(
        **overlay({"dataset": "optdigits-domains", "partition": {"held_out": held_out}}, changes)
    )


def test_the_mean_and_the_deviation():
    found = across_domains(dict(zip("abcd", (90.40, 60.30, 34.68, 46.99), strict=True)))
    assert found["mean-accuracy"] == pytest.approx(58.09, abs=0.005)
    assert found["performance-deviation"] == pytest.approx(20.74, abs=0.005)
    assert found["performance-deviation"] ** 2 / 100 == pytest.approx(4.30, abs=0.005)


def test_each_domain_is_scored_on_its_own_test_images(tmp_path):
    result, server = fedcore.run(domains(), tmp_path), played(start(domains()), 3).server
    fixed, data = server.federation, Store.open().prepare(resolve(domains()).dataset)
    for index, name in enumerate(("upright", "slanted", "bold", "faint")):
        own = fixed.test.subset(np.flatnonzero(data.test.domains == index))
        (score,) = fixed.trainer.score([server.query(own)])
        assert result.history[-1][f"accuracy/{name}"] == pytest.approx(score.accuracy)
    frame = fedcore.load_results(tmp_path).dropna(subset="domain")
    assert frame["value"].mean() == pytest.approx(result.metrics["mean-accuracy"])


def test_a_client_holds_a_share_of_one_domain_whichever_others_take_part():
    def rows(held_out):
        spec, store = resolve(domains(held_out)), Store.open()
        return store.partition(spec, store.prepare(spec.dataset))

    everyone, without = rows(None), rows("Slanted")
    origin = Store.open().prepare(resolve(domains()).dataset).train.domains
    assert [origin[own].tolist() for own in everyone.clients] == [[k] * 180 for k in range(4)]
    assert np.array_equal(without.clients, np.delete(everyone.clients, 1, axis=0))
    assert np.array_equal(without.target[0], everyone.clients[1])
    assert len(np.unique([*everyone.clients, *everyone.validation])) == 8 * 180


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if not Part.find(name).personal])
def test_the_held_out_domain_cannot_leak(method, monkeypatch):
    spec, prepare = domains("bold", method=method, train={"epochs": 4}), Store.prepare

    def weights(corrupt):
        def corrupted(self, dataset):
            data = prepare(self, dataset)
            for split in (data.train, data.test):
                corrupt(split)[split.domains == 2] = 7
            return data

        with monkeypatch.context() as patch:
            patch.setattr(Store, "prepare", corrupted)
            return fedcore.run(spec).weights_sha256

    true = fedcore.run(spec).weights_sha256
    assert weights(lambda split: split.labels) == true
    assert (weights(lambda split: split.inputs) != true) == Part.find(method).reads_target


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (domains("bolt"), "partition.held_out: .*did you mean 'bold'"),
        (domains(partition={"clients": 10}), "partition.clients: there is one for each of 4"),
        (small(partition="domain"), "optdigits has no domains"),
        ({"dataset": {"name": "pacs", "domains": ["foto"]}}, "dataset.domains: .*mean 'photo'"),
        (
            {"dataset": {"name": "pacs", "domains": ["art"]}, "partition": {"held_out": "art"}},
            "only",
        ),
        (
            {"dataset": {"name": "pacs", "domains": ["art"]}, "partition": {"held_out": "photo"}},
            "here",
        ),
    ],
)
def test_a_mistake_about_domains_is_named(spec, message):
    with pytest.raises(UserError, match=message):
        resolve(spec)


def test_a_subset_of_domains_is_one_run_however_it_is_spelled():
    first, second = (
        resolve({"dataset": {"name": "pacs", "domains": names}})
        for names in (["Sketch", "art_painting"], ["art-painting", "sketch"])
    )
    assert first == second == resolve(first.to_dict()) and first.partition.clients == 2


def test_kd3as_vote():
    predictions = torch.tensor([[[0.95, 0.05]], [[0.92, 0.08]], [[0.3, 0.7]]])
    votes = kd3a.ballots(predictions, gate=0.9)
    assert votes.sum(0)[0].tolist() == pytest.approx([1.87, 0])
    assert kd3a.source_scores(votes, ()) == pytest.approx([0.95, 0.92, 0])


def test_kd3as_weights(monkeypatch):
    # The spec's three predictions on half of the images, and no vote on the others.
    predictions = torch.full((3, 180, 10), 0.1)
    predictions[:, :90] = F.pad(
        torch.tensor([[[0.95, 0.05]], [[0.92, 0.08]], [[0.3, 0.7]]]), (0, 8)
    )
    monkeypatch.setattr(Server, "target_logits", lambda self, updates: predictions.log())
    outcome = play_round(start(domains("bold", method="kd3a")), keep_updates=True)
    memory, fresh = (
        outcome.state.server.memory,
        [0.875 * 0.95 / 1.87, 0.875 * 0.92 / 1.87, 0, 0.125],
    )
    expected = 0.9 * np.array([1 / 3, 1 / 3, 1 / 3, 0]) + 0.1 * np.array(fresh)
    assert memory["mixture"].tolist() == pytest.approx(expected, abs=1e-6)
    assert outcome.shares == pytest.approx(expected[:3] / expected[:3].sum(), abs=1e-6)
    assert memory["pseudo-labels"].sum(0).tolist() == [90] + [0] * 9


@pytest.mark.parametrize(("round", "voted"), [(0, 180), (2, 0)])
def test_kd3as_gate_rises_and_its_target_model_joins_the_average(round, voted, monkeypatch):
    predictions = F.pad(torch.tensor([0.93, 0.07]), (0, 8)).expand(3, 180, 10)
    monkeypatch.setattr(Server, "target_logits", lambda self, updates: predictions.log())
    state = start(domains("bold", method={"name": "kd3a", "smoothing": 0}))
    server = replace(state.server, round=round)
    outcome = play_round(replace(state, server=server), keep_updates=True)
    labels = outcome.state.server.memory["pseudo-labels"]
    assert labels.sum() == voted
    deltas = [update.delta for update in outcome.updates]
    if voted:  # every image is labelled 0, so mixup changes only the inputs
        (fit,) = server.federation.trainer.fit([kd3a._mixed_up(server.target_job(1), labels)])
        deltas.append(fit.delta)
    torch.testing.assert_close(
        outcome.state.server.weights, server.weights + sum(deltas) / len(deltas)
    )


def test_a_proxy_set_comes_from_spare_images_of_the_source_domains():
    spec = domains("bold", aggregator="fltrust", partition={"ratio": 0.3})
    fixed = start(spec).server.federation
    assert [len(samples) for samples in fixed.clients] == [108] * 3
    others = np.concatenate([samples.rows for samples in (*fixed.clients, *fixed.validation)])
    assert len(np.setdiff1d(fixed.proxy.rows, others)) == 100
    everything = overlay(spec, {"aggregator": {"samples": 1079}})
    assert [len(samples) for samples in start(everything).server.federation.clients] == [1] * 3
    with pytest.raises(UserError, match="only 1079 samples can be spared"):
        resolve(overlay(spec, {"aggregator": {"samples": 1080}}))


def test_copa_says_that_a_rule_does_not_screen_its_heads():
    assert "no rule screens" in resolve(domains(method="copa-dg", aggregator="median")).caveats[1]


def test_kd3a_mixes_inputs_and_labels_alike_and_masks_the_rest():
    server = start(domains("bold", method="kd3a")).server
    labels, positions = torch.eye(3) * torch.tensor([1, 1, 0]), torch.tensor([1, 2, 0])
    job = kd3a._mixed_up(server.target_job(1), labels)
    mixed = job.samples.edit(torch.eye(3)[positions], positions)  # each input is its own class
    logits = torch.randn(3, 3, generator=torch.Generator().manual_seed(0))
    expected = F.cross_entropy(logits, mixed * torch.tensor([1, 1, 0]))
    assert 0 < mixed[0, 1] < 1
    torch.testing.assert_close(
        job.losses[0](Batch(None, None, logits, None, positions, {})), expected
    )


@pytest.mark.parametrize("augment", [False, True])
def test_copa_trains_only_a_clients_own_head_and_collects_the_heads(augment):
    state = start(domains("bold", method="copa-dg", train={"augment": augment, "steps": 2}))
    outcome = play_round(state, keep_updates=True)
    heads = torch.stack([update.delta[-3 * 1290 :].view(3, -1) for update in outcome.updates])
    assert torch.equal(heads.any(2), torch.eye(3, dtype=torch.bool))
    moved = outcome.state.server.weights - state.server.weights
    torch.testing.assert_close(moved[-3 * 1290 :], heads.sum(0).flatten())
    job = state.server.federation.spec.method.plan(state.client(0), state.server)
    assert bool(job.passes) == augment


def test_copa_da_trains_on_the_images_that_a_majority_agrees_on(monkeypatch):
    # Two of the three sources put the first 60 images in class 4. On the others all disagree.
    classes = torch.tensor([[4] * 180, [4] * 60 + [5] * 120, [6] * 180])
    monkeypatch.setattr(Server, "target_logits", lambda *_: torch.eye(10)[classes])
    jobs, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, given: jobs.extend(given) or fit(self, given))
    state = start(domains("bold", method="copa-da"))
    play_round(state)
    assert jobs[-1].samples.labels.tolist() == [4] * 60
    assert np.array_equal(jobs[-1].samples.rows, state.server.federation.target.rows[:60])


def test_copa_da_without_agreement_is_copa_dg(monkeypatch):
    monkeypatch.setattr(
        Server, "target_logits", lambda *_: torch.eye(3, 10)[:, None].expand(3, 180, 10)
    )
    runs = (fedcore.run(domains("bold", method=method)) for method in ("copa-da", "copa-dg"))
    assert len({run.weights_sha256 for run in runs}) == 1


@pytest.mark.parametrize(
    ("blend", "oracle"), [(50, torch.nn.BatchNorm2d), (-50, torch.nn.InstanceNorm2d)]
)
def test_hybrid_normalisation_spans_batch_and_instance_normalisation(blend, oracle):
    images = torch.randn(4, 3, 5, 5, generator=torch.Generator().manual_seed(0)) + 1
    hybrid, oracle = HybridNorm(3), oracle(3)
    hybrid.blend.data.fill_(blend)
    for training in (True, False):
        torch.testing.assert_close(hybrid.train(training)(images), oracle.train(training)(images))


def test_fedga_measures_its_gaps_on_images_that_nobody_trains_on():
    state = start(domains(method="fedga"))
    fixed = state.server.federation
    wrong = [replace(samples, labels=samples.labels[::-1].copy()) for samples in fixed.validation]
    other = replace(
        state, server=replace(state.server, federation=replace(fixed, validation=wrong))
    )
    ours, theirs = (played(each).server for each in (state, other))
    assert torch.equal(ours.weights, theirs.weights)
    assert not torch.equal(ours.memory["mixture"], theirs.memory["mixture"])


@pytest.mark.parametrize(
    ("model", "classes", "size"),
    [
        ("resnet-18", 10, 11_173_962),
        ("resnet-34", 10, 21_282_122),
        ("resnet-50", 100, 23_705_252),
        ({"name": "resnet-18", "stem": "standard"}, 1000, 11_689_512),
    ],
)
def test_resnet_parameter_counts(model, classes, size):
    with torch.device("meta"):
        network = Model.parse(model).build((3, 32, 32), classes)
    assert sum(parameter.numel() for parameter in network.parameters()) == size


@pytest.mark.slow
@pytest.mark.parametrize("method", ["moon-fedopt", "copa-da"])
def test_a_resnet_trains_with_its_statistics(method):
    model = {"name": "resnet-18", "stem": "standard", "size": 12}
    spec = domains(
        "bold", method=method, model=model, partition={"ratio": 0.025}, train={"lr": 0.001}
    )
    state = start(overlay(spec, {"dataset": {"domains": ["upright", "slanted", "bold"]}}))
    after = played(state, 2).server
    assert after.weights.isfinite().all() and len(after.statistics) == 9600
    assert (after.statistics != state.server.statistics).float().mean() > 0.99
