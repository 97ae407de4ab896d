import json
from dataclasses import replace

import pytest

import fedcore
from fedcore import Result, UserError
from fedcore.runs import setup
from fedcore.runs.resolve import resolve
from fedcore.runs.search_space import candidates
from fedcore.runs.tuning import tuned
from tests.helpers import small
from tests.simulation.test_resume import PowerCutError

TUNED = {"protocol": "pfl", "dataset": "optdigits", "tune": True}
RATES = [0.01 * k for k in range(1, 21)]
CURVES = TUNED | {
    "train": {"rounds": 45, "eval_every": 1},
    "tune": {"trials": 20, "space": {"train.lr": RATES}},
}


def test_each_method_gets_the_same_number_of_trials_from_its_own_space():
    spaces = {m: resolve(TUNED | {"method": m}).tune for m in ("fedavg", "ditto-fedopt", "pfedme")}
    assert set(spaces["ditto-fedopt"].space) == {
        "train.lr",
        "train.epochs",
        "ditto.lam",
        "fedopt.server_lr",
    }
    assert [len({str(c) for c in candidates(tune)}) for tune in spaces.values()] == [10] * 3
    assert resolve({"dataset": "cora", "tune": True}).tune.space["train.epochs"] == [1, 3, 6]


def test_what_the_spec_sets_is_not_searched():
    given = TUNED | {"method": {"name": "ditto", "lam": 3}, "train": {"steps": 4}}
    assert list(resolve(given).tune.space) == ["train.lr"]


def test_a_key_for_another_cell_of_a_study_is_left_out():
    space = {
        "train.lr": [0.01, 0.1],
        "ditto.lam": [1, 2],
        "aggregator.tau": [1, 2],
        "method.mu": [1],
    }
    assert len(candidates(resolve(TUNED | {"tune": {"space": space}}).tune)) == 2
    other = TUNED | {"method": "ditto", "aggregator": "centred-clipping", "tune": {"space": space}}
    assert len(candidates(resolve(other).tune)) == 8


def test_the_seeds_share_one_search_and_a_spec_names_its_own():
    first, second, longer = (
        resolve(TUNED | k) for k in ({}, {"seed": 2}, {"tune": {"trials": 11}})
    )
    assert first.search.name == second.search.name != longer.search.name
    assert len({first.name, second.name, longer.name, resolve(TUNED | {"tune": False}).name}) == 4
    assert resolve(first.to_dict()).name == first.name


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (small(tune=True), "only `protocol: pfl`"),
        (TUNED | {"tune": {"trails": 3}}, "did you mean 'trials'"),
        (TUNED | {"tune": {"space": {"lr": [1]}}}, "'lr' names no single option"),
        (
            TUNED | {"tune": {"space": {"train.lr": [-1]}}},
            "tune.space: train.lr: should be greater",
        ),
    ],
)
def test_a_mistake_in_a_search_is_named(given, message):
    with pytest.raises(UserError, match=message):
        resolve(given)


class Curves:
    """Stands in for training: validation is best at rate 0.12, and rate 0.2 diverges."""

    def __init__(self, cut_at=None):
        self.rounds, self.cut_at = 0, cut_at

    def __call__(self, spec, folder, on_round):
        for round in range(1, spec.train.rounds + 1):
            self.rounds += 1
            if self.rounds == self.cut_at:
                raise PowerCutError
            row = {"round": round, "validation-accuracy": round - abs(spec.train.lr - 0.12)}
            on_round(row | {"weighted-accuracy": -spec.train.lr})
        status, metrics = ("diverged", {}) if spec.train.lr == 0.2 else ("completed", row)
        return Result(spec.name, {}, status, metrics, [], [], "", {})


@pytest.mark.slow
def test_hyperband_prunes_and_the_best_validation_score_wins(tmp_path):
    train, spec = Curves(), resolve(CURVES)
    winner = tuned(spec, tmp_path, train)
    assert (winner.train.lr, winner.name, winner.tune) == (0.12, spec.name, None)
    trials = json.loads((tmp_path / "search.json").read_text())["trials"]
    lengths = {len(each["reports"]) for each in trials if each["state"] == "pruned"}
    assert 5 in lengths and lengths <= {5, 15, 45} and train.rounds < 20 * 45
    assert tuned(replace(spec, seed=3), tmp_path, None).train.lr == 0.12  # no search again


@pytest.mark.slow
@pytest.mark.parametrize("cut_at", [3, 300])
def test_a_search_that_is_cut_off_ends_as_an_unbroken_one(tmp_path, cut_at):
    spec, whole, rest = resolve(CURVES), Curves(), Curves()
    tuned(spec, tmp_path / "whole", whole)
    with pytest.raises(PowerCutError):
        tuned(spec, tmp_path / "cut", Curves(cut_at))
    tuned(spec, tmp_path / "cut", rest)
    assert (tmp_path / "cut/search.json").read_text() == (
        tmp_path / "whole/search.json"
    ).read_text()
    assert rest.rounds <= whole.rounds - cut_at + 45


def test_the_winner_is_trained_and_test_labels_have_no_say(tmp_path, monkeypatch):
    space = {"train.lr": [1e-4, 0.3], "ditto.lam": [0.1]}
    spec = TUNED | {"method": "ditto", "train": {"rounds": 5}, "tune": {"space": space}, "seed": 2}
    result, distribute_data = fedcore.run(spec, tmp_path / "true"), setup.distribute_data
    assert result.spec["train"]["lr"] == 0.3 and result.name == resolve(spec).name
    assert result.provenance["warnings"] == ["Best of 2 trials: lam 0.1, lr 0.3."]
    assert fedcore.run(result.spec).weights_sha256 == result.weights_sha256
    assert len(fedcore.load_results(tmp_path)["run"].unique()) == 1

    def relabelled(*arguments):
        held = distribute_data(*arguments)
        return held._replace(tests=[replace(t, labels=(t.labels + 1) % 10) for t in held.tests])

    monkeypatch.setattr(setup, "distribute_data", relabelled)
    fedcore.run(spec, tmp_path / "false")
    true, false = (
        (tmp_path / name / "search/search.json").read_text() for name in ("true", "false")
    )
    assert true == false
