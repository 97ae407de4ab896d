"""The clients' own state: on disk past a budget, and written once."""

import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.core import client_store
from fedcore.core.client_store import ClientStore
from tests.helpers import CPU, NORMALISED, personal, played, small, start
from tests.simulation.test_resume import assert_resumes_exactly, interrupted, timeless


def files(folder):
    return {path.name: path.stat().st_size for path in folder.glob("*.vectors")}


def test_state_is_made_on_first_use():
    state = start(personal(method="ditto"))
    assert not state.memories and len(played(state).memories) == 4


def test_the_oldest_vectors_spill_and_come_back_whole(tmp_path):
    store = ClientStore(CPU, tmp_path, megabytes=1)
    kinds = {
        "flag": torch.tensor(True),
        "none": torch.empty(0),
        "ids": torch.arange(6).view(2, 3).T,
    }
    given = [kinds | {"w": torch.randn(100_000)} for _ in range(5)]
    memories = [store.updated(None, vectors) for vectors in given]
    assert [each.entries["w"].tensor is None for each in memories] == [True] * 3 + [False] * 2
    for memory, vectors in zip(memories, given, strict=True):
        torch.testing.assert_close(dict(memory), vectors, rtol=0, atol=0)
    del memories, memory
    store.sweep()
    assert not files(tmp_path)


def test_a_row_does_not_keep_its_matrix():
    memory = ClientStore(CPU, None, 1).updated(None, {"w": torch.zeros(50, 3)[0]})
    assert memory["w"].untyped_storage().nbytes() == 12


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ditto-fedbn", "fedem-fedbn", "isolated", "scaffold"])
def test_the_budget_changes_no_number(method, tmp_path):
    train = {"rounds": 4, "steps": 2, "eval_every": 2, "sample_rate": 1}
    spec = personal(method=method, model=NORMALISED, train=train, partition={"clients": 3})
    assert timeless(fedcore.run(spec, state_mb=0)) == timeless(fedcore.run(spec))
    assert_resumes_exactly(spec, tmp_path, state_mb=0)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["checkpoint.pt", "result.json"]


def test_a_checkpoint_writes_only_the_clients_that_trained(tmp_path, monkeypatch):
    monkeypatch.setattr(client_store, "_FILE_BYTES", 1)
    spec, model = personal(method="ditto", train={"rounds": 30, "sample_rate": 0.25}), 9610 * 4
    interrupted(spec, tmp_path, after=19)
    before = files(tmp_path / "clients")
    interrupted(spec, tmp_path, after=20)
    after = files(tmp_path / "clients")
    assert sum(before.values()) == sum(after.values()) == 8 * model
    assert sum(after[name] for name in after.keys() - before.keys()) == 2 * model
    # It holds the shared model of the last round and of the best one, and no client's.
    assert (tmp_path / "checkpoint.pt").stat().st_size // model == 2


@pytest.mark.parametrize("damage", ["unlink", "truncate"])
def test_a_damaged_file_of_vectors_is_reported(tmp_path, damage):
    interrupted(personal(method="ditto"), tmp_path, after=1)
    (path,) = (tmp_path / "clients").iterdir()
    path.unlink() if damage == "unlink" else path.write_bytes(b"short")
    with pytest.raises(UserError, match="vectors: the file is damaged"):
        fedcore.run(personal(method="ditto"), tmp_path)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    spec, path = small(method="scaffold"), tmp_path / "checkpoint.pt"
    interrupted(spec, tmp_path, after=2)
    stored = torch.load(path)
    memories = ClientStore(CPU, tmp_path / "clients", 1).restored(stored["clients"])
    del stored["siblings"], stored["judge"]
    torch.save(stored | {"format": 1, "clients": {k: dict(m) for k, m in memories.items()}}, path)
    for file in (tmp_path / "clients").iterdir():
        file.unlink()
    assert timeless(fedcore.run(spec, tmp_path)) == timeless(fedcore.run(spec))


@pytest.mark.parametrize(
    "changes",
    [
        {"devices": "unequal"},
        {"privacy": "nbafl"},
        {"privacy": {"name": "nbafl", "original": True}},
    ],
    ids=str,
)
def test_the_clock_and_the_noise_resume_exactly(changes, tmp_path):
    assert_resumes_exactly(personal(train={"rounds": 6, "eval_every": 1}, **changes), tmp_path)


def test_a_users_own_files_in_the_folder_are_left_alone(tmp_path):
    (tmp_path / "clients").mkdir()
    (tmp_path / "clients/a.csv").write_text("mine")
    fedcore.run(personal(method="ditto"), tmp_path, state_mb=0)
    assert [path.name for path in (tmp_path / "clients").iterdir()] == ["a.csv"]
