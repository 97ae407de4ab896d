import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fedcore
from fedcore import UserError
from fedcore.data.datasets.single import Cifar10, FashionMnist, Mnist, OptDigits, Usps
from fedcore.data.images import Images
from fedcore.data.sources import find_local
from fedcore.data.store import Store
from tests.helpers import CPU, small
from tests.raw_files import pictures, write_cifar, write_mnist, write_usps


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "cache", tmp_path / "data")


def test_optdigits_is_scikit_learns_and_its_splits_are_disjoint(store):
    from sklearn.datasets import load_digits

    data, digits = store.prepare(OptDigits()), load_digits()
    ours = [
        (*np.rint(image.ravel() / 255 * 16), label)
        for split in (data.train, data.test)
        for image, label in zip(split.inputs, split.labels, strict=True)
    ]
    assert sorted(ours) == sorted(map(tuple, np.column_stack([digits.data, digits.target])))
    assert data.difference is None


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("place", ["mnist", "mnist/raw", "mnist/MNIST/raw", "MNIST/raw"])
def test_mnist_is_read_from_any_usual_folder_which_is_left_untouched(store, place, packed):
    images, labels = write_mnist(store.data_dir / place, packed)
    before = sorted(store.data_dir.rglob("*"))
    data = store.prepare(Mnist())
    assert np.array_equal(data.train.inputs[:, 0], images)
    assert np.array_equal(data.train.labels, labels)
    assert sorted(store.data_dir.rglob("*")) == before


def test_mnist_files_are_not_taken_for_fashion_mnist(store):
    write_mnist(store.data_dir / "MNIST/raw")
    write_mnist(store.data_dir)
    assert find_local(FashionMnist(), store.data_dir) is None


@pytest.mark.parametrize("place", ["usps", "."])
def test_usps_labels_start_at_one_and_absent_values_are_zero(store, place):
    write_usps(store.data_dir / place)
    images, labels, *_ = store.prepare(Usps()).train
    assert labels.tolist() == [9, 0]
    assert images[0, 0, 0, :3].tolist() == [0, 255, 128]
    assert (images[0, 0, 1, 0], images[1, 0, 15, 15]) == (204, 51)


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(("inner", "version"), [("bin", "binary"), ("py", "python")])
def test_cifar_is_read_in_both_versions(store, tmp_path, inner, version, archived):
    root = tmp_path / "unpacked" if archived else store.data_dir
    images, labels = write_cifar(root / f"cifar-10-batches-{inner}", binary=inner == "bin")
    if archived:
        shutil.make_archive(str(store.data_dir / "cifar-10" / f"cifar-10-{version}"), "gztar", root)
    data = store.prepare(Cifar10())
    assert np.array_equal(data.train.inputs, images[:50])
    assert np.array_equal(data.test.inputs, images[50:])
    assert np.array_equal(data.train.labels, labels[:50])


def test_a_pickle_of_anything_but_arrays_is_refused(store):
    folder = store.data_dir / "cifar-10-batches-py"
    write_cifar(folder, binary=False)
    (folder / "test_batch").write_bytes(pickle.dumps({"data": Path("elsewhere")}))
    with pytest.raises(UserError, match=r"test_batch: cannot be read.*not an array"):
        store.prepare(Cifar10())


@pytest.mark.parametrize("packed", [True, False])
def test_a_truncated_file_is_named(store, packed):
    write_mnist(store.data_dir / "mnist", packed)
    (path,) = store.data_dir.glob("mnist/train-images*")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"train-images.*cannot be read"):
        store.prepare(Mnist())
    assert not store.prepared_path("mnist").exists()


def test_prepared_data_follows_the_local_copy_and_survives_damage(store):
    write_mnist(store.data_dir / "mnist")
    first = store.prepare(Mnist()).fingerprint
    store.prepared_path("mnist").write_bytes(b"PK half a file")
    assert store.prepare(Mnist()).fingerprint == first
    write_mnist(store.data_dir / "mnist", seed=1)
    assert store.prepare(Mnist()).fingerprint != first
    shutil.rmtree(store.data_dir)
    with pytest.raises(UserError, match="could not download"):  # no silent use of an odd copy
        store.prepare(Mnist())


def test_a_differing_copy_is_recorded_and_never_mixed_with_another(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    write_mnist(tmp_path / "mnist")
    spec = small(dataset="mnist", model="linear", partition="iid", train={"batch_size": 10})
    about = fedcore.run(spec, tmp_path / "out").provenance
    assert (
        about["data_difference"] == "it has 200 training and 20 test samples, not 60000 and 10000"
    )
    write_mnist(tmp_path / "mnist", seed=1)
    with pytest.raises(UserError, match="another copy of the dataset"):
        fedcore.run(spec, tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "name"), [(Mnist(), "MNIST"), (FashionMnist(), "FashionMNIST")]
)
def test_real_idx_data_equals_torchvisions_reading(dataset, name, real_data, store):
    import gzip

    import torchvision

    raw = store.data_dir / name / "raw"
    raw.mkdir(parents=True)
    for path in find_local(dataset, real_data(dataset.name)):
        content = path.read_bytes()
        packed = path.suffix == ".gz"
        (raw / path.stem).write_bytes(gzip.decompress(content) if packed else content)
    theirs, ours = getattr(torchvision.datasets, name)(store.data_dir), store.prepare(dataset)
    assert np.array_equal(ours.train.inputs[:, 0], theirs.data)
    assert np.array_equal(ours.train.labels, theirs.targets)
    assert ours.difference is None


@pytest.mark.slow
def test_real_usps_equals_torchvisions_reading(real_data):
    import torchvision

    theirs = torchvision.datasets.USPS(real_data("usps") / "usps", train=False)
    images, labels, *_ = Store.open().prepare(Usps()).test
    assert labels.tolist() == theirs.targets
    assert set(np.unique(images[:, 0].astype(int) - theirs.data)) <= {0, 1}  # it truncates


def test_every_view_is_the_crop_and_flip_that_torchvision_makes():
    from torchvision.transforms import functional as tv

    pixels, _ = pictures(2, 3, 32, 32)
    images, plain = Images(pixels, Cifar10(), 32, True, CPU), torch.from_numpy(pixels[1]) / 255
    crops = [[tv.crop(tv.pad(plain, [4]), y, x, 32, 32) for x in range(9)] for y in range(9)]
    flipped = [tv.hflip(crop) for row in crops for crop in reversed(row)]
    expected = torch.stack([*(crop for row in crops for crop in row), *flipped, plain])
    expected = tv.normalize(expected, Cifar10.mean, Cifar10.std)
    assert images.views == 162
    rows = torch.ones(162, dtype=torch.long)
    torch.testing.assert_close(images.take(rows, torch.arange(162)), expected[:-1])
    torch.testing.assert_close(images.take(rows[:1]), expected[-1:])


def test_digits_are_resized_as_pillow_does_and_never_flipped():
    from PIL import Image

    pixels, _ = pictures(1, 1, 16, 16)
    images = Images(pixels, Usps(), 32, True, CPU)
    ours = (images.take(torch.tensor([0]))[0, 0] * 0.3081 + 0.1307) * 255
    theirs = np.array(Image.fromarray(pixels[0, 0]).resize((32, 32), Image.BILINEAR))
    assert np.abs(ours.numpy() - theirs).max() < 1.01  # Pillow rounds after each axis
    assert images.views == 81
