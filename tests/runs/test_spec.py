import json
import subprocess
import sys

import pytest

from fedcore import UserError
from fedcore.methods.fedprox import FedProx
from fedcore.runs.resolve import load_spec, resolve
from tests.helpers import small


def written(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "run.yaml"
    path.write_bytes(text.encode(encoding))
    return path


def test_the_protocol_supplies_all_but_the_dataset():
    spec = resolve({"dataset": "mnist"}).to_dict()
    assert (spec["model"]["name"], spec["method"]["name"]) == ("simple-cnn", "fedavg")
    assert (spec["partition"]["clients"], spec["partition"]["beta"]) == (10, 0.5)
    published = {"rounds": 100, "epochs": 10, "batch_size": 64, "lr": 0.01, "momentum": 0.9}
    published |= {"weight_decay": 1e-5, "augment": True, "drop_last": True, "sample_rate": 1}
    assert published.items() <= spec["train"].items()


def test_later_defaults_win_and_the_user_wins_over_all():
    assert resolve({"dataset": "optdigits"}).model.name == "mlp"
    assert resolve({"dataset": "optdigits", "model": "linear"}).model.name == "linear"
    assert resolve({"dataset": "usps", "method": "scaffold"}).train.momentum == 0
    asked = {"dataset": "usps", "method": "scaffold", "train": {"momentum": 0.5}}
    assert resolve(asked).train.momentum == 0.5


@pytest.mark.parametrize(
    ("key", "one", "other"),
    [
        ("dataset", "CIFAR_10", {"name": "cifar10"}),
        ("method", "Fed-Prox", {"name": "fedprox", "mu": 0.01}),
        ("method", "scaffold+FedProx", ["fedavg", "fedprox", {"name": "scaffold"}]),
        ("aggregator", "trim-median", "Trimmed Mean"),
        ("attack", {"name": "min-sum", "ratio": 0}, "none"),
        ("attack", {"name": "none", "ratio": 0.4}, None),
        ("train", {"lr": 1}, {"lr": 1.0}),
        ("train", {"lr": "1e-3"}, {"lr": 0.001}),
    ],
)
def test_spellings_of_one_run_share_a_name(key, one, other):
    assert resolve(small(**{key: one})).name == resolve(small(**{key: other})).name


def test_every_change_renames_the_run(monkeypatch):
    changes = [
        {},
        {"seed": 1},
        {"method": "fedprox"},
        {"method": {"name": "fedprox", "mu": 0}},
        {"partition": {"beta": 0.3}},
        {"partition": {"seed": 0}},
        {"model": {"name": "mlp", "hidden": [8]}},
        {"train": {"augment": True}},
        {"aggregator": "krum"},
        {"aggregator": {"name": "krum", "f": 0}},
        {"aggregator": "krum", "attack": {"name": "none", "ratio": 0.2}},
        {"attack": "min-sum"},
    ]
    hashes = {resolve(small(**change)).hash for change in changes}
    assert len(hashes) == len(changes)
    monkeypatch.setattr(FedProx, "version", FedProx.version + 1)
    assert resolve(small(method="fedprox")).hash not in hashes
    assert resolve(small()).hash in hashes


def test_a_resolved_spec_resolves_to_itself():
    spec = resolve(small(method="fedprox-scaffold", aggregator="rfa", attack="pair-flipping"))
    assert resolve(json.loads(json.dumps(spec.to_dict()))) == spec


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_exponent_in_yaml_is_a_number(tmp_path, encoding):
    spec = load_spec(written(tmp_path, "dataset: usps\r\ntrain: {lr: 1e-3}\r\n", encoding))
    assert spec.train.lr == 0.001
    assert spec.name == resolve({"dataset": "usps", "train": {"lr": 0.001}}).name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: fedprx", "method: unknown name 'fedprx'; did you mean 'fedprox'"),
        ("method: {name: fedprox, muu: 1}", "method.muu: not an option.*'mu'"),
        ("method: fedprox-fedprox", "named twice"),
        ("method: []", "method: expected a name"),
        ("agregator: mean", "agregator: unknown key; did you mean 'aggregator'"),
        ("lr: 0.1", "lr: unknown key; move it under `train`"),
        ("train: {round: 3}", "train.round: unknown key; did you mean 'rounds'"),
        ("train: {lr: -1}", "train.lr: should be greater than 0"),
        ("train: {lr: .nan}", "train.lr: should be a finite number"),
        ("train: {rounds: yes}", "train.rounds: should be a number"),
        ("train: {rounds: 2.5}", "train.rounds: should be a valid integer"),
        ("train: fast", "train: expected a mapping"),
        ("seed: -1", "seed: should be greater"),
        ("protocol: art", "protocol: unknown name 'art'"),
        ("attack: {ratio: 0.2}", "attack: expected a name"),
        ("attack: {name: min-sum, ratio: 20}", "attack.ratio: should be less than 1"),
        (
            "attack: {name: min-sum, ratio: 0.05}",
            "attack.ratio: 0.05 of 10 clients is less than one",
        ),
        ("partition: {name: iid, beta: 1}", "partition.beta: unknown key"),
        ("partition: {name: iid, clients: 8000}", "8000 clients cannot share 7291"),
        ("seed: 1\nseed: 2", "line 3: the key 'seed' is repeated"),
        ("train: {lr: 1\nseed: 2", "line 3: .* from line 2"),
        ("seed: 2024-13-45", "put the value in quotes"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_mend(tmp_path, text, message):
    with pytest.raises(UserError, match=f"run.yaml: .*{message}"):
        load_spec(written(tmp_path, f"dataset: usps\n{text}\n"))


@pytest.mark.parametrize(("text", "message"), [("", "key: value"), ("seed: 1", "dataset: missing")])
def test_a_spec_needs_a_dataset(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_spec(written(tmp_path, text))


def test_planning_and_reporting_do_not_import_torch():
    code = (
        "import sys, fedcore.cli, fedcore.studies.plan, fedcore.report.figures\n"
        "from fedcore.runs.resolve import resolve\n"
        "resolve({'dataset': 'mnist', 'method': 'scaffold', 'attack': 'min-sum'})\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
