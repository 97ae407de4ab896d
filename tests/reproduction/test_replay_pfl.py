"""Worked values of the departures that pFL-Bench's code makes from its protocol and methods."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import fedcore
from fedcore.core.network import Classifier
from fedcore.evaluation.client_scores import prepared_for_scoring
from fedcore.plugin import Evaluations
from fedcore.reproduction.cells import listed
from fedcore.reproduction.replay import Replay
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.tasks.regression import Regression
from fedcore.util.errors import NotApplicableError
from tests.helpers import NORMALISED, Offset, federation, personal, played, start
from tests.project import ROOT

FOLDER = ROOT / "replay"
ENTRIES = yaml.safe_load((FOLDER / "pfl-bench.yaml").read_text())["variants"]
DATASET_OF_MODEL = {"gin": "cora", "cnn": "cifar-10"}


def plugins(*stems):
    return [str(FOLDER / f"pfl/{stem}.py") for stem in stems]


def variant(stem, **options):
    (kind,) = load(plugins(stem))
    return kind(**options)


def started(stem, method, **changes):
    return start(personal(plugins=plugins(stem), method=method, **changes))


def one_weight(samples, part, **train):
    """One client with this many samples. Every job, planned or not, has the loss (w - 1)^2."""
    network, labels = Classifier(Offset([0]), nn.Identity()), [np.zeros(samples, np.float32)]
    train = {"steps": None, "epochs": 1, "batch_size": 1} | train
    inputs = [np.ones((samples, 1))]
    return federation(inputs, network, after=[part], labels=labels, train=train, task=Regression())


def job_of(state, client=0):
    return state.server.federation.spec.method.plan(state.client(client), state.server)


def scored(state, client):
    """The state after one scoring of this client, and the model that it was scored with."""
    state = prepared_for_scoring(state, [client])
    (held,) = state.server.federation.spec.method.personalise([state.held(client)])
    return state, held.server


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_every_entry_resolves_to_its_variant(entry):
    where = {key: listed(values)[0] for key, values in entry["where"].items()}
    dataset = where.get("dataset") or DATASET_OF_MODEL[where.get("model", "gin")]
    method = where.get("named") or where.get("method", "fedavg")
    defined = resolve({"protocol": "pfl", "dataset": dataset, "method": method})
    spec = Replay(FOLDER).published(defined)
    (kind,) = load([str(FOLDER / entry["file"])])
    (found,) = (each for each in spec.components if each.name == kind.name)
    for option, value in entry.get("options", {}).items():
        assert getattr(found, option) == value
    assert not {part.name for part in spec.method.parts} & {*entry.get("absorbs", ())}
    assert spec.train == defined.train


def test_fedopt_never_moves_the_running_statistics():
    state = started("fedopt", "pfl-fedopt", model=NORMALISED)
    after = played(state, 2).server
    defined = played(start(personal(method="fedopt", model=NORMALISED)), 2).server
    assert set(after.statistics.tolist()) == {0, 1}
    assert set(defined.statistics.tolist()) != {0, 1}
    assert not torch.equal(after.weights, state.server.weights)


def test_ditto_gives_32_of_40_steps_to_the_personal_model():
    job = job_of(one_weight(5, variant("ditto"), epochs=3))
    assert (job.steps, job.companions[0].steps) == (8, 32)


def test_with_one_batch_ditto_uploads_the_personal_model_and_ignores_the_shared_rate():
    ditto = variant("ditto", lam=0, personal_lr=0.25)
    for rate in (0.1, 0.001):
        state = one_weight(1, ditto, lr=rate)
        assert played(state).server.weights.item() == 1 - 0.5**4


def test_dittos_anchor_is_out_of_date_until_the_client_is_scored():
    # Steps of 0.25 with a pull of 2 land midway between 1 and the anchor.
    ditto = variant("ditto", lam=2, personal_lr=0.25)
    first = played(one_weight(1, ditto))
    assert first.server.weights.item() == 0.5
    assert played(first).server.weights.item() == 0.5  # the anchor is still 0
    assert played(scored(first, 0)[0]).server.weights.item() == 0.75


def test_ditto_scores_an_unseen_client_with_random_weights():
    given = personal(train={"rounds": 5, "lr": 0.2, "eval_every": 5})
    defined = fedcore.run(given | {"method": "ditto"})
    replayed = fedcore.run(given | {"plugins": plugins("ditto"), "method": "pfl-ditto"})
    assert replayed.metrics["unseen-accuracy"] < 25 < defined.metrics["unseen-accuracy"]


def test_pfedme_follows_after_every_step_and_scores_the_global_model():
    # θ goes to 0.5 and then to 0.525. After each step, w moves a tenth of the way to θ.
    pfedme = variant("pfedme", lam=2, inner_steps=2, personal_lr=0.25)
    state = played(one_weight(1, pfedme, lr=0.05))
    assert state.server.weights.item() == pytest.approx(0.05 + 0.1 * (0.525 - 0.05))
    assert torch.equal(scored(state, 0)[1].weights, state.server.weights)


def test_pfedme_is_refused_where_the_code_mixes_up_the_splits():
    with pytest.raises(NotApplicableError, match="only for clients with one batch"):
        resolve(personal(plugins=plugins("pfedme"), method="pfl-pfedme"))


def test_each_component_of_fedem_is_fedavg():
    train = {"batch_size": 1000}  # one batch, as each component has its own order of samples
    fedavg = played(start(personal(train=train)), 2).server.weights
    models = played(started("fedem", "pfl-fedem", train=train), 2).models
    assert len(models) == 3
    for model in models:
        torch.testing.assert_close(model.server.weights, fedavg)


def test_fedem_mixes_logits_and_reports_the_last_components_loss():
    votes = [(0.75, torch.tensor([[4.0, 0]])), (0.25, torch.tensor([[0.0, 8]]))]
    prediction = variant("fedem").combine(votes, classifies=True)
    assert prediction.for_accuracy.tolist() == [[3, 2]]
    assert prediction.for_loss.tolist() == [[0, 8]]


def test_fedem_lowers_the_rate_of_one_component_when_it_tunes():
    state = started("fedem", {"name": "pfl-fedem", "tunes": True}, train={"sample_rate": 1})
    state, fedem = played(state), state.server.federation.spec.method.ensemble
    participant, unseen = ([model.held(id) for model in state.models] for id in (0, 9))
    assert [fedem.tuning_rate(each) for each in participant] == [0.05, 0.05, 0.01]
    assert [fedem.tuning_rate(each) for each in unseen] == [0.01, 0.05, 0.05]


@pytest.mark.parametrize(("batches", "steps"), [(1, 5), (2, 3), (3, 2), (4, 1), (9, 1)])
def test_fine_tuning_rarely_takes_five_steps(batches, steps):
    state = one_weight(batches, variant("fine_tuning"))
    assert scored(state, 0)[1].weights.item() == pytest.approx(1 - 0.98**steps, abs=1e-6)


def test_private_layers_keep_their_earlier_tuning():
    def two_scorings(state):
        state, first = scored(state, 9)
        return first.statistics, scored(state, 9)[1].statistics

    assert torch.equal(*two_scorings(start(personal(method="fedbn-ft", model=NORMALISED))))
    replayed = started("fine_tuning", ["fedbn", "pfl-ft"], model=NORMALISED)
    assert not torch.equal(*two_scorings(replayed))


def test_the_mislabelled_fedbn_is_fedavg():
    replayed = played(started("shared_norms", "pfl-shared-norms", model=NORMALISED), 2).server
    fedavg = played(start(personal(model=NORMALISED)), 2).server
    assert torch.equal(replayed.weights, fedavg.weights)
    assert torch.equal(replayed.statistics, fedavg.statistics)


def test_fedbn_does_not_estimate_an_unseen_clients_statistics():
    def unseen_loss(method, **changes):
        given = personal(method=method, model=NORMALISED, train={"rounds": 1}, **changes)
        return fedcore.run(given).metrics["unseen-loss"]

    replayed = unseen_loss({"name": "pfl-fedbn", "estimate": True}, plugins=plugins("fedbn"))
    assert replayed == unseen_loss("fedbn") != unseen_loss({"name": "fedbn", "estimate": True})


def test_global_train_leaves_out_the_last_client():
    state = started("global_train", "pfl-global-train")
    *others, last = state.server.federation.clients
    assert len(last) and set(job_of(state).samples.rows) == {r for c in others for r in c.rows}


def test_pubmeds_network_has_five_outputs():
    assert variant("five_outputs").build((500,), 3).head.out_features == 5


def test_cifar_10_is_normalised_as_mnist_is():
    spec = Replay(FOLDER).published(resolve({"protocol": "pfl", "dataset": "cifar-10"}))
    mnist = resolve({"dataset": "mnist"}).dataset
    assert (spec.dataset.mean, spec.dataset.std) == (mnist.mean[:1] * 3, mnist.std[:1] * 3)


def evaluations(validation, test, accuracy, sizes):
    tables = [np.array(table, float) for table in (validation, test, accuracy)]
    return Evaluations(*tables, np.zeros(tables[0].shape, bool), np.array(sizes), np.array(sizes))


def reported(participants):
    nobody = evaluations([[]], [[]], [[]], [])
    return variant("rounds").reported(participants, nobody, resolve(personal()))


def test_a_lower_test_loss_overwrites_the_accuracy_of_the_best_round():
    validation, accuracy = [[1], [2], [3]], [[50], [60], [70]]
    worse = evaluations(validation, [[1], [2], [3]], accuracy, [10])
    better = evaluations(validation, [[1], [0.5], [3]], accuracy, [10])
    assert (reported(worse)["weighted-accuracy"], reported(better)["weighted-accuracy"]) == (50, 60)


def test_each_kind_of_mean_has_its_own_best_round():
    # The small client gets worse and the large one better. Only the weighted mean improves.
    losses = [[1, 1], [3, 0.5]]
    metrics = reported(evaluations(losses, losses, [[10, 30], [50, 90]], [1, 3]))
    assert (metrics["weighted-accuracy"], metrics["uniform-accuracy"]) == (80, 20)


def test_stopping_weights_the_losses_by_squared_size():
    rounds, spec = variant("rounds"), resolve(personal())
    losses, sizes = np.array([10.0, 0]), np.array([1, 3])
    assert rounds.stopping_loss(losses, sizes, spec) == 1
    ratings = replace(spec, dataset=resolve({"dataset": "movielens-100k"}).dataset)
    assert rounds.stopping_loss(losses, sizes, ratings) == 2.5


def test_an_isolated_client_that_has_stopped_sends_its_own_best_round():
    # Client 0 stops at the second evaluation, where it is worse than at the first.
    losses = [[1, 5], [2, 4], [np.nan, 3]]
    scores = evaluations(losses, losses, [[80, 10], [0, 20], [np.nan, 30]], [1, 1])
    scores.stopped[1:, 0] = True
    nobody, spec = evaluations([[]], [[]], [[]], []), resolve(personal(method="isolated"))
    assert variant("rounds").reported(scores, nobody, spec)["weighted-accuracy"] == 55
