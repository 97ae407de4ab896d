"""The readers of ATR-Bench's other datasets, on small files in their formats and on real ones."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import savemat

import fedcore
from fedcore import UserError
from fedcore.core.dataset import Dataset
from fedcore.data.photos import Photos
from fedcore.data.store import Store
from fedcore.runs.resolve import resolve
from tests.helpers import CPU, start
from tests.raw_files import pictures, write_mnist, write_usps
from tests.stand_ins import write_syn


def marked(label, position=0, size=32):
    """(height, width, channel): red tells the class, green the file, and blue the top right."""
    image = np.zeros((size, size, 3), np.uint8)
    image[..., 0], image[..., 1], image[: size // 4, size // 2 :, 2] = label, position, 255
    return image


def assert_marked(split):
    size = split.inputs.shape[2]
    assert np.array_equal(split.inputs[:, 0, 0, 0], split.labels)
    assert (split.inputs[:, 2, 0, size * 5 // 8] == 255).all()
    assert not split.inputs[:, 2, size // 2 :].any() and not split.inputs[:, 2, :, 0].any()


def write_tree(root, groups, classes, each, name="{group}/c{label:03}/{position:02}.png", size=32):
    for group in groups:
        for label, position in np.ndindex(classes, each):
            path = root / name.format(group=group, label=label, position=position)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(marked(label, position, size)).save(path, "png")


def write_svhn(folder):
    folder.mkdir(parents=True)
    images = np.stack([marked(digit) for digit in range(10)], axis=-1)
    for name in ("train", "test"):
        savemat(folder / f"{name}_32x32.mat", {"X": images, "y": np.c_[[10, *range(1, 10)]]})


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDCORE_DATA", str(tmp_path))
    monkeypatch.setenv("FEDCORE_CACHE", str(tmp_path / "cache"))
    return lambda name, **options: Store.open().prepare(
        Dataset.parse({"name": name, **options}).settled(32)
    )


def test_svhn_keeps_its_axes_and_its_ten_is_zero(tmp_path, read):
    write_svhn(tmp_path / "svhn")
    assert_marked(read("svhn").train)
    (tmp_path / "svhn/test_32x32.mat").write_text("<html>")
    with pytest.raises(UserError, match=r"test_32x32\.mat: cannot be read"):
        read("svhn")


@pytest.mark.parametrize(
    "groups", [("train", "val"), ("synthetic_digits/imgs_train", "synthetic_digits/imgs_valid")]
)
def test_syn(tmp_path, read, groups):
    write_tree(tmp_path / "syn", groups, 10, 2, "{group}/{label}/{position}.jpg", size=48)
    assert_marked(read("syn").train)
    assert len(read("syn").test.labels) == 20


def test_a_dataset_behind_a_login_says_what_to_get_and_where_to_put_it(tmp_path, read):
    folder = tmp_path / "cache/raw/syn"
    with pytest.raises(UserError, match=f"Kaggle login: get .*synthetic-digits.* in {folder}$"):
        read("syn")
    write_syn(folder)
    assert len(read("syn").test.labels) == 50


def test_digits_joins_only_the_domains_that_it_is_asked_for(tmp_path, read):
    mnist, _ = write_mnist(tmp_path / "mnist"), write_usps(tmp_path / "usps")
    write_svhn(tmp_path / "svhn")
    data = read("digits", domains=["svhn", "mnist"])
    assert data.train.domains.tolist() == [0] * 200 + [1] * 10
    assert np.array_equal(data.train.labels[:200], mnist[1])
    assert np.array_equal(data.train.inputs[203], marked(3).transpose(2, 0, 1))
    expected = torch.nn.functional.interpolate(
        torch.tensor(mnist[0][:1, None]).float(), 32, mode="bilinear"
    )
    np.testing.assert_allclose(data.train.inputs[0], expected[0].expand(3, -1, -1), atol=1.01)
    assert "of SVHN, it has 10 training" in data.difference


@pytest.mark.parametrize("binary", [True, False])
def test_cifar_100_takes_the_fine_label(tmp_path, read, binary):
    images, fine = pictures(30, 3, 32, 32)[0], np.arange(70, 100)
    folder = tmp_path / "cifar-100" / f"cifar-100-{'binary' if binary else 'python'}"
    folder.mkdir(parents=True)
    records = np.column_stack([fine // 5, fine, images.reshape(30, -1)]).astype(np.uint8)
    batch = {"data": records[:, 2:], "fine_labels": fine.tolist(), "coarse_labels": [0] * 30}
    for name in ("train", "test"):
        (folder / (name + ".bin" * binary)).write_bytes(
            records.tobytes() if binary else pickle.dumps(batch)
        )
    assert np.array_equal(read("cifar-100").train.inputs, images)
    assert np.array_equal(read("cifar-100").test.labels, fine)


def test_tiny_imagenet_labels_its_validation_images_by_their_list(tmp_path, read):
    root = tmp_path / "tiny-imagenet/tiny-imagenet-200"
    write_tree(root, ["train"], 200, 1, "{group}/n{label:03}/images/{position}.JPEG", 64)
    write_tree(root, ["val", "test"], 3, 1, "{group}/images/val_{label}.JPEG", 64)
    lines = [f"val_{label}.JPEG\tn{label:03}\t0\t0\t9\t9\n" for label in (2, 0, 1)]
    (root / "val/val_annotations.txt").write_text("".join(lines))
    data = read("tiny-imagenet")
    assert (len(data.train.labels), len(data.test.labels)) == (200, 3)
    assert_marked(data.train)
    assert_marked(data.test)


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize(
    ("name", "folders"),
    [
        ("office31", ["amazon/images", "webcam/images", "dslr/images"]),
        ("office-home", ["Art", "Clipart", "Product", "Real World"]),
        ("office-caltech", ["images/caltech10", "images/amazon", "images/webcam", "images/dslr"]),
    ],
)
def test_domain_folders(tmp_path, read, name, folders, packing):
    classes = Dataset.parse(name).classes
    write_tree(tmp_path / name / "wrapper", folders, classes, 2)
    Image.fromarray(marked(0, 99)).save(tmp_path / name / "wrapper" / folders[1] / "c000/00.png")
    if packing:
        shutil.make_archive(tmp_path / name / "download", packing, tmp_path / name, "wrapper")
        shutil.rmtree(tmp_path / name / "wrapper")
    data = read(name)
    assert_marked(data.train)
    assert_marked(data.test)
    # Positions 8 and 9 of each ten are the fifth class's two files.
    assert set(data.test.labels) == set(range(4, classes, 5))
    assert data.train.domains[data.train.inputs[:, 1, 0, 0] == 99].tolist() == [1]


def test_stray_files_and_other_kinds_of_image_are_taken_in_stride(tmp_path, read):
    root = tmp_path / "pacs"
    write_tree(root, ["photo"], 7, 2)
    for stray in ("photo/c000/Thumbs.db", "photo/c000/._00.png", "photo/.DS_Store", "notes.txt"):
        (root / stray).write_text("not an image")
    (root / "README").symlink_to("nowhere")
    Image.new("L", (20, 30), 9).save(root / "photo/c000/00.png")
    (root / "photo/c000/01.png").unlink()
    Image.new("RGBA", (9, 9), (1, 2, 3, 0)).save(root / "photo/c000/01.PNG")
    inputs = read("pacs", domains=["photo"]).train.inputs
    assert (inputs[0] == 9).all() and (inputs[1] == 255).all() and len(inputs) == 13


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: shutil.rmtree(root / "sketch/c003"), "differs from photo in c003"),
        (lambda root: shutil.rmtree(root / "photo"), "holds no photo/<class>/ folders"),
        (lambda root: shutil.rmtree(root / "sketch"), "holds no sketch/<class>/ folders"),
        (lambda root: (root / "sketch/c003/00.png").write_text("x"), "c003/00.png: cannot be read"),
    ],
)
def test_a_damaged_folder_is_named(tmp_path, read, damage, message):
    write_tree(tmp_path / "pacs", ["photo", "sketch"], 7, 2)
    read("pacs", domains=["photo", "sketch"])
    damage(tmp_path / "pacs")
    with pytest.raises(UserError, match=message):
        read("pacs", domains=["photo", "sketch"])


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar", "bztar"])
def test_an_archive_for_each_domain_and_other_spellings_of_a_class_give_the_same_labels(
    tmp_path, read, packing
):
    write_tree(tmp_path, ["photo", "sketch"], 7, 2)
    (tmp_path / "sketch/c006").rename(tmp_path / "sketch/C-006")
    for domain in ("photo", "sketch"):
        shutil.make_archive(tmp_path / "pacs" / domain, packing, tmp_path, f"./{domain}")
    assert_marked(read("pacs", domains=["photo", "sketch"]).train)


def test_an_incomplete_local_copy_is_pointed_out(tmp_path, read):
    write_mnist(tmp_path / "mnist")
    (tmp_path / "mnist/t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(UserError, match=r"mnist exists, but does not hold all of .*t10k-labels"):
        read("mnist")


def photos(image, name="pacs"):
    return Photos(image.transpose(2, 0, 1)[None].copy(), Dataset.parse(name), None, CPU)


def test_crops_cover_seven_tenths_of_the_image_or_more():
    frames, unmirrored = photos(marked(0)).frames, photos(marked(0), "office31").frames
    sides = frames.diagonal(dim1=1, dim2=2).abs()
    assert 0.699 < sides.prod(1).min() < 0.71 and 0.99 < sides.prod(1).max() <= 1
    assert (sides + frames[:, :, 2].abs()).max() <= 1 + 1e-6
    assert (frames[:, 0, 0] < 0).float().mean().item() == pytest.approx(0.5, abs=0.01)
    assert (unmirrored[:, 0, 0] > 0).all()


def test_a_crop_is_torchvisions():
    from torchvision.transforms.v2 import functional as tv

    image = pictures(1, 32, 32, 3)[0][0]
    source, dataset = photos(image, "office31"), Dataset.parse("office31")
    source.frames[0] = torch.tensor([[28 / 32, 0, 1 / 16], [0, 24 / 32, -1 / 8]])
    crop = tv.resized_crop(torch.tensor(image).permute(2, 0, 1) / 255, 2, 3, 24, 28, [32, 32])
    found = source.take(torch.tensor([0]), torch.tensor([0]))[0]
    expected = tv.normalize(crop, dataset.mean, dataset.std)
    torch.testing.assert_close(found[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1e-4, rtol=0)


def test_colour_changes_are_torchvisions():
    from torchvision.transforms.v2 import functional as tv

    source, images = photos(marked(0)), torch.from_numpy(pictures(40, 3, 8, 8)[0]) / 255
    settings = source.colours[:40]
    assert (
        source.colours[:, 4].mean().item() == pytest.approx(0.1, abs=0.01) and settings[:, 4].any()
    )
    for found, image, (*factors, greyed) in zip(
        source.recoloured(images, settings), images, settings.tolist(), strict=True
    ):
        steps = (tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue)
        for step, factor in zip(steps, factors, strict=True):
            image = step(image, factor)
        torch.testing.assert_close(found, tv.rgb_to_grayscale(image, 3) if greyed else image)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "clients", "tests"),
    [
        ("office-caltech", [269, 230, 71, 38], [224, 190, 58, 30]),
        ("pacs", [450, 553, 633, 1061], [167, 204, 234, 392]),
    ],
)
def test_real_domains(real_data, name, clients, tests):
    real_data(name)
    spec = {"dataset": name, "model": "simple-cnn", "train": {"rounds": 1, "steps": 1}}
    fixed = start(spec).server.federation
    assert [len(samples) for samples in fixed.clients] == clients
    assert [len(places) for places in fixed.test_domains.values()] == tests
    target = resolve(spec).dataset.names[0]
    held_out = spec | {"partition": {"held_out": target}}
    assert len(start(held_out).server.federation.test) == (1670 if name == "pacs" else 224)
    assert fedcore.run(held_out).client_sizes == clients[1:]


@pytest.mark.parametrize(("name", "classes"), [("cifar-100", 100), ("tiny-imagenet", 200)])
def test_real_files_give_balanced_classes(real_data, name, classes):
    real_data(name)
    data = Store.open().prepare(Dataset.parse(name))
    for split in (data.train, data.test):
        assert len(set(np.bincount(split.labels, minlength=classes))) == 1


@pytest.mark.slow
def test_real_digits_have_the_papers_client_sizes(real_data):
    real_data("mnist"), real_data("usps")
    spec = {"dataset": {"name": "digits", "domains": ["mnist", "usps"]}, "model": "linear"}
    assert [len(samples) for samples in start(spec).server.federation.clients] == [6000, 729]
