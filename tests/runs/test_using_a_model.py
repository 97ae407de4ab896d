"""Predicting with a finished run, going on from it, and partitions in files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fedcore
from fedcore import Result, UserError
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.dataset import Dataset
from fedcore.core.part import Part
from fedcore.data.store import Store
from fedcore.runs.export import export_model
from fedcore.runs.overlay import overlay
from fedcore.runs.partition_table import partition_table
from fedcore.runs.resolve import resolve
from fedcore.simulation import finished
from tests.helpers import NORMALISED, command, personal, played, small, start
from tests.project import ROOT

VISITS = {"name": "table", "path": "visits.csv", "label": "outcome", "client": "hospital"}
SHORT = {"rounds": 3, "epochs": 1}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/visits.csv", tmp_path)


def flat(module):
    return torch.nn.utils.parameters_to_vector(module.parameters())


def test_the_command_predicts_raw_rows_without_the_training_data(tmp_path, monkeypatch):
    result = fedcore.run({"dataset": VISITS | {"test": "visits.csv"}, "train": SHORT}, "run")
    rows = pd.read_csv("visits.csv", keep_default_na=False)
    rows.iloc[:, ::-1].drop(columns="outcome").to_csv("new.csv", sep=";", index=False)
    (tmp_path / "visits.csv").unlink()
    monkeypatch.setenv("FEDCORE_CACHE", "empty")
    assert command("predict", "run", "new.csv", "--out", "out.csv").returncode == 0
    found = pd.read_csv("out.csv")
    assert list(found) == [
        "file",
        "line",
        "client",
        "predicted",
        *(f"probability {name}" for name in sorted(set(rows["outcome"]))),
    ]
    accuracy = 100 * (found["predicted"] == rows["outcome"]).mean()
    assert accuracy == pytest.approx(result.history[-1]["accuracy"])

    with pytest.raises(UserError, match="the model needs the column 'ward'"):
        fedcore.predict("run", rows.drop(columns="ward"))
    with pytest.raises(UserError, match="line 1: 'old' is not a number"):
        fedcore.predict("run", rows.assign(age="old"))
    with pytest.raises(UserError, match="`keep_personal: true`"):
        fedcore.predict("run", "new.csv", client="007")


def test_images_are_predicted_from_files_and_from_arrays(tmp_path):
    result = fedcore.run(small(), "run")
    test = Store.open().prepare(Dataset.parse("optdigits")).test
    found = fedcore.predict("run", test.inputs)
    right = found["predicted"].astype(int) == test.labels
    assert 100 * right.mean() == pytest.approx(result.history[-1]["accuracy"])
    (tmp_path / "new").mkdir()
    for k in range(3):
        Image.fromarray(test.inputs[k, 0]).save(f"new/{k}.png")
    from_files = fedcore.predict("run", "new")
    np.testing.assert_allclose(from_files["probability 3"], found["probability 3"][:3], rtol=1e-5)
    assert fedcore.predict("run", "new/2.png")["predicted"][0] == found["predicted"][2]


def test_export_gives_the_reported_round_and_each_clients_own_model(tmp_path):
    train = {"rounds": 12, "lr": 1, "eval_every": 1, "patience": None, "unseen": 0}
    given = {"protocol": "pfl", "dataset": VISITS, "method": "fedper", "train": train}
    result = fedcore.run(given | {"keep_personal": True}, "run")
    best = int(result.metrics["best-round"])
    state = played(start(given), best)
    assert best < 12 and torch.equal(flat(fedcore.load_model("run")), state.server.weights)
    own = state.held(result.client_names.index("St Mary")).server.weights
    assert torch.equal(flat(fedcore.load_model("run", client="st mary")), own)
    about = json.loads(
        export_model(tmp_path / "run", tmp_path / "m.pt", Store.open(), 0, "NA").read_text()
    )
    assert (about["round"], about["client"]) == (best, "NA")
    with pytest.raises(UserError, match="no model of 'St Marie'"):
        fedcore.load_model("run", client="St Marie")


@pytest.mark.parametrize("protocol", ["atr", "pfl"])
def test_a_written_partition_gives_the_same_run(protocol):
    given = {
        "protocol": protocol,
        "dataset": VISITS,
        "partition": {"name": "dirichlet", "clients": 4},
        "train": SHORT,
    }
    table = partition_table(resolve(given), Store.open())
    lines = pd.read_csv("visits.csv").index + 2
    assert (lines[table["sample"]] == table["line"]).all()
    table.assign(client="site " + table["client"]).to_csv("split.csv", index=False)
    again = fedcore.run(given | {"partition": {"name": "file", "path": "split.csv"}})
    assert again.weights_sha256 == fedcore.run(given).weights_sha256
    assert again.client_names == [f"site {k}" for k in range(4)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,a\n0,b", "line 3: its sample is listed before"),
        ("0,a\n1.5,b", "line 3: its sample is no whole number"),
        ("0,a\n1,", "line 3: it has no client"),
        ("0,a\n9999,b", "names the sample 9999, and the data has 1797"),
        ("0,a\n1796,b", "trains on samples of the test set"),
    ],
)
def test_a_faulty_partition_file_is_refused(tmp_path, rows, message):
    (tmp_path / "p.csv").write_text(f"sample,client\n{rows}\n")
    with pytest.raises(UserError, match=message):
        fedcore.run(small(partition={"name": "file", "path": "p.csv"}))


def test_a_run_starts_from_a_run_or_its_export_and_keeps_its_scaling(tmp_path):
    fedcore.run({"dataset": VISITS, "train": SHORT}, "first")
    export_model(tmp_path / "first", tmp_path / "m.pt", Store.open())
    rows = pd.read_csv("visits.csv", keep_default_na=False)
    rows[rows["ward"] != "general"].to_csv("later.csv", index=False)
    later = {"dataset": VISITS | {"path": "later.csv"}, "train": {"rounds": 1, "lr": 1e-12}}
    expected = fedcore.predict("first", "visits.csv").iloc[:, -1]
    for source in ("first", "m.pt"):
        fedcore.run(later | {"start": source}, f"from-{source}")
        found = fedcore.predict(f"from-{source}", "visits.csv").iloc[:, -1]
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    name = resolve(later | {"start": "first"}).name
    shutil.move("first", "moved")
    assert resolve(later | {"start": "moved"}).name == name != resolve(later).name
    with pytest.raises(UserError, match=r"start: the model's 'body\.1\.weight' has the shape"):
        fedcore.run(small(start="moved"))
    with pytest.raises(UserError, match="holds no weights"):
        fedcore.run(small(start="visits.csv"))


def test_a_frozen_body_keeps_the_weights_that_it_started_from():
    fedcore.run(small(model=NORMALISED), "first")
    pixels = Store.open().prepare(Dataset.parse("optdigits")).train
    given = small(model=NORMALISED | {"freeze_body": True}, start="first")
    given["dataset"] = {"x": pixels.inputs, "y": pixels.labels % 2}
    result = fedcore.run(given, "second")
    assert "so the head is new" in result.provenance["warnings"][0]
    first = fedcore.load_model("first").body.state_dict()
    shutil.rmtree("first")
    second = fedcore.load_model("second")
    assert all(
        torch.equal(first[name], x)
        for name, x in second.body.state_dict().items()
        if x.is_floating_point()
    )
    assert result.history[0]["upload-bytes"] == len(result.client_sizes) * 4 * len(
        flat(second.head)
    )


def test_group_norm_leaves_no_statistics_and_allows_dp_sgd():
    given = small(model=NORMALISED | {"group_norm": True}, train={"rounds": 1})
    assert not len(start(given).server.statistics)
    plain, usual = (fedcore.run(given, trainer=name).metrics["loss"] for name in ("plain", "auto"))
    assert plain == pytest.approx(usual, rel=1e-4)
    assert resolve(given | {"privacy": "dp-sgd"})
    with pytest.raises(UserError, match="mlp has no BatchNorm"):
        resolve(small(model={"name": "mlp", "group_norm": True}))


@pytest.mark.parametrize(
    "model",
    [
        {"name": "resnet-18", "stem": "standard"},
        {"name": "torchvision", "source": "resnet18", "size": 32},
    ],
)
def test_pretrained_weights_by_name_fill_the_body(tmp_path, monkeypatch, model):
    import torchvision

    safetensors = pytest.importorskip("safetensors.torch")
    theirs = torchvision.models.resnet18()
    (folder := tmp_path / "lab/net").mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    safetensors.save_file(theirs.state_dict(), folder / "model.safetensors")
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(theirs.state_dict(), tmp_path / "hub/checkpoints/resnet18-f37072fd.pth")
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    for weights in ("lab/net", "IMAGENET1K_V1"):
        ours = start(small(model=model | {"weights": weights})).server.weights
        assert torch.equal(ours[:-5130], flat(theirs)[:-513_000])
    with pytest.raises(UserError, match="torchvision has no 'IMAGENET' for resnet18"):
        resolve(small(model=model | {"weights": "IMAGENET"}))


def with_rounds(given, rounds):
    return overlay(given, {"train": {"rounds": rounds}})


def outcome(result):
    clocks = ("seconds", "memory-mb")
    return (
        result.weights_sha256,
        result.per_client,
        {k: v for k, v in result.metrics.items() if not k.endswith(clocks)},
    )


@pytest.mark.parametrize(
    "given",
    [
        small(method="scaffold", train={"sample_rate": 0.5}),
        {"dataset": VISITS, "train": {"eval_every": 3, "epochs": 1}},
        {
            "protocol": "pfl",
            "dataset": VISITS,
            "method": "ditto",
            "keep_personal": True,
            "train": {"eval_every": 2},
        },
    ],
    ids=["scaffold", "atr by client", "ditto"],
)
def test_raising_the_rounds_continues_to_the_same_result(tmp_path, given):
    short = fedcore.run(with_rounds(given, 4), "run")
    longer = fedcore.run(with_rounds(given, 6), "run")
    assert longer.history[:4] == short.history  # with their times, so they were not played again
    assert outcome(longer) == outcome(fedcore.run(with_rounds(given, 6)))
    assert Result.load(tmp_path / "run/rounds-4") == short and fedcore.load_model("run/rounds-4")


def test_a_workflows_run_is_continued_from_the_one_beside_it():
    names = [resolve(with_rounds(small(), rounds)).name for rounds in (2, 3)]
    short = fedcore.run(with_rounds(small(), 2), f"runs/{names[0]}")
    longer = fedcore.run(with_rounds(small(), 3), f"runs/{names[1]}")
    assert longer.history[:2] == short.history and names[0] in longer.provenance["continued"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (
            small(train={"schedule": "cosine"}),
            "the schedule cosine depends on the number of rounds",
        ),
        (personal(train={"eval_every": 2}), "would not score its last round"),
        (small(method="scaffold"), "its last state was not kept"),
    ],
)
def test_a_run_that_cannot_be_continued_says_why_and_stays(tmp_path, monkeypatch, given, reason):
    monkeypatch.setattr(finished, "MOST_STATE_BYTES", 100_000)
    short = fedcore.run(with_rounds(given, 3), "run")
    with pytest.raises(UserError, match=f"with 3 rounds, which cannot be continued, as .*{reason}"):
        fedcore.run(with_rounds(given, 4), "run")
    assert Result.load(tmp_path / "run") == short


@pytest.mark.slow
def test_every_component_is_continued_exactly_or_not_at_all(tmp_path):
    continued = 0
    for base in (Part, Aggregator, Attack):
        for name, component in base.registered().items():
            usual = personal if getattr(component, "personal", False) else small
            given = usual(**{base.kind: name}, train={"steps": 1, "eval_every": 1})
            folder = tmp_path / base.kind / name
            try:
                fedcore.run(with_rounds(given, 2), folder)
                longer = fedcore.run(with_rounds(given, 4), folder)
            except UserError:
                continue
            assert outcome(longer) == outcome(fedcore.run(with_rounds(given, 4))), name
            continued += 1
    assert continued > 50
