"""The worked values and identities of the methods that came after both papers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore import UserError
from fedcore.core.losses import Batch
from fedcore.core.network import Classifier
from fedcore.core.part import Part
from fedcore.core.state import Step, Update
from fedcore.methods.feddecorr import FedDecorr
from fedcore.methods.fedexp import FedExp
from fedcore.methods.heads import head_mask
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from tests.helpers import (
    NORMALISED,
    Offset,
    Quadratic,
    federation,
    personal,
    played,
    quadratic,
    small,
    start,
)

EVERYONE = {
    "protocol": "pfl",
    "model": "mlp",
    "train": {"sample_rate": 1, "unseen": 0, "clip": None},
}


@dataclass(frozen=True)
class TowardsThree(Part):
    def plan(self, job, client, server):
        return replace(job, losses=(lambda batch: (batch.logits - 3).square().mean() / 2,))


def toy_a(method, **changes):
    """The prediction is a * b, with the body a and the head b, which start at 1."""
    network = Classifier(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    for weight in network.parameters():
        nn.init.ones_(weight)
    given = overlay(EVERYONE, {"method": method}, changes)
    return federation([np.ones((1, 1))], network, [TowardsThree()], **given)


def toy_b(method, targets=(3,), w=0.0, **changes):
    return quadratic([targets], w, **overlay(EVERYONE, {"method": method}, changes))


def scored_with(state, client=0):
    (held,) = state.server.federation.spec.method.personalise([state.held(client)])
    return held.server.weights.tolist()


def shared(given, rounds=3):
    return played(start(given), rounds).server.weights


def test_fedper_trains_both_and_sends_the_body():
    state = played(toy_a("fedper"))
    assert scored_with(state) == pytest.approx([1.2, 1.2])
    assert state.server.weights.tolist() == pytest.approx([1.2, 1])


def test_fedper_with_one_client_is_fedavg_so_the_head_is_never_reset():
    one = overlay(personal(partition={"name": "iid", "clients": 1}), EVERYONE)
    own = played(start(one | {"method": "fedper"}), 3).held(0).server.weights
    torch.testing.assert_close(own, shared(one))


def test_fedrep_trains_the_head_and_then_the_body():
    state = played(toy_a({"name": "fedrep", "head_epochs": 1}))
    assert scored_with(state) == pytest.approx([1.216, 1.2])


def test_a_frozen_layer_takes_no_part_in_clipping():
    # Both gradients are -2, and the bound is that of one alone.
    state = played(toy_a({"name": "fedbabu", "epochs": 0}, train={"clip": 2}))
    assert scored_with(state) == pytest.approx([1.2, 1])


def test_fedbabu_keeps_the_head_even_under_weight_decay_and_fine_tunes_it_for_epochs():
    state = played(toy_a({"name": "fedbabu", "epochs": 0}, train={"weight_decay": 0.5}))
    assert scored_with(state) == pytest.approx([1.15, 1])
    state = played(start(personal(method="fedbabu", model="mlp")))
    head, meter = head_mask(state.server), state.server.federation.trainer.start_metering()
    assert (torch.tensor(scored_with(state)) != state.server.weights)[head].any()
    flops_of_a_sample = 6 * (128 * 10) + 4 * (64 * 128)  # the first layer needs no input gradient
    assert meter.read(10)[0] == 5 * len(state.client(0).samples) * flops_of_a_sample


def test_lg_fedavg_shares_the_head_after_its_warm_up():
    assert played(toy_a("lg-fedavg")).server.weights.tolist() == pytest.approx([1, 1.2])
    given = personal(model=NORMALISED)
    warm = given | {"method": {"name": "lg-fedavg", "warmup": 3}}
    assert torch.equal(shared(warm), shared(given))
    rows = fedcore.run(overlay(warm, {"train": {"rounds": 4}})).history
    assert rows[3]["upload-bytes"] == rows[3]["accepted"] * 4 * 330 < rows[2]["upload-bytes"]


def test_per_fedavg_takes_its_second_step_from_the_start():
    state = played(toy_b("per-fedavg"))
    assert state.server.weights.tolist() == pytest.approx([0.27])


def test_per_fedavg_pairs_its_batches_and_uses_a_last_one_twice():
    train = {"steps": None, "epochs": 1, "batch_size": 1}
    state, seen = toy_b("per-fedavg", (1, 10, 100), train=train), []
    network = state.server.federation.trainer.network
    network.body.register_forward_pre_hook(lambda _, given: seen.append(float(given[0])))
    found = float(played(state).server.weights)
    first, second, third, again = seen
    assert {first, second, third} == {1, 10, 100} and again == third
    w = -0.1 * (0.1 * first - second)
    assert found == pytest.approx(w - 0.1 * (w - 0.1 * (w - third) - third))


def test_apfl_steps_from_the_old_values():
    state = toy_b("apfl")
    state = replace(
        state,
        memories={0: state.server.federation.vault.updated(None, {"own weights": torch.ones(1)})},
    )
    state = played(state)
    kept = [float(state.client(0).memory[name]) for name in ("own weights", "own share")]
    assert [float(state.server.weights), *kept] == pytest.approx([0.3, 1.125, 0.75])
    assert scored_with(state) == pytest.approx([0.75 * 1.125 + 0.25 * 0.3])


@pytest.mark.parametrize("model", ["mlp", NORMALISED], ids=str)
@pytest.mark.parametrize(
    "method",
    [
        "apfl",
        {"name": "fedala", "lr": 0},
        {"name": "fedsam", "rho": 0},
        {"name": "fedsam", "rho": 1e-12},
    ],
    ids=str,
)
def test_the_shared_model_is_fedavgs(method, model):
    given = overlay(personal(), EVERYONE, {"model": model})
    ours, usual = (played(start(each), 3).server for each in (given | {"method": method}, given))
    torch.testing.assert_close(ours.weights, usual.weights)
    torch.testing.assert_close(ours.statistics, usual.statistics)  # one pass moves them, not two


def rod(labels, classes=2):
    torch.manual_seed(0)
    network = Classifier(nn.Linear(3, 4), nn.Linear(4, classes))
    inputs = [np.random.default_rng(0).normal(size=(len(labels), 3))]
    given = overlay(EVERYONE, {"method": "fedrod"})
    state = federation(inputs, network, labels=[np.array(labels)], **given)
    return state, network, torch.tensor(inputs[0]).float(), torch.tensor(labels)


def test_fedrod_balances_the_softmax_and_gives_absent_classes_no_probability():
    state, *_ = rod([0, 0, 0, 1], classes=10)
    (loss,) = state.server.federation.spec.method.plan(state.client(0), state.server).losses
    batch = Batch(None, None, torch.zeros(1, 10), torch.tensor([1]), torch.tensor([0]), {})
    assert float(loss(batch)) == pytest.approx(1.3863, abs=1e-4)
    assert played(state).server.weights.isfinite().all()


def test_fedrod_with_equal_counts_is_fedavg_and_its_head_follows_autograd():
    state, network, inputs, labels = rod(list(range(10)), classes=10)
    own = nn.Linear(4, 10)
    for weight in own.parameters():
        nn.init.zeros_(weight)
    found = played(state, 3)
    optimiser = torch.optim.SGD([*network.parameters(), *own.parameters()], 0.1)
    for _ in range(3):
        optimiser.zero_grad()
        features, logits = network(inputs)
        both = (logits, logits.detach() + own(features.detach()))
        sum(nn.functional.cross_entropy(each, labels) for each in both).backward()
        optimiser.step()
    expected = nn.utils.parameters_to_vector(network.parameters()).detach()
    torch.testing.assert_close(found.server.weights, expected)
    expected[-50:] += nn.utils.parameters_to_vector(own.parameters()).detach()
    torch.testing.assert_close(torch.tensor(scored_with(found)), expected)


def ala_after(memory, lr):
    """Toy B with w = 0. Its loss is the task's, as the adaptation uses no method's terms."""

    class Squares:
        metrics = ("loss",)

        def losses(self, outputs, labels):
            return outputs.square().sum(1) / 2

    given = overlay(EVERYONE, {"method": {"name": "fedala", "lr": lr}})
    network = Classifier(Offset([0.0]), nn.Identity())
    state = federation([np.full((1, 1), 3.0)], network, task=Squares(), **given)
    return replace(state, memories={0: state.server.federation.vault.updated(None, memory)})


def test_fedala_learns_its_shares_and_sends_the_result_less_the_global_model():
    state = ala_after({"top layers": torch.tensor([2.0]), "top shares": torch.ones(1)}, lr=0.1)
    assert scored_with(state) == pytest.approx([1.2])
    after = played(state)
    assert after.client(0).memory["top shares"].tolist() == pytest.approx([0.4])
    assert after.server.weights.tolist() == pytest.approx([1.2 + 0.1 * 1.8])


def test_fedala_repeats_its_first_adaptation_until_ten_losses_are_steady():
    share, losses = 1.0, []
    while len(losses) < 10 or np.std(losses[-10:]) >= 0.1:
        error = 2 - 2 * share - 3
        share -= 0.002 * error * -2
        losses.append(error**2 / 2)
    assert 10 < len(losses) < 100
    after = played(ala_after({"top layers": torch.tensor([2.0])}, lr=0.002))
    assert after.client(0).memory["top shares"].tolist() == pytest.approx([share], rel=1e-4)


def test_fedsam_takes_the_gradient_uphill_and_leaves_weight_decay_out_of_the_climb():
    def after(target, **train):
        network = Classifier(Offset([3.0, 4.0]), nn.Identity())
        state = federation(
            [np.array([target])], network, [Quadratic()], method="fedsam", train=train
        )
        return played(state).server.weights.tolist()

    assert after([0, 0]) == pytest.approx([2.694, 3.592])
    assert after([3, 4]) == [3, 4]  # no gradient, and so no climb
    assert after([3, 0], weight_decay=1) == pytest.approx([2.7, 4 - 0.41 - 0.4])


def test_feddecorr_has_its_worked_value_and_ignores_padding_and_a_lone_sample():
    features = torch.tensor([[1.0, 1], [2, 3], [3, 2], [9, 9], [5, 7], [1, 2], [3, 4], [5, 6]])
    present = torch.tensor([[1.0, 1, 1, 0], [1, 0, 0, 0]])
    losses = FedDecorr(beta=0.5)._loss(Batch(None, features, None, None, None, {}), present)
    assert losses.tolist() == pytest.approx([0.5 / 3, 0], abs=1e-6)


def test_fedexp_extrapolates_and_scores_the_mean_of_two_models():
    server = toy_a("fedavg").server
    updates = [
        Update(k, torch.tensor(d), 1, torch.empty(0)) for k, d in enumerate([[2.0, 0], [-1.0, 1]])
    ]
    step = Step(torch.tensor([0.5, 0.5]), torch.empty(0), {}, 2, updates)
    assert FedExp(epsilon=0).merge(step, server).delta.tolist() == [1.5, 1.5]
    state = played(quadratic([[3]], method="fedexp"), 2)
    assert float(state.server.weights) == pytest.approx(0.57)
    assert float(state.server.as_scored().weights) == pytest.approx((0.3 + 0.57) / 2)


def test_fedexp_exports_the_model_that_it_scored(tmp_path):
    fedcore.run(given := small(method="fedexp"), tmp_path, threads=1)
    stored = nn.utils.parameters_to_vector(fedcore.load_model(tmp_path).parameters())
    torch.testing.assert_close(stored, (shared(given, 2) + shared(given, 3)) / 2)


def test_fedadagrad_has_no_momentum():
    server, steps = quadratic([[3]], method="fedadagrad").server, []
    for _ in range(2):
        step = server.federation.spec.method.merge(
            Step(torch.ones(1), torch.empty(0), {}, 1), server
        )
        server, steps = server.remembering(step.memory), [*steps, float(step.delta)]
    assert steps == pytest.approx([0.009990, 0.007066], abs=1e-6)


@pytest.mark.parametrize("optimizer", ["adam", "yogi", "adagrad"])
def test_the_named_server_optimisers_are_fedopt(optimizer):
    named, usual = f"fed{optimizer}", {"name": "fedopt", "optimizer": optimizer}
    assert torch.equal(shared(small(method=named)), shared(small(method=usual)))


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("fedper-fedrep", "both decide how the head trains"),
        ("fedsam-apfl", "both decide where the local gradient is taken"),
        ("fedadam-fedopt", "both optimise on the server"),
        ("scaffold-fedper", "keeps layers private"),
        (["fedbn", {"name": "lg-fedavg", "warmup": 2}], "warm-up rounds share every layer"),
    ],
    ids=str,
)
def test_parts_that_contradict_each_other_are_refused(method, reason):
    with pytest.raises(UserError, match=reason):
        resolve(personal(method=method, model=NORMALISED))


def test_a_look_ahead_costs_two_passes():
    def flops(method):
        state = start(personal(method=method, model="mlp"))
        meter = state.server.federation.trainer.start_metering()
        play_round(state)
        return math.fsum(meter.read(10))

    assert flops("fedsam") == flops("apfl") == 2 * flops("fedavg") == 2 * flops("fedrod")
