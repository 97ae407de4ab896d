"""Each reader takes its upstream archive as it is, and refuses values that it would garble."""

import bz2
import gzip
import io
import json
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

import fedcore
from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.data import folders, formats
from fedcore.data.store import Store
from tests.stand_ins import WRITERS, leaf_shard, write_stand_ins, write_tar, write_zip

# The samples that each stand-in was written with.
SAMPLES = {
    "mnist": 3000 + 200,
    "fashion-mnist": 3000 + 200,
    "usps": 2000 + 200,
    "svhn": 5200 + 200,
    "syn": 10 * (40 + 5),
    "cifar-10": 5000 + 1000,
    "cifar-100": 2000 + 200,
    "tiny-imagenet": 200 * (5 + 1),
    "office-caltech": 4 * 10 * 10,
    "pacs": 4 * 7 * 12,
    "office31": 3 * 31 * 3,
    "office-home": 4 * 65 * 3,
    "femnist": 200 * 10,
    "twitter": np.random.default_rng(0).geometric(0.55, size=13_203).sum(),
    "cola": 1500 + 300,
    "sst-2": 1500 + 300,
    "cora": 2500,
    "citeseer": 3000,
    "pubmed": 16_500,
    "movielens-100k": 200 * 20,
    "movielens-1m": 1000 * 20,
    "movielens-10m": 1000 * 20,
    "heart-disease": 4 * (60 - 9),  # rows without a cholesterol value are left out
    "gsm8k": 100 + 20,
    "svamp": 100 + 30,
    "prontoqa": 100,
    "proofwriter": 60 + 20 + 20,
}
QUICK = ("twitter", "office31", "movielens-10m")


def prepared(tmp_path, dataset):
    store = Store.open(tmp_path / "cache", tmp_path / "data")
    return store.prepare(Dataset.parse(dataset).settled(32))


def made(tmp_path, name):
    (folder := tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
    return folder


def test_every_download_has_a_stand_in():
    downloads = {name for name, each in Dataset.registered().items() if each.checksums}
    assert downloads | {"syn"} == set(SAMPLES) == set(WRITERS) - {"glove"}


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SAMPLES]
)
def test_an_upstream_archive_is_read_packed_and_as_a_file_manager_unpacks_it(tmp_path, name):
    write_stand_ins(tmp_path / "data", [name, "glove", "gsm8k"])
    assert set(Dataset.parse(name).checksums) <= {p.name for p in made(tmp_path, name).iterdir()}
    packed = prepared(tmp_path, name)
    assert len(packed.labels) == SAMPLES[name]
    if packed.train.inputs.ndim == 4:
        # An image lies within 64 grey levels of its class's pattern, so a wrong label would show.
        images = np.concatenate([packed.train.inputs, packed.test.inputs]).astype(float)
        for label in np.unique(packed.labels):
            assert images[packed.labels == label].std(0).mean() < 25

    for archive in [*tmp_path.glob("data/*/*.zip"), *tmp_path.glob("data/*/*.tar.gz")]:
        target = archive.with_name(archive.name.removesuffix(".zip").removesuffix(".tar.gz"))
        options = {} if archive.suffix == ".zip" else {"filter": "data"}
        shutil.unpack_archive(archive, target, **options)
        archive.unlink()
    shutil.rmtree(tmp_path / "cache")
    assert prepared(tmp_path, name).fingerprint == packed.fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "clients"),
    [
        ({"dataset": "femnist", "model": "linear"}, 200),
        ({"dataset": "cifar-10", "protocol": "pfl", "model": "linear"}, 100),
        ({"dataset": "office31", "model": "simple-cnn"}, 3),
        ({"dataset": "movielens-10m"}, 1000),
    ],
)
def test_a_stand_in_has_enough_for_the_papers_partition(tmp_path, monkeypatch, spec, clients):
    write_stand_ins(tmp_path, [spec["dataset"]])
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    monkeypatch.setenv("FEDCORE_CACHE", str(tmp_path / "cache"))
    result = fedcore.run(spec | {"train": {"rounds": 1, "steps": 1}})
    assert len(result.client_sizes) == clients and min(result.client_sizes) > 0


def test_json_files_beside_the_users_are_not_taken_for_users(tmp_path):
    users = leaf_shard({"a": ([[1] * 784], [3])})
    others = {"embs.json": "{}", "meta.json": "[]", "__MACOSX/all_data/._all_data_0.json": "?"}
    archive = made(tmp_path, "femnist") / "femnist_all_data.zip"
    write_zip(archive, others | {"all_data/all_data_0.json": users})
    data = prepared(tmp_path, "femnist")
    assert data.labels.tolist() == [3] and "from 1 files" in data.difference
    write_zip(archive, {"embs.json": "{}"})
    with pytest.raises(UserError, match="holds no JSON file of users"):
        prepared(tmp_path, "femnist")


def write_femnist(tmp_path, pixels):
    image = [*pixels, *[pixels[-1]] * (784 - len(pixels))]
    (made(tmp_path, "femnist") / "all_data_0.json").write_text(leaf_shard({"a": ([image], [0])}))


@pytest.mark.parametrize(
    "pixels", [[0, 1 / 255, 0.2, 1.0000001], [0, 1, 51, 255], [0.0, 1.0, 51.0, 255.0]], ids=str
)
def test_femnist_is_the_same_on_either_scale(tmp_path, pixels):
    write_femnist(tmp_path, pixels)
    assert prepared(tmp_path, "femnist").train.inputs[0, 0, 0, :4].tolist() == [0, 1, 51, 255]


@pytest.mark.parametrize("pixels", [[-1, 1], [0, 256], [0.5, 2.8], [np.nan, 1]], ids=str)
def test_femnist_on_another_scale_is_refused(tmp_path, pixels):
    write_femnist(tmp_path, pixels)
    with pytest.raises(UserError, match=r"all_data_0\.json: cannot be read \(its pixels run from"):
        prepared(tmp_path, "femnist")


def test_other_readers_refuse_pixels_out_of_range_too(tmp_path):
    (tmp_path / "usps").write_text("1 1:255\n")
    with pytest.raises(UserError, match="outside -1 to 1"):
        formats.read_libsvm_digits(tmp_path / "usps", 16)
    savemat(tmp_path / "svhn.mat", {"X": np.full((32, 32, 3, 2), 0.5), "y": [[1], [2]]})
    with pytest.raises(UserError, match=r"pixels run from 0\.5"):
        formats.read_mat_digits(tmp_path / "svhn.mat")
    batch = pickle.dumps({"data": np.full((1, 3072), 300), "labels": [1]})
    with pytest.raises(ValueError, match="pixels run from 300"):
        formats.read_cifar_batch(batch, "test_batch", fine=False)


def test_cifar_is_read_when_the_browser_has_decompressed_it(tmp_path):
    write_stand_ins(tmp_path / "data", ["cifar-100"])
    (path,) = made(tmp_path, "cifar-100").iterdir()
    path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    path.unlink()
    assert len(prepared(tmp_path, "cifar-100").labels) == SAMPLES["cifar-100"]


def test_a_compressed_tar_file_is_decompressed_once_in_whatever_order_it_is_read(
    tmp_path, monkeypatch
):
    members = {f"a/{number:03}.png": json.dumps([number] * 999).encode() for number in range(100)}
    write_tar(path := tmp_path / "images.tar.gz", members)
    size, counts, read = len(gzip.decompress(path.read_bytes())), [], gzip._GzipReader.read

    def counting(self, *arguments):
        counts.append(len(content := read(self, *arguments)))
        return content

    monkeypatch.setattr(gzip._GzipReader, "read", counting)
    with folders.opened([path]) as tree:
        assert {str(each): tree.read(each) for each in tree.paths} == members
    assert sum(counts) == size


def test_a_tar_file_of_images_writes_nothing_and_follows_only_its_own_hard_links(tmp_path):
    with tarfile.open(path := tmp_path / "images.tar", "w") as archive:
        for name in ("a/file.png", "../outside.png"):
            (header := tarfile.TarInfo(name)).size = 2
            archive.addfile(header, io.BytesIO(b"ok"))
        for name, kind, target in [
            ("a/same.png", tarfile.LNKTYPE, "a/file.png"),
            ("a/hard.png", tarfile.LNKTYPE, str(path)),
            ("a/soft.png", tarfile.SYMTYPE, str(path)),
        ]:
            header = tarfile.TarInfo(name)
            header.type, header.linkname = kind, target
            archive.addfile(header)
    with folders.opened([path]) as tree:
        found = {str(each): tree.read(each) for each in tree.paths}
    assert found == {"a/file.png": b"ok", "a/same.png": b"ok"}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress)])
def test_a_tar_file_of_images_cannot_unpack_without_bound(tmp_path, monkeypatch, suffix, compress):
    monkeypatch.setattr("fedcore.util.limits.MOST_UNPACKED_BYTES", 2**20)
    (made(tmp_path, "pacs") / f"images.tar.{suffix}").write_bytes(compress(bytes(2**21)))
    with pytest.raises(UserError, match="unpacks to over 1 MB"):
        prepared(tmp_path, "pacs")


def test_a_truncated_tar_file_is_named(tmp_path):
    write_stand_ins(tmp_path / "data", ["office31"])
    (path,) = made(tmp_path, "office31").iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"domain_adaptation_images\.tar\.gz: cannot be read"):
        prepared(tmp_path, "office31")
