"""Worked values of the departures that ATR-Bench's code makes from the rules and attacks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from fedcore.core.aggregator import Context
from fedcore.core.network import Classifier
from fedcore.reproduction.replay import Replay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.util.errors import NotApplicableError
from fedcore.util.randomness import stream
from tests.helpers import federation, played, quadratic, small, start
from tests.project import ROOT

TEN = (0, 1, 3, 7, 12, 20, 30, 45, 100, 1000)


def plugins(stem):
    return [str(ROOT / "replay/atr" / f"{stem}.py")]


def rule(stem, **options):
    (variant,) = load(plugins(stem))
    return variant(**options)


def column(values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def context(weights, key=0, **more):
    weights = torch.tensor(weights) / sum(weights)
    return Context(weights, f=0, key=(key,), clients=range(len(weights)), **more)


def test_multi_krum_sums_all_plain_distances_and_exchanges_two_scores():
    values, scores = (0, 1, 3, 7, 12, 20, 100), (143, 138, 132, 128, 133, 157, 557)
    found = set()
    for key in range(10):
        first, second = stream(key).permutation(7)[:2]
        exchanged = list(scores)
        exchanged[first], exchanged[second] = scores[second], scores[first]
        kept = [values[client] for client in np.argsort(exchanged)[:5]]
        delta = rule("multi_krum").aggregate(column(values), context([1] * 7, key)).delta.item()
        assert delta == pytest.approx(sum(kept) / 5)
        found.add(delta)
    assert len(found) > 1


def test_bulyan_assumes_one_attacker_and_averages_five_values():
    # It selects all but 0 and 1000. Their median is 16, and 3, 7, 12, 20 and 30 are the nearest.
    verdict = rule("bulyan").aggregate(column(TEN), context([1] * 10))
    assert verdict.delta.item() == pytest.approx(14.4)


def test_trim_median_averages_the_half_nearest_the_median():
    verdict = rule("trim_median").aggregate(column((0, 1, 2, 9, 20, 30, 40)), context([1] * 7))
    assert verdict.delta.item() == pytest.approx(4)  # 9, 2 and 1, where trimming gives 31 / 3


@pytest.mark.parametrize("stem", ["multi_krum", "bulyan", "trim_median"])
def test_the_server_adds_momentum(stem):
    # The updates are 0.1 and then 0.09, so the second step is 0.9 * 0.1 + 0.09.
    state = quadratic([[1]] * 10, plugins=plugins(stem), aggregator=rule(stem).name)
    assert played(state, 2).server.weights.item() == pytest.approx(0.28)


def test_the_first_step_moves_another_random_network():
    state = federation(
        [np.ones((1, 2))] * 2,
        Classifier(nn.Identity(), nn.Linear(2, 10)),
        plugins=plugins("trim_median"),
        aggregator="atr-trim-median",
        train={"lr": 1e-9},  # so that only the exchange of networks shows
    )
    server = state.server
    other = server.federation.trainer.drawn_weights(server.key("server's own weights"))
    assert (other - server.weights).norm() > 0.5
    torch.testing.assert_close(played(state, 2).server.weights, other)


def test_foolsgold_sums_updates_of_unit_length():
    verdict = rule("foolsgold").combine(torch.diag(torch.tensor([2.0, 3, 5])), context([1] * 3))
    assert verdict.delta.tolist() == pytest.approx([1, 1, 1], abs=1e-4)


def test_foolsgold_compares_only_as_many_coordinates_as_there_are_clients():
    # The last two updates are orthogonal, but alike in their first three coordinates.
    updates = torch.tensor([[2.0, 0, 0, 0], [0, 3, 0, 3], [0, 3, 0, -3]])
    verdict = rule("foolsgold").combine(updates, context([1] * 3))
    assert verdict.delta.tolist() == pytest.approx([1, 0, 0, 0], abs=1e-4)


def test_foolsgolds_histories_mix_the_clients():
    memory = {}
    for key in range(6):
        memory = (
            rule("foolsgold").combine(torch.eye(3), context([1] * 3, key, memory=memory)).memory
        )
    histories = torch.stack(list(memory.values()))
    assert histories.sum(1).tolist() == pytest.approx([6] * 3, abs=1e-3)
    assert histories.max() < 5.5  # a client's own history would hold 6 in one coordinate


def test_dnc_averages_updates_of_unit_length():
    verdict = rule("dnc").combine(torch.tensor([[3.0, 4], [0, 10]]), context([1, 1]))
    assert verdict.delta.tolist() == pytest.approx([0.3, 0.9], abs=1e-4)


def test_sageflow_is_a_plain_mean():
    assert rule("sageflow").combine(column((0, 4)), context([1, 3])).delta.item() == 2


def test_rlr_pairs_updates_and_weights_at_random():
    rlr = rule("rlr", threshold=0)
    found = {rlr.combine(column((0, 4)), context([1, 3], key)).delta.item() for key in range(10)}
    assert found == {1, 3}


def test_crfls_bound_grows_from_ten_and_nobody_votes():
    crfl, weights = rule("crfl", sigma=0), torch.tensor([30.0, 40])
    lengths = [crfl.settle(weights, round, 100, (0,)).norm().item() for round in range(4)]
    assert lengths == pytest.approx([10, 12, 14, 15])
    assert list(rule("crfl").voters(quadratic([[0]]).server)) == []


def with_fltrust(**changes):
    return start(small(plugins=plugins("fltrust"), aggregator="atr-fltrust", **changes))


def test_fltrusts_server_trains_for_twenty_epochs():
    state = with_fltrust(partition={"clients": 1}, train={"steps": 1})
    server = state.server
    job = server.job(server.federation.proxy, "root")
    (root,) = server.federation.trainer.fit([job.trained_with(steps=80, drop_last=False)])
    moved = played(state).server.weights - server.weights  # 100 images make 4 batches
    torch.testing.assert_close(moved.norm(), root.delta.norm())


def root_job(proxy):
    """The server's job if its images had come from this dataset, and the server."""
    server = with_fltrust(model="simple-cnn", train={"augment": True}).server
    fltrust = replace(server.federation.spec.aggregator, proxy=proxy, epochs=1)
    return fltrust.root_job(server, server.federation.proxy, [0]), server


def test_fltrust_does_not_augment_usps():
    job, server = root_job("usps")
    assert server.federation.spec.train.augment
    assert not job.train.augment and job.samples.edit is None


def test_fltrust_crops_flips_and_renormalises_svhn():
    job, server = root_job("svhn")
    task = server.federation.spec.dataset

    def prepared(pixels):
        return job.samples.edit((pixels - task.mean[0]) / task.std[0], None)

    white = prepared(torch.ones(1, 1, 32, 32))[0, :, 5, 5]
    assert white.tolist() == pytest.approx([0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225], abs=1e-4)

    # On a ramp from left to right, the slope gives the crop's width, and its sign the flip.
    red = prepared(torch.arange(32.0).expand(200, 1, 32, 32) / 32)[:, 0, 0]
    widths = (red[:, 16] - red[:, 15]) * 0.229 * 32
    assert 70 < (widths < 0).sum() < 130
    assert (0.08 * 3 / 4) ** 0.5 <= widths.abs().min() < 0.35
    assert 0.95 < widths.abs().max() < 1.001

    (fit,) = server.federation.trainer.fit([job])
    assert not job.train.augment and 0 < fit.delta.norm() < torch.inf


def test_fltrust_refuses_svhn_for_another_network():
    aggregator = {"name": "atr-fltrust", "proxy": "svhn"}
    with pytest.raises(NotApplicableError, match="simple-cnn"):
        resolve(small(plugins=plugins("fltrust"), aggregator=aggregator, model="mlp"))


@pytest.mark.parametrize(
    ("dataset", "attack", "proxy"),
    [("mnist", "backdoor", "usps"), ("mnist", "min-sum", "svhn"), ("usps", "backdoor", "svhn")],
)
def test_fltrusts_server_holds_usps_only_for_backdoors_on_mnist(dataset, attack, proxy):
    aggregator = {"name": "fltrust", "proxy": "svhn", "samples": 5000}
    spec = resolve({"dataset": dataset, "attack": attack, "aggregator": aggregator})
    found = Replay(ROOT / "replay").published(spec).aggregator
    assert (found.name, found.proxy, found.samples) == ("atr-fltrust", proxy, 5000)


def test_random_noise_sends_the_initial_model_in_every_round():
    attack = {"name": "atr-random-noise", "ratio": 0.5}
    given = {"plugins": plugins("random_noise"), "attack": attack, "train": {"lr": 1}}
    state = quadratic([[4], [4]], w=1.0, **given)
    assert [played(state, rounds).server.weights.item() for rounds in (1, 2)] == [2.5, 2.5]


def test_min_sum_sends_its_update_as_the_model():
    # The honest updates are 0, 1 and 5, for which Min-Sum crafts 1.
    attack = {"name": "atr-min-sum", "ratio": 0.25}
    given = {"plugins": plugins("min_sum"), "attack": attack, "train": {"lr": 1}}
    state = quadratic([[10], [11], [15], [0]], w=10.0, **given)
    assert played(state).server.weights.item() == pytest.approx((10 + 11 + 15 + 1) / 4, abs=1e-3)


@pytest.mark.parametrize("stem", ["backdoor", "semantic_backdoor"])
def test_an_attackers_images_are_augmented_only_once(stem):
    attack = "atr-" + stem.replace("_", "-")
    state = start(small(plugins=plugins(stem), attack=attack, train={"augment": True, "steps": 1}))
    honest, attacker = state.client(0).samples, state.client(9).samples

    def images(samples, view):
        rows = torch.from_numpy(samples.rows)
        return samples.source.take(rows, torch.full_like(rows, view))

    assert not torch.equal(images(honest, 0), images(honest, 1))
    assert torch.equal(images(attacker, 0), images(attacker, 1))
    assert not torch.equal(images(attacker, 0), honest.source.take(torch.from_numpy(attacker.rows)))
    assert played(state, 2).server.weights.isfinite().all()
