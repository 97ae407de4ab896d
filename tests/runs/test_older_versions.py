"""Folders written before a component's definition changed. Never rewrite these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import fedcore
from fedcore import Result, UserError
from fedcore.runs.overlay import overlay

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version-1"
ADVISED = {"fltrust": {"aggregator": {"epochs": 20}}, "nbafl": {"privacy": {"original": True}}}
# The last round's test loss when version 1 ran the stopped folders' specs without a break.
FINAL_LOSS = {"fltrust": 2.2346672, "nbafl": 1.5806699}


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / name)


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("name", ["fltrust", "nbafl", "fedproc"])
def test_a_finished_run_loads_and_exports_its_weights(copy, name):
    folder = copy(f"{name}-finished")
    assert vars(Result.load(folder)) == read(folder / "result.json") | {"client_names": []}
    exported = torch.nn.utils.parameters_to_vector(fedcore.load_model(folder).parameters())
    assert torch.equal(exported, torch.load(folder / "checkpoint.pt")["model"]["weights"])


def test_fedproc_is_exported_with_the_features_that_it_was_trained_with(copy, tmp_path):
    folder, image = copy("fedproc-finished"), torch.ones(1, 1, 8, 8)
    _, logits = fedcore.load_model(folder)(image)
    # As the model that version 1 exported gave them.
    assert logits[0, :3].tolist() == pytest.approx([0.1889, -0.1160, -0.2048], abs=1e-4)
    fedcore.run(read(folder / "spec.json"), tmp_path / "new")
    features, _ = fedcore.load_model(tmp_path / "new")(image)
    assert features.norm().item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fltrust-finished", "FLTrust: the server now takes .* `aggregator.epochs` to 20"),
        ("fltrust-stopped", "FLTrust: the server now takes .* `aggregator.epochs` to 20"),
        ("nbafl-finished", "NbAFL: its default is now .* `privacy.original` to true"),
        ("nbafl-stopped", "NbAFL: its default is now .* `privacy.original` to true"),
        ("fedproc-finished", "FedProc: its features now .* only the fedcore that began this run"),
    ],
)
def test_the_same_spec_is_told_which_definition_changed(copy, name, message):
    folder = copy(name)
    before = contents(folder)
    with pytest.raises(UserError, match=message):
        fedcore.run(read(folder / "spec.json"), folder)
    assert contents(folder) == before


def test_another_spec_is_not_taken_for_an_older_version(copy):
    folder = copy("fltrust-stopped")
    with pytest.raises(UserError, match="holds another run"):
        fedcore.run(read(folder / "spec.json") | {"seed": 1}, folder)


@pytest.mark.parametrize("spelled_out", [False, True])
@pytest.mark.parametrize("name", ADVISED)
def test_a_stopped_run_goes_on_with_the_advised_option_or_its_full_spec(copy, name, spelled_out):
    folder = copy(f"{name}-stopped")
    stored = torch.load(folder / "checkpoint.pt")
    if spelled_out:
        spec = read(folder / "full-spec.json")
    else:
        spec = overlay(read(folder / "spec.json"), ADVISED[name])
    result = fedcore.run(spec, folder)
    assert result.name == stored["run"] and result.history[:2] == stored["history"]
    assert result.history[2]["loss"] == pytest.approx(FINAL_LOSS[name], rel=1e-5)


@pytest.mark.parametrize("name", ADVISED)
def test_a_finished_runs_own_spec_still_finds_it(copy, name):
    folder = copy(f"{name}-finished")
    stored = read(folder / "result.json")
    assert vars(fedcore.run(stored["spec"], folder)) == stored | {"client_names": []}
