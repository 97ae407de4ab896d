"""The pfl protocol: its defaults, who is scored, when it stops, and what it reports."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

import fedcore
from fedcore import UserError
from fedcore.core.method import Method
from fedcore.core.part import Part
from fedcore.data.store import Store
from fedcore.evaluation.client_statistics import over_clients
from fedcore.evaluation.facts import jensen_shannon
from fedcore.evaluation.stopping import EarlyStopping
from fedcore.runs import setup
from fedcore.runs.resolve import resolve
from fedcore.simulation.rounds import play_round
from tests.helpers import METHODS, NORMALISED, personal, small, start

PUBLISHED = [
    *("global-train", "isolated", "fedavg-fedopt-ft", "ditto-fedopt-ft", "fedem-fedopt-ft"),
    *(
        name + tuned
        for name in (
            *("fedavg", "fedprox", "fedopt", "pfedme", "hypcluster", "fedbn", "fedbn-fedopt"),
            *(r + more for r in ("ditto", "fedem") for more in ("", "-fedbn", "-fedbn-fedopt")),
        )
        for tuned in ("", "-ft")
    ),
]
OTHERS = [n for n in METHODS if not (Part.find(n).personal or Part.find(n).reads_target)]


def test_the_31_published_names_resolve():
    assert len(PUBLISHED) == 31
    for name in PUBLISHED:
        spec = resolve({"dataset": "femnist", "method": name})
        assert spec.method.name == name.replace("fedavg-fedopt", "fedopt")
        assert resolve(spec.to_dict()) == spec


@pytest.mark.parametrize(
    ("given", "lr", "epochs", "patience", "options"),
    [
        ({"dataset": "femnist"}, 0.1, 1, 3, {}),
        ({"dataset": "femnist", "train": {"sample_rate": 0.1}}, 0.1, 3, 5, {}),
        (
            {"dataset": "femnist", "method": "fedprox-ft", "train": {"sample_rate": 0.04}},
            0.01,
            3,
            5,
            {},
        ),
        ({"dataset": "pubmed"}, 0.5, 6, 5, {}),
        ({"dataset": "pubmed", "method": "scaffold"}, 0.5, 6, 5, {}),
        ({"dataset": "cora", "method": "pfedme"}, 0.5, 3, 5, {"lam": 0.2, "inner_steps": 1}),
        ({"dataset": "cola", "method": "global-train"}, 0.005, 1, 5, {}),
        (
            {"dataset": "cifar-10", "method": "ditto-fedbn-fedopt", "partition": {"beta": 5}},
            *(0.05, 3, 5, {"lam": 0.1, "server_lr": 1.5, "personal_lr": 0.01, "momentum": 0}),
        ),
        (
            {"dataset": "sst-2", "method": {"name": "ditto-ft", "lam": 7}, "train": {"epochs": 2}},
            *(0.005, 2, 5, {"lam": 7, "personal_lr": 0.3, "lr": 0.01}),
        ),
        ({"dataset": "movielens-1m", "method": "fedopt-ft"}, 0.5, 1, 5, {"server_lr": 1.5}),
        ({"dataset": "movielens-1m", "method": "fedavg-fedopt-ft"}, 2, 1, 5, {"server_lr": 0.9}),
    ],
    ids=str,
)
def test_the_best_settings_are_the_defaults(given, lr, epochs, patience, options):
    spec = resolve({"protocol": "pfl"} | given)
    assert (spec.train.lr, spec.train.epochs, spec.train.patience) == (lr, epochs, patience)
    found = {key: value for part in spec.method.parts for key, value in vars(part).items()}
    assert options.items() <= found.items()


def test_each_row_of_the_settings_is_reached_by_its_own_name():
    path = Path(fedcore.__file__).parent / "runs/protocols/pfl.csv"
    for row in csv.DictReader(path.read_text().splitlines()):
        given = {"protocol": "pfl", "dataset": row["dataset"], "method": row["method"]}
        given |= {"train": {"sample_rate": float(row["sample_rate"])}} if row["sample_rate"] else {}
        given |= {"partition": {"beta": float(row["beta"])}} if row["beta"] else {}
        train = resolve(given).train
        assert (train.lr, train.epochs) == (float(row["lr"]), int(row["epochs"])), row


@pytest.mark.parametrize(
    ("dataset", "clients", "unseen", "cohort"),
    [
        ("femnist", 200, 40, 32),
        ("cifar-10", 100, 20, 16),
        ("sst-2", 50, 10, 8),
        ("twitter", 13_203, 2640, 2112),
        ("cora", 5, 1, 4),
        ("movielens-10m", 1000, 200, 160),
    ],
)
def test_the_published_federations(dataset, clients, unseen, cohort):
    spec = resolve({"protocol": "pfl", "dataset": dataset, "seed": 2})
    assert (spec.partition.clients, spec.participants) == (clients, clients - unseen)
    assert (spec.cohort_size, spec.partition_seed) == (cohort, 12345)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (small(method="ditto"), "set `protocol: pfl`"),
        (small(train={"patience": 2}), "train.patience: the atr protocol"),
        (small(partition={"independent": True}), "needs `protocol: pfl`"),
        (personal(measure={"shapley": True}), "measure.shapley: the pfl protocol"),
        (personal(partition={"clients": 1}), "leaves no client to train"),
        (personal(method="ditto-fedem"), "both decide the model that a client is scored with"),
        (personal(method="pfedme-scaffold"), "both decide the local step"),
        (personal(method="isolated", attack="lie"), "sends nothing"),
        (personal(method="fedbn-scaffold", model="cnn"), "needs whole models"),
        (personal(method="fedbn", model="cnn", aggregator="fltrust"), "has no private layers"),
        (personal(partition="natural"), "no writers or users"),
        (personal(partition="louvain"), "is for graphs"),
        (personal(model="gin"), "cannot read optdigits; use cnn or linear or mlp"),
        ({"dataset": "femnist", "protocol": "atr"}, "use pfl"),
        ({"dataset": "cora", "attack": {"name": "backdoor", "ratio": 0.25}}, "marks images"),
        ({"dataset": "movielens-100k", "attack": "pair-flipping"}, "needs one class label"),
        ({"dataset": "movielens-100k", "method": "fedrs"}, "needs one class label"),
        ({"dataset": "movielens-100k", "partition": "iid"}, "by `user` or by `item`"),
        ({"dataset": "movielens-100k", "partition": {"clients": 944}}, "cannot share 943 users"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_meaning_is_refused(given, message):
    with pytest.raises(UserError, match=message):
        resolve(given)


def test_means_spread_and_deciles():
    assert over_clients("accuracy", np.array([50, 100, np.nan]), np.array([30, 10, 0])) == {
        "weighted-accuracy": 62.5,
        "uniform-accuracy": 75,
        "accuracy-std": 25,
        "bottom-decile-accuracy": 50,
    }
    twenty = np.arange(20.0)[::-1], np.ones(20)
    assert over_clients("accuracy", *twenty)["bottom-decile-accuracy"] == 2
    assert over_clients("loss", *twenty)["worst-decile-loss"] == 18


def test_jensen_shannon_distances():
    assert jensen_shannon(np.array([[1, 3], [2, 6]])) == pytest.approx([0])
    assert jensen_shannon(np.array([[1, 0], [0, 5]])) == pytest.approx([0.8326], abs=5e-5)
    counts = np.random.default_rng(0).integers(5, size=(4, 6))
    expected = [jensenshannon(counts[a], counts[b]) for a in range(4) for b in range(a)]
    assert jensen_shannon(counts) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("losses", "best", "last"),
    [
        ([3, 2, 2.5, 2.4, 2.3, 1], 2, 5),
        ([2, 3, 3, 2, 3, 3, 3, 1], 1, 7),  # a tie starts the count again
        ([3, 4, 4, 2, 4], 4, None),
        ([np.nan] * 5, 5, None),
    ],
)
def test_stopping_with_patience_3(losses, best, last):
    standing = EarlyStopping.fresh(1)
    for round, loss in enumerate(losses, 1):
        standing = standing.after(np.array([loss]), round, 3)
    assert (standing.best_round[0], standing.stopped(3)[0]) == (best, last is not None)
    assert standing.last_round[0] == (last or len(losses))


RESTLESS = {"rounds": 60, "lr": 0.9, "eval_every": 2, "patience": 2}


def test_every_metric_is_from_the_round_of_the_lowest_validation_loss():
    result = fedcore.run(personal(train=RESTLESS))
    metrics, scored = result.metrics, [row for row in result.history if "validation-loss" in row]
    best = min(scored, key=lambda row: row["validation-loss"])
    assert [row["round"] for row in scored] == list(range(2, len(result.history) + 1, 2))
    assert metrics["best-round"] == best["round"] == len(result.history) - 4
    assert (metrics["convergence-round"], metrics["stopped-early"]) == (len(result.history), 1)
    scores = [name for name in best if "accuracy" in name or "loss" in name or "f1" in name]
    assert len(scores) == 15 and all(metrics[name] == best[name] for name in scores)

    each = {name: np.array(values, float) for name, values in result.per_client.items()}
    unseen, right = each["unseen"] == 1, each["accuracy"] * each["test-size"]
    assert unseen.sum() == 2 and not each["training-flops"][unseen].any()
    assert not each["upload-bytes"][unseen].any() and each["upload-bytes"][~unseen].all()
    for name, among in (("weighted-accuracy", ~unseen), ("unseen-accuracy", unseen)):
        assert metrics[name] == pytest.approx(right[among].sum() / each["test-size"][among].sum())
    gap = metrics["unseen-accuracy"] - metrics["weighted-accuracy"]
    assert metrics["accuracy-gap"] == pytest.approx(gap)
    assert metrics["mean-memory-mb"] <= metrics["peak-memory-mb"]


def test_clients_keep_their_numbers_whoever_is_unseen():
    first, second = (fedcore.run(personal(seed=seed)) for seed in (1, 2))
    spec, store = resolve(personal()), Store.open()
    dealt = store.partition(spec, store.prepare(spec.dataset))
    assert first.per_client["unseen"] != second.per_client["unseen"]
    for result in (first, second):
        assert result.client_sizes == list(map(len, dealt.clients))
        assert result.per_client["test-size"] == list(map(len, dealt.test))


def test_the_last_round_is_scored():
    history = fedcore.run(personal(train={"rounds": 7, "eval_every": 5})).history
    assert [row["round"] for row in history if "weighted-accuracy" in row] == [5, 7]


def test_isolated_clients_each_stop_and_report_by_themselves():
    result = fedcore.run(personal(method="isolated", train=RESTLESS))
    each = {name: np.array(values) for name, values in result.per_client.items()}
    stopped = each["stopped-early"] == 1
    assert len(set(each["convergence-round"])) > 2 and not each["unseen"].any()
    assert (each["convergence-round"] - each["best-round"])[stopped].tolist() == [4] * stopped.sum()
    assert len(result.history) == each["convergence-round"].max()
    per_sample = each["training-flops"] / each["convergence-round"] / result.client_sizes
    assert per_sample == pytest.approx([per_sample[0]] * 10)
    assert "unseen-accuracy" not in result.metrics


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted({*PUBLISHED, *OTHERS}))
def test_test_labels_change_no_weight_and_no_chosen_round(method, monkeypatch):
    train = {"rounds": 3, "steps": 2, "lr": 0.3, "eval_every": 1, "patience": 1}
    model = NORMALISED if "fedbn" in method else {"name": "mlp", "hidden": [16]}
    spec = personal(
        method=method, model=model, train=train | {"batch_size": 8}, partition={"clients": 3}
    )
    true, distribute_data = fedcore.run(spec), setup.distribute_data

    def relabelled(*arguments):
        held = distribute_data(*arguments)
        return held._replace(tests=[replace(t, labels=(t.labels + 1) % 10) for t in held.tests])

    monkeypatch.setattr(setup, "distribute_data", relabelled)
    false = fedcore.run(spec)
    assert false.weights_sha256 == true.weights_sha256
    assert false.metrics["best-round"] == true.metrics["best-round"]
    assert false.per_client["validation-loss"] == true.per_client["validation-loss"]
    assert false.per_client["loss"] != true.per_client["loss"]


def test_flops_are_two_for_each_multiplication_forward_and_backward():
    result = fedcore.run(personal(train={"rounds": 1, "epochs": 2, "sample_rate": 1}))
    each, first, second = result.per_client, 2 * 64 * 128, 2 * 128 * 10
    step = 2 * first + 3 * second  # the inputs need no gradient
    for k, size in enumerate(result.client_sizes):
        training = 0 if each["unseen"][k] else 2 * size * step
        scoring = (each["validation-size"][k] + each["test-size"][k]) * (first + second)
        assert (each["training-flops"][k], each["flops"][k]) == (training, training + scoring)
    assert result.metrics["flops"] == sum(each["flops"])


def test_ditto_under_min_sum_with_the_median_runs_from_a_spec():
    result = fedcore.run(
        personal(method="ditto", attack="min-sum", aggregator="median", train={"rounds": 60})
    )
    assert result.metrics["weighted-accuracy"] > 80 and result.metrics["attacker-share"] > 0
    attackers = np.flatnonzero(result.per_client["attacker"])
    assert len(attackers) == 1 and result.per_client["accuracy"][attackers[0]] is None


def test_a_backdoor_is_measured_on_each_honest_clients_own_model():
    train = {"rounds": 40, "sample_rate": 1, "lr": 0.2}
    attack = {"name": "backdoor", "ratio": 0.5}
    shared, own = (
        fedcore.run(personal(method=method, attack=attack, train=train)).metrics
        for method in ("fedavg", {"name": "ditto", "lam": 0})
    )
    assert shared["non-target-success-rate"] > 50
    assert own["non-target-success-rate"] < min(20, own["attack-success-rate"])


def test_fedavg_is_named_only_where_it_says_something():
    assert [Method.parse(name).name for name in ("ft", "fedavg-ditto")] == ["fedavg-ft", "ditto"]


def test_a_searched_server_rate_goes_only_to_the_optimiser_it_was_found_for():
    def rates(method):
        return [p.server_lr for p in resolve({"dataset": "cora", "method": method}).method.parts]

    assert rates("scaffold-fedopt") == [0.25, 1.5]
    assert rates({"name": "fedopt", "optimizer": "adam"}) == [None]


def test_an_isolated_client_that_blows_up_keeps_its_best_round(monkeypatch):
    def plan(self, job, client, server):
        return job.trained_with(lr=1e30, clip=None) if (client.id, server.round) == (3, 2) else job

    monkeypatch.setattr(Part.find("isolated"), "plan", plan)
    each = fedcore.run(personal(method="isolated", train={"rounds": 5, "eval_every": 1})).per_client
    assert (each["best-round"][3], each["convergence-round"][3]) == (2, 3)
    assert each["convergence-round"][4] == 5 and None not in each["accuracy"]


def test_measuring_a_backdoor_costs_the_method_nothing():
    clean, attacked = (fedcore.run(personal(attack=a)).per_client for a in ("none", "backdoor"))
    honest = np.logical_not(attacked["attacker"])
    assert np.array_equal(np.array(clean["flops"])[honest], np.array(attacked["flops"])[honest])


def test_global_train_needs_only_the_pool_to_fill_a_batch():
    train = {"drop_last": True, "batch_size": 512}
    assert not fedcore.run(personal(method="global-train", train=train)).provenance["warnings"]


def test_methods_of_one_seed_start_from_the_same_weights_and_clients():
    def beginning(method, seed):
        state = start(personal(method=method, seed=seed))
        rows = [each.rows.tolist() for each in state.server.federation.everyone]
        return state.server.weights.tolist(), rows, sorted(play_round(state).downloads)

    fedavg = beginning("fedavg", 1)
    assert all(beginning(method, 1) == fedavg for method in ("ditto", "fedem", "scaffold"))
    assert all(ours != theirs for ours, theirs in zip(beginning("fedavg", 2), fedavg, strict=True))
