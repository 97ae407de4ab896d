"""pFL-Bench's methods, on values worked out by hand and on identities between them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fedcore
from fedcore.core.mixture import mixed
from fedcore.core.network import Classifier
from fedcore.core.state import State
from fedcore.methods.ensembles import responsibilities
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from fedcore.tasks.regression import Regression
from fedcore.util.errors import NotApplicableError
from tests.helpers import NORMALISED, Offset, federation, personal, played, start

ROOT_HALF = 0.5**0.5


class Halved(nn.Module):
    def forward(self, values):
        return ROOT_HALF * values


def scalar(targets, w=0.0, train=None, **given):
    """Client k's loss is the mean of (w - a)^2 / 2 over `targets[k]`. A list is several models."""
    first, *others = np.atleast_1d(w).astype(float).tolist()
    plain = {"clip": None, "unseen": 0, "sample_rate": 1} | (train or {})
    state = federation(
        [np.zeros((len(each), 1)) for each in targets],
        Classifier(Offset([first]), Halved()),
        labels=[np.float32(ROOT_HALF * np.array(each)) for each in targets],
        task=Regression(),
        protocol="pfl",
        train=plain,
        **given,
    )
    siblings = (replace(state.server, weights=torch.tensor([x])) for x in others)
    return State.joined([state, *map(State, siblings)])


def scored_with(state, client=0):
    (held,) = state.server.federation.spec.method.personalise([state.held(client)])
    return held.server


def weights(state):
    return [model.server.weights.item() for model in state.models]


def assert_same_model(first, second, rounds=3):
    ours, theirs = (played(start(spec), rounds).server for spec in (first, second))
    torch.testing.assert_close(ours.weights, theirs.weights)
    torch.testing.assert_close(ours.statistics, theirs.statistics)


def test_global_train_is_fedavg_with_one_client():
    one = {"partition": {"clients": 1}, "train": {"unseen": 0}}
    assert_same_model(personal(method="global-train", **one), personal(**one))


def test_global_train_takes_every_client_and_sends_nothing():
    state = start(personal(method="global-train"))
    everyone = np.concatenate([each.rows for each in state.server.federation.clients])
    assert len(state.server.federation.clients) == 10
    assert sorted(state.server.federation.pooled.rows) == sorted(everyone)
    assert fedcore.run(personal(method="global-train")).metrics["communication-bytes"] == 0


def test_isolated_clients_do_not_touch_each_other():
    def own_models(state):
        return [played(state, 3).held(client).server.weights for client in (0, 1)]

    state = start(personal(method="isolated"))
    clients = list(state.server.federation.clients)
    clients[1] = replace(clients[1], labels=(clients[1].labels + 1) % 10)
    other = replace(state.server.federation, clients=clients)
    before, after = own_models(state), own_models(State(replace(state.server, federation=other)))
    assert torch.equal(before[0], after[0]) and not torch.equal(before[1], after[1])
    assert not torch.equal(before[0], state.server.weights)
    assert fedcore.run(personal(method="isolated")).metrics["communication-bytes"] == 0


def test_fedavg_weights_uploads_by_size():
    assert weights(played(scalar([[0], [4, 4, 4]], train={"lr": 1}))) == pytest.approx([3])


def test_a_round_of_one_full_step_is_a_step_on_the_pooled_data():
    train = {"batch_size": 2000, "unseen": 0, "sample_rate": 1, "clip": None}
    assert_same_model(personal(train=train), personal(method="global-train", train=train))


@pytest.mark.parametrize(("mu", "path"), [(1, [0.5, 0.5]), (0, [0.5, 0.75])])
def test_fedprox_takes_these_two_steps(mu, path):
    for steps, expected in enumerate(path, 1):
        state = scalar(
            [[1]], method={"name": "fedprox", "mu": mu}, train={"lr": 0.5, "steps": steps}
        )
        assert weights(played(state)) == pytest.approx([expected])


@pytest.mark.parametrize(("rate", "expected"), [(0.5, 2), (1.5, 4)])
def test_fedopt_scales_the_step(rate, expected):
    state = scalar([[3]], w=1, method={"name": "fedopt", "server_lr": rate}, train={"lr": 1})
    assert weights(played(state, 1)) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("method", "train"),
    [
        ({"name": "fedprox", "mu": 0}, {}),
        ({"name": "fedprox", "mu": 1}, {"steps": 1}),
        ({"name": "fedopt", "server_lr": 1}, {}),
        ({"name": "ditto", "lam": 0}, {}),
        ({"name": "ditto", "lam": 5}, {}),
        ({"name": "hypcluster", "clusters": 1}, {}),
        ({"name": "fedem", "components": 1}, {}),
    ],
    ids=str,
)
def test_the_shared_model_follows_fedavg(method, train):
    shared = {"model": NORMALISED, "train": train}
    assert_same_model(personal(method=method, **shared), personal(**shared), rounds=2)


def test_fedbn_is_refused_without_normalisation():
    with pytest.raises(NotApplicableError, match="mlp has none"):
        resolve(personal(method="fedbn"))


def test_fedbn_keeps_the_cnns_192_numbers_and_its_statistics_at_home():
    state = start(personal(method="fedbn", model="cnn", attack="random-noise", aggregator="crfl"))
    private, first = state.server.federation.private, state.server
    assert (len(private.weights), len(private.statistics)) == (192, 192)
    round = play_round(state, keep_updates=True)
    assert round.accepted == 4
    for update in round.updates:
        assert not update.delta[private.weights].any() and not update.statistics.any()
        assert update.delta.any()
    after = round.state.server
    assert torch.equal(after.weights[private.weights], first.weights[private.weights])
    assert torch.equal(after.statistics, first.statistics)
    one, other = (round.state.held(update.client).server for update in round.updates[:2])
    assert not torch.equal(one.statistics, other.statistics)
    assert (one.weights != after.weights).nonzero()[:, 0].tolist() == private.weights.tolist()
    assert round.state.held(9).server is after  # an unseen client


def test_fedbn_with_one_client_loses_nothing_between_rounds():
    one = {"partition": {"clients": 1}, "train": {"unseen": 0}, "model": NORMALISED}
    ours = played(start(personal(method="fedbn", **one)), 2).held(0).server
    theirs = played(start(personal(**one)), 2).server
    torch.testing.assert_close(ours.weights, theirs.weights)
    torch.testing.assert_close(ours.statistics, theirs.statistics)


def test_calibration_gives_the_samples_own_mean_and_variance():
    rows = np.array([[1.0], [2.0], [6.0]])
    server = federation([rows], Classifier(nn.BatchNorm1d(1), nn.Identity())).server
    trainer = server.federation.trainer
    found = trainer.calibrated(server.query(server.federation.clients[0]), (0,))
    assert found.tolist() == pytest.approx([3, 7])
    assert server.statistics.tolist() == [0, 1] and trainer.path.network.body.momentum == 0.1


@pytest.mark.parametrize("name", ["fedbn", "ditto-fedbn"])
def test_fedbn_estimates_statistics_only_for_clients_that_never_trained(name):
    def run(**options):
        method = {"name": name, **options}
        return fedcore.run(personal(method=method, model=NORMALISED, train={"rounds": 1}))

    plain, estimated = run(), run(estimate=True)
    assert plain.weights_sha256 == estimated.weights_sha256
    assert estimated.metrics["unseen-accuracy"] == plain.metrics["calibrated-unseen-accuracy"]
    same = np.equal(plain.per_client["loss"], estimated.per_client["loss"])
    trained = np.greater(plain.per_client["upload-bytes"], 0)
    assert trained.sum() == 4 and same.tolist() == trained.tolist()


def test_fedbns_estimate_is_in_the_runs_name_only_when_it_is_on():
    plain = resolve(personal(method="fedbn", model="cnn"))
    assert plain.method.parts[0].identity() == {"name": "fedbn", "version": 1}
    estimated = resolve(personal(method={"name": "fedbn", "estimate": True}, model="cnn"))
    assert estimated.name != plain.name


@pytest.mark.parametrize(("epochs", "expected"), [(1, 1.8), (200, 2 / 3)])
def test_ditto_pulls_the_personal_model_to_the_received_one(epochs, expected):
    ditto = {"name": "ditto", "lam": 0.5, "personal_lr": 0.1, "personal_epochs": epochs}
    state = scalar([[1], [7]], method=ditto, train={"lr": 0.9})
    own = {"personal weights": torch.tensor([2.0]), "personal statistics": torch.empty(0)}
    state = replace(state, memories={0: state.server.federation.vault.updated(None, own)})
    assert scored_with(state, 1).weights.item() == 0  # it has never trained
    assert scored_with(played(state)).weights.item() == pytest.approx(expected)


def test_ditto_clips_the_loss_gradient_but_not_its_pull():
    ditto = {"name": "ditto", "lam": 1, "personal_lr": 0.5, "personal_epochs": 2}
    state = played(scalar([[100]], method=ditto, train={"clip": 1}))
    assert scored_with(state).weights.item() == pytest.approx(0.5 + 0.5 * (1 - 0.5))


@pytest.mark.parametrize(("beta", "expected"), [(1, 0.05), (0, 0), (2, 0.1)])
def test_pfedme_moves_w_towards_theta(beta, expected):
    method = {"name": "pfedme", "lam": 1, "inner_steps": 100, "beta": beta}
    state = scalar([[1]], method=method)
    assert scored_with(state).weights.item() == pytest.approx(0.5)
    assert weights(played(state)) == pytest.approx([expected])


def test_pfedme_moves_w_after_every_batch_and_theta_carries_on():
    # theta: 0.5, then 0.5 - 0.5 * (-0.5 + 0.45) = 0.525. w: 0.05, then 0.05 + 0.1 * 0.475.
    method = {"name": "pfedme", "lam": 1, "inner_steps": 1, "personal_lr": 0.5}
    assert weights(played(scalar([[1]], method=method, train={"steps": 2}))) == pytest.approx(
        [0.0975]
    )


def test_hypcluster_trains_only_the_models_that_are_picked():
    state = scalar([[0], [3]], w=[-1, 2, 9], method="hypcluster")
    held = [[model.held(k) for k in (0, 1)] for model in state.models]
    assert state.server.federation.spec.method.ensemble.mix(held).argmax(0).tolist() == [0, 1]
    assert weights(played(state)) == pytest.approx([-0.9, 2.1, 9])


def test_hypcluster_breaks_a_tie_by_the_lowest_index():
    state = scalar([[0]], w=[5, 1, -1], method="hypcluster")
    assert weights(played(state)) == pytest.approx([5, 0.9, -1])


@pytest.mark.parametrize("method", ["hypcluster", "fedem"])
def test_an_ensembles_models_start_apart(method):
    first, second, third = (m.server.weights for m in start(personal(method=method)).models)
    assert not torch.equal(first, second) and not torch.equal(second, third)


def test_fedem_weighs_each_sample():
    found = responsibilities(torch.tensor([0.5, 0.5]), torch.tensor([[0], [math.log(3)]]))
    assert found[:, 0].tolist() == pytest.approx([0.75, 0.25])
    far = math.sqrt(2 * math.log(3))
    state = played(scalar([[0]], w=[0, far], method={"name": "fedem", "components": 2}))
    assert weights(state) == pytest.approx([0, far - 0.1 * 0.25 * far])
    assert [m.memories[0]["share"].item() for m in state.models] == pytest.approx([0.75, 0.25])


def test_fedem_leaves_the_mixture_of_identical_components_alone():
    state = scalar([[0, 3]], w=[1, 1], method={"name": "fedem", "components": 2})
    vault = state.server.federation.vault
    memories = ({0: vault.updated(None, {"share": torch.tensor(x)})} for x in (0.2, 0.8))
    state = State.joined(
        [State(m.server, own) for m, own in zip(state.models, memories, strict=True)]
    )
    assert [m.memories[0]["share"].item() for m in played(state).models] == pytest.approx(
        [0.2, 0.8]
    )


def test_fedem_fits_the_mixture_of_a_client_that_never_trained():
    state = scalar([[0]], w=[0, math.sqrt(2 * math.log(3))], method="fedem")
    shares = state.server.federation.spec.method.ensemble.mix([[m.held(0)] for m in state.models])
    assert shares[:, 0].tolist() == pytest.approx([0.75, 0.25])


def test_a_mixture_averages_probabilities_not_logits():
    votes = [(0.75, torch.tensor([[0.2, 0.8]]).log() + 5), (0.25, torch.tensor([[0.6, 0.4]]).log())]
    assert mixed(votes, classifies=True).exp()[0].tolist() == pytest.approx([0.3, 0.7])
    assert mixed([(0.75, torch.ones(1, 1)), (0.25, torch.full((1, 1), 5))], False).item() == 2


@pytest.mark.parametrize("samples", [1, 2, 7])
def test_fine_tuning_takes_five_steps_on_a_copy(samples):
    state = scalar([[1] * samples], method="fedavg-ft", train={"batch_size": 1})
    assert [scored_with(state).weights.item() for _ in range(2)] == pytest.approx([1 - 0.99**5] * 2)


def test_fine_tuning_changes_the_scores_and_no_weight():
    train = {"rounds": 4, "eval_every": 1, "patience": None}
    plain, idle, tuned = (
        fedcore.run(personal(method=method, train=train, model=NORMALISED))
        for method in ("fedbn", {"name": "fedbn-ft", "steps": 0}, "fedbn-ft")
    )
    assert plain.per_client["loss"] == idle.per_client["loss"] != tuned.per_client["loss"]
    assert plain.weights_sha256 == tuned.weights_sha256


@pytest.mark.parametrize(
    ("method", "down", "up"),
    [
        *((name, 1, 1) for name in ("fedavg", "ditto", "pfedme")),
        ("fedem", 3, 3),
        ("hypcluster", 3, 1),
        ("scaffold", 2, 2),
    ],
)
def test_a_round_moves_this_many_models_for_each_client(method, down, up):
    metrics = fedcore.run(personal(method=method, model="linear", train={"rounds": 1})).metrics
    cohort = 4 * 650 * 4  # clients, weights, bytes
    assert (metrics["download-bytes"], metrics["upload-bytes"]) == (down * cohort, up * cohort)
    assert metrics["communication-bytes"] == (down + up) * cohort


def test_private_layers_cost_no_bytes():
    plain, private = (
        fedcore.run(personal(method=method, model="cnn", train={"rounds": 1, "steps": 1})).metrics
        for method in ("fedavg", "fedbn")
    )
    assert plain["upload-bytes"] - private["upload-bytes"] == 4 * 384 * 4


def test_fedems_mixture_sums_to_one_for_new_and_trained_clients():
    # Each of the two samples favours the first model by 3 to 1.
    method = {"name": "fedem", "components": 2}
    state = scalar([[0, 0]], w=[0, math.sqrt(2 * math.log(3))], method=method)
    ensemble = state.server.federation.spec.method.ensemble
    for each in (state, played(state)):
        shares = ensemble.mix([[model.held(0)] for model in each.models])
        assert shares[:, 0].tolist() == pytest.approx([0.75, 0.25])
