"""Worked values of the departures that ATR-Bench's code makes from the methods and the data."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from PIL import Image
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fedcore.core.dataset import Split
from fedcore.core.job import Score
from fedcore.core.losses import Batch
from fedcore.core.network import Classifier
from fedcore.core.state import Step, Update
from fedcore.reproduction.cells import listed
from fedcore.reproduction.replay import Replay
from fedcore.runs.overlay import overlay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.util.randomness import stream
from tests.helpers import NORMALISED, federation, played, quadratic, small, start
from tests.project import ROOT

FOLDER = ROOT / "replay"
ENTRIES = [
    entry
    for name in ("atr-methods.yaml", "atr-trust.yaml")
    for entry in yaml.safe_load((FOLDER / name).read_text())["variants"]
]
METHODS = sorted({entry["file"][4:-3] for entry in ENTRIES if "method" in entry["where"]})
ON_A_TARGET = ("kd3a", "copa_da")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def variant(stem, **options):
    """The part of a spec that runs this file's method."""
    method = {"name": "atr-" + stem.replace("_", "-"), **options}
    return {"plugins": [str(FOLDER / f"atr/{stem}.py")], "method": method}


def weight(state, rounds=1):
    return played(state, rounds).server.weights.item()


def job_of(state, client):
    return state.server.federation.spec.method.plan(client, state.server)


def part_of(state):
    return state.server.federation.spec.method.parts[-1]


def with_batch_norm(values, **given):
    """Client k holds the numbers `values[k]`. The statistics are a mean and a variance."""
    inputs = [np.array(each, float)[:, None] for each in values]
    return federation(inputs, Classifier(nn.BatchNorm1d(1), nn.Linear(1, 10)), **given)


def transparent(inputs, labels, **given):
    """A federation whose features are its inputs."""
    network = Classifier(nn.Identity(), nn.Linear(2, 10))
    return federation([np.array(each) for each in inputs], network, labels=labels, **given)


def on_domains(stem, changes=None, **options):
    """Four clients of 18 images, or three and a target, with a network that has BatchNorm."""
    partition = {"ratio": 0.05} | ({"held_out": "bold"} if stem in ON_A_TARGET else {})
    given = small(dataset="optdigits-domains", partition=partition, model=NORMALISED)
    return start(overlay(given, variant(stem, **options), changes or {}))


def plain_copy(state, weights):
    """The network as a PyTorch module of its own, in training mode."""
    network = copy.deepcopy(state.server.federation.trainer.path.network).train()
    vector_to_parameters(weights.clone(), network.parameters())
    return network


def inputs_of(samples):
    return samples.source.take(torch.from_numpy(samples.rows))


def idle_updates(server):
    clients = range(len(server.federation.clients))
    return [Update(id, torch.zeros_like(server.weights), 1, server.statistics) for id in clients]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_every_entry_resolves_to_its_variant(entry):
    given = {"dataset": "cifar-10"} | {key: listed(v)[0] for key, v in entry["where"].items()}
    if entry["file"][4:-3] in ON_A_TARGET:
        given["partition"] = {"held_out": "usps"}
    spec = Replay(FOLDER).published(resolve(given))
    (kind,) = load([str(FOLDER / entry["file"])])
    components = (*spec.method.parts, spec.aggregator, spec.attack, spec.dataset)
    (found,) = (each for each in components if each.name == kind.name)
    for option, value in entry.get("options", {}).items():
        assert getattr(found, option) == (tuple(value) if isinstance(value, list) else value)


@pytest.mark.parametrize("stem", METHODS)
def test_it_trains_a_network_with_batch_norm(stem):
    state = on_domains(stem)
    after = played(state, 2).server
    assert 1e-3 < (after.weights - state.server.weights).norm() < math.inf
    assert 1e-3 < (after.statistics - state.server.statistics).norm() < math.inf


def test_fedprox_has_a_hundredth_of_its_mu():
    # With a pull of 1, the second step's two gradients cancel.
    assert (
        weight(quadratic([[1]], train={"lr": 0.5, "steps": 2}, **variant("fedprox", mu=100))) == 0.5
    )


def test_feddyn_is_fedavg():
    assert weight(quadratic([[0], [4, 4, 4]], train={"lr": 1}, **variant("feddyn"))) == 3


def test_scaffold_clips_and_has_neither_momentum_nor_weight_decay():
    # Two steps of 0.1 * 100, of which the server takes a quarter.
    train = {"steps": 2, "momentum": 0.9, "weight_decay": 0.5}
    assert weight(quadratic([[1000]], w=1.0, train=train, **variant("scaffold"))) == pytest.approx(
        6
    )


def test_scaffolds_rate_applies_to_the_statistics():
    # The client's running mean goes from 0 to 0.2, and its variance from 1 to 1.1.
    state = played(with_batch_norm([[1, 3]], **variant("scaffold")))
    assert state.server.statistics.tolist() == pytest.approx([0.05, 1.025])


@pytest.mark.parametrize(("twice", "expected"), [(False, 2), (True, 4)])
def test_fednova_counts_batches(twice, expected):
    state = quadratic([[0], [4, 4, 4]], train={"lr": 1}, **variant("fednova", twice=twice))
    assert weight(state) == pytest.approx(expected)


def test_fednova_rescales_the_statistics():
    # One step takes a running mean to 0.2, and two steps take the other to 0.95.
    train = {"steps": None, "epochs": 1, "batch_size": 2}
    state = played(with_batch_norm([[1, 3], [5] * 4], train=train, **variant("fednova")))
    expected = (1 / 3 * 1 + 2 / 3 * 2) * (1 / 3 * 0.2 + 2 / 3 * 0.95 / 2)
    assert state.server.statistics[0].item() == pytest.approx(expected)


def test_fedopt_weights_all_clients_alike():
    # The mean updates are 2 and then 1, so the velocities are 2 and 2.8.
    state = quadratic([[0], [4, 4, 4]], train={"lr": 1}, **variant("fedopt"))
    assert [weight(state, 1), weight(state, 2)] == pytest.approx([1, 2.4])


def test_fedopt_can_step_from_the_clients_mean():
    state = quadratic([[0], [4, 4, 4]], train={"lr": 1}, **variant("fedopt", from_mean=True))
    assert weight(state) == pytest.approx(2 + 0.5 * 2)


def test_fedntd_trains_client_1_in_every_turn():
    # Three turns take it to 2, 3 and 3.5. The others send the global model, which is 0.
    state = quadratic([[100], [4], [100]], train={"lr": 0.5}, **variant("fedntd"))
    assert weight(state) == pytest.approx(3.5 / 3)


@pytest.mark.parametrize(("held_out", "client"), [(None, 0), ("faint", 2), ("upright", 1)])
def test_fedntd_trains_the_second_source_of_the_shuffled_domains(held_out, client):
    # The clients are upright, slanted, bold and faint, without the one that is held out.
    order = ["faint", "upright", "bold", "slanted"]
    state = on_domains("fedntd", {"partition": {"held_out": held_out}}, domain_order=order)
    ids = range(len(state.server.federation.clients))
    assert [id for id in ids if job_of(state, state.client(id)).steps] == [client]


def test_fedntds_teacher_runs_in_training_mode():
    state = with_batch_norm([[0, 0], [10, 30]], **variant("fedntd"))
    inputs, term = inputs_of(state.client(1).samples), job_of(state, state.client(1)).losses[-1]

    def divergence(student):
        return term(Batch(inputs, *student(inputs), torch.tensor([0, 0]), None, {})).item()

    assert divergence(plain_copy(state, state.server.weights)) == pytest.approx(0, abs=1e-6)
    assert divergence(plain_copy(state, state.server.weights).eval()) > 0.1


def test_moons_first_previous_models_are_other_networks_except_for_client_0():
    state = start(small(**variant("moon")))
    jobs = [job_of(state, state.client(id)) for id in range(3)]
    first, second, third = (job.passes["previous"].frozen[0] for job in jobs)
    assert torch.equal(first, state.server.weights)
    assert (second - first).norm() > 1 and (third - second).norm() > 1


def test_moons_frozen_models_run_in_training_mode():
    network = Classifier(nn.BatchNorm1d(3), nn.Linear(3, 10))
    state = federation([5 + torch.randn(4, 3).numpy()], network, **variant("moon"))
    server, previous = state.server, torch.randn_like(state.server.weights)
    memory = {"previous weights": previous, "previous statistics": server.statistics}
    term = job_of(state, replace(state.client(0), memory=memory)).losses[-1]

    inputs, features = inputs_of(state.client(0).samples), torch.randn(4, 3)
    frozen = [plain_copy(state, each)(inputs)[0] for each in (server.weights, previous)]
    cosines = torch.stack([F.cosine_similarity(features, each) for each in frozen], dim=1)
    expected = F.cross_entropy(cosines / 0.5, torch.zeros(4, dtype=torch.long))
    torch.testing.assert_close(term(Batch(inputs, features, None, None, None, {})), expected)


def test_fedrs_shifts_its_factors_to_the_first_classes_and_leaves_out_the_bias():
    inputs, labels = [[1.0, 0], [0, 2], [3, 1]], [4, 4, 7]
    state = transparent([inputs], [labels], train={"weight_decay": 0.5}, **variant("fedrs"))
    head = plain_copy(state, state.server.weights).head
    factors = torch.tensor([1, 0.75] + [0.5] * 8)  # the first two belong to classes 4 and 7
    F.cross_entropy(torch.tensor(inputs) @ head.weight.T * factors, torch.tensor(labels)).backward()
    moved = head.weight - 0.1 * (head.weight.grad + 0.5 * head.weight)
    expected = torch.cat([moved.flatten(), head.bias])
    torch.testing.assert_close(played(state).server.weights, expected)


def sample(features, logits=(0, 0)):
    features, logits = (torch.tensor([row], dtype=torch.float32) for row in (features, logits))
    return Batch(None, features, logits, torch.tensor([0]), None, {})


def test_fedprotos_prototype_is_one_number():
    # The clients' numbers are 1 and 6, and they count the same.
    state = played(transparent([[[0, 2]], [[4, 8]] * 3], [[0], [0] * 3], **variant("fedproto")))
    assert state.server.memory["prototypes"][0].tolist() == [3.5]
    term = job_of(state, state.client(0)).losses[1]
    assert term(sample((4, 5))).item() == 2 * (0.5**2 + 1.5**2) / 2


def test_fedproto_moves_the_statistics_twice_for_each_batch():
    state = played(with_batch_norm([[1, 3]], **variant("fedproto")))
    assert state.server.statistics[0].item() == pytest.approx(0.9 * 0.2 + 0.2)


def test_fedproc_has_no_loss_at_first_and_a_steeper_schedule():
    inputs, labels = [[[1, 0], [0, 2]], [[5, 0]] * 3], [[0, 1], [0] * 3]
    state = transparent(inputs, labels, train={"rounds": 5}, **variant("fedproc"))
    later = played(state)
    assert torch.equal(later.server.weights, state.server.weights)
    assert later.server.memory["prototypes"][:2].tolist() == [[3, 0], [0, 2]]
    terms = [term(sample((3, 0))).item() for term in job_of(later, later.client(0)).losses[:2]]
    assert terms == pytest.approx([0.25 * math.log(2), 0.75 * 0.3133], abs=1e-4)


def test_afl_starts_from_uniform_weights_and_ascends_by_test_losses():
    state = played(on_domains("afl", gamma=0.1))  # a round that must leave no trace in the weights
    server, fixed = state.server, state.server.federation
    updates = [replace(u, delta=0.03 * torch.randn_like(u.delta)) for u in idle_updates(server)]
    losses = []
    for update, rows in zip(updates, fixed.test_domains.values(), strict=True):
        test = fixed.test.subset(rows)
        (logits,) = fixed.trainer.predict([update.query(server, test)])
        batches = zip(logits.split(16), torch.from_numpy(test.labels).split(16), strict=True)
        losses.append(np.mean([F.cross_entropy(*batch).item() for batch in batches]))
    expected = 0.25 + 0.1 * (np.array(losses) - np.mean(losses))
    assert np.ptp(expected) > 1e-3
    weighted, _ = part_of(state).survey(updates, server)
    assert [update.weight for update in weighted] == pytest.approx(expected, abs=1e-6)


def test_copa_dg_trains_through_the_others_last_head_and_averages_all_heads():
    inputs, labels = torch.randn(2, 3, 2), torch.tensor([[0, 1, 2], [3, 4, 5]])
    network = Classifier(nn.Linear(2, 4), nn.Linear(4, 10))
    state = federation(inputs.numpy(), network, labels=labels.numpy(), **variant("copa_dg"))

    weights = state.server.weights
    heads = [plain_copy(state, weights).head] * 2
    for _ in range(2):
        models = [plain_copy(state, weights) for _ in range(2)]
        for id, model in enumerate(models):
            features, logits = model(inputs[id])
            loss = sum(F.cross_entropy(z, labels[id]) for z in (logits, heads[1 - id](features)))
            gradients = torch.autograd.grad(loss, list(model.parameters()))
            gradient = torch.cat([each.flatten() for each in gradients])
            vector_to_parameters(weights - 0.1 * gradient, model.parameters())
        heads = [model.head for model in models]
        weights = sum(parameters_to_vector(model.parameters()).detach() for model in models) / 2
    torch.testing.assert_close(played(state, 2).server.weights, weights)


def test_copa_da_adapts_only_the_statistics():
    changes = {"train": {"epochs": 2, "augment": False}, "partition": {"held_out": "bold"}}
    state = on_domains("copa_da", changes)
    without = played(on_domains("copa_dg", changes)).server
    after = played(state).server
    torch.testing.assert_close(after.weights, without.weights)
    assert (after.statistics - without.statistics).norm() > 0.01

    server, network = state.server, plain_copy(state, state.server.weights)
    for _ in range(2):  # the target's images make one batch
        network(inputs_of(server.federation.target))
    expected = torch.cat([each for each in network.buffers() if each.is_floating_point()])
    (update, *_), _ = part_of(state).survey(idle_updates(server), server)
    torch.testing.assert_close(update.statistics, expected)


def test_kd3a_weights_the_target_by_the_sure_share_of_all_rounds_over_the_sources():
    # Every vote passes the first round's gate, and none passes the second's.
    first = played(on_domains("kd3a", {"train": {"rounds": 2}}, gate=(0, 1)))
    assert first.server.memory["mixture"][-1].item() == 0.3333
    second = played(first)
    assert second.server.memory["mixture"][-1].item() == round(0.9 * 0.3333 + 0.1 * 0.1667, 4)


def test_kd3as_target_learns_the_votes_for_as_many_epochs_as_a_client():
    train = {"epochs": 3, "augment": False, "momentum": 0, "weight_decay": 0}
    state = on_domains("kd3a", {"train": train}, gate=(0, 0))
    server = state.server
    # Only the head's bias is not zero in the sources, so they all vote for class 7.
    source = torch.zeros_like(server.weights)
    source[-3] = 5
    updates = [replace(update, delta=source - server.weights) for update in idle_updates(server)]
    step = part_of(state).merge(Step(updates[0].delta, server.statistics, {}, 3, updates), server)
    target = (server.weights + step.delta - 3 * 0.2222 * source) / 0.3333

    # Mixup changes the images, so plain training on class 7 gives only about the same bias.
    network, inputs = plain_copy(state, server.weights), inputs_of(server.federation.target)
    for _ in range(3):
        loss = F.cross_entropy(network(inputs)[1], torch.full([len(inputs)], 7))
        parameters = list(network.parameters())
        gradient = torch.cat([each.flatten() for each in torch.autograd.grad(loss, parameters)])
        vector_to_parameters(parameters_to_vector(parameters) - 0.05 * gradient, parameters)
    gains = [each.item() - server.weights[-3].item() for each in (target[-3], network.head.bias[7])]
    assert gains[0] == pytest.approx(gains[1], rel=0.1)


def test_fedga_rewards_a_place_whose_client_the_global_model_beats(monkeypatch):
    state = on_domains("fedga", {"train": {"rounds": 4}})
    server, fixed = state.server, state.server.federation
    own_accuracies, sizes = iter([40, 50, 60, 50]), []

    def score(queries):
        sizes.append([len(query.samples) for query in queries])
        return [Score(50, 0), Score(next(own_accuracies), 0)]

    monkeypatch.setattr(fixed.trainer, "score", score)
    updates = idle_updates(server)
    step = part_of(state).merge(Step(updates[0].delta, server.statistics, {}, 4, updates), server)
    assert sizes == [[89, 4], [89, 4], [89, 4], [88, 4]]  # a domain's test images, and 5 % of them

    # The first step is 0.2 * (1 + 1 / 4), and is shared by four clients.
    places = stream(*server.key("order")).permutation(4)
    mixture = step.memory["mixture"]
    assert mixture[places].tolist() == pytest.approx([0.3125, 0.25, 0.1875, 0.25])

    def weight_of_client_0(round):
        later = replace(server.remembering(step.memory), round=round)
        return part_of(state).report(updates[0], None, state.client(0), later).weight

    assert {weight_of_client_0(round) for round in range(1, 20)} == {0.3125, 0.25, 0.1875}
    assert job_of(state, state.client(0)).pull == pytest.approx(1e-4)


def test_digits_reads_svhns_bytes_as_three_rows_of_colour_pixels():
    (digits,) = load([str(FOLDER / "atr/digits.py")])
    images = np.random.default_rng(0).integers(256, size=(1, 3, 32, 32), dtype=np.uint8)
    both_splits = (Split(images, np.array([0])),) * 2
    misread = Image.frombytes("RGB", (32, 3), images.tobytes())
    expected = np.asarray(misread.resize((32, 32), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    for split in digits(domains=("svhn", "syn")).join([both_splits, both_splits]):
        np.testing.assert_array_equal(split.inputs, [expected, images[0]])


def test_pacs_tests_on_its_training_images_too():
    (pacs,) = load([str(FOLDER / "atr/pacs.py")])
    train = Split(np.array([10, 11]), np.array([0, 1]), np.array([0, 1]))
    rest = Split(np.array([12]), np.array([2]), np.array([0]))
    found_train, test = pacs().join([(train, rest)])
    assert found_train.inputs.tolist() == [10, 11]
    assert [each.tolist() for each in test[:3]] == [[10, 11, 12], [0, 1, 2], [0, 1, 0]]
    assert pacs().sizes == (8994, 9991)
