"""Which revision of pretrained weights a run gets, records and is named by."""

import hashlib
import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

import fedcore
from fedcore import Result, UserError
from fedcore.data import pretrained
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve

COMMITS = {None: "a" * 40, "v1": "b" * 40}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Replaces the download with copies of two tiny models, and returns the folder of each."""
    transformers = pytest.importorskip("transformers")
    from huggingface_hub._local_folder import write_download_metadata

    config = transformers.BertConfig(
        vocab_size=7, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    folders = {revision: tmp_path / commit for revision, commit in COMMITS.items()}
    for folder in folders.values():
        transformers.BertModel(config).save_pretrained(folder)
        (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad")

    def snapshot_download(repository, revision, local_dir, allow_patterns):
        assert repository == "lab/small"
        for path in folders[revision].iterdir():
            shutil.copy(path, local_dir)
            write_download_metadata(local_dir, path.name, COMMITS[revision], sha256(path))

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return folders


def test_the_result_records_the_commit_of_each_revision(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    (tmp_path / "sst-2").mkdir()
    for name in ("train.tsv", "dev.tsv"):
        (tmp_path / "sst-2" / name).write_text("sentence\tlabel\n" + "good\t1\nbad\t0\n" * 20)
    for revision, commit in COMMITS.items():
        spec = {
            "dataset": "sst-2",
            "partition": {"name": "iid", "clients": 2},
            "model": {"name": "hugging-face", "repository": "lab/small", "revision": revision},
            "train": {"rounds": 1},
        }
        out = tmp_path / "runs" / commit
        fedcore.run(spec, out)
        result = Result.load(out)
        assert result.name == resolve(spec).name
        assert result.provenance["pretrained"] == {
            "repository": "lab/small",
            "revision": commit,
            "sha256": {"model.safetensors": sha256(hub[revision] / "model.safetensors")},
        }


def test_weights_put_there_by_hand_have_a_checksum_but_no_commit(hub, tmp_path):
    weights = hub["v1"] / "model.safetensors"
    store = Store(tmp_path / "cache", tmp_path / "data")
    shutil.copy(weights, store.pretrained("lab/small"))
    shutil.copytree(hub["v1"], tmp_path / "data/lab/mine")
    for name in ("lab/small", "lab/mine"):
        described = store.describe_pretrained(name)
        assert described["revision"] is None
        assert described["sha256"] == {"model.safetensors": sha256(weights)}


def test_a_copy_of_the_repository_does_not_pass_for_a_given_revision(hub, tmp_path):
    shutil.copytree(hub[None], tmp_path / "data/lab/small")
    store = Store(tmp_path / "cache", tmp_path / "data")
    assert store.has_pretrained("lab/small") and not store.has_pretrained("lab/small@v1")
    assert store.describe_pretrained("lab/small@v1")["revision"] == COMMITS["v1"]


def on_cola(revision):
    return resolve({"dataset": "cola", "model": {"name": "bert-tiny", "revision": revision}})


def test_only_a_given_revision_enters_the_runs_name():
    assert on_cola(None).name == "cola_fedavg_s0_0600879278"  # its name in the first release
    assert len({on_cola(revision).name for revision in (None, "v1", "refs/pr/2")}) == 3


@pytest.mark.parametrize("revision", ["../up", "v1/../..", "", 1.10])
def test_a_revision_must_be_a_name(revision):
    with pytest.raises(UserError, match=r"model\.revision: "):
        on_cola(revision)


def test_a_model_that_the_hub_lacks_is_not_blamed_on_the_connection(tmp_path, monkeypatch):
    def snapshot_download(*arguments, **options):
        answer = OSError()
        answer.response = SimpleNamespace(status_code=404)
        raise LocalEntryNotFoundError("not in the cache either") from answer

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    with pytest.raises(UserError, match=r"could not download lab/small \(HTTP 404\)"):
        pretrained.download("lab/small", tmp_path)
