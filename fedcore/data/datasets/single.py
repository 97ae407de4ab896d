"""Image datasets of one domain, such as MNIST and CIFAR, which are published as arrays."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from fedcore.core.data_files import first_file
from fedcore.core.dataset import IMAGENET, Dataset, Split
from fedcore.data import archives, formats
from fedcore.util.arrays import Array

_TORONTO = ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/")


@dataclass(frozen=True)
class OptDigits(Dataset):
    """scikit-learn's 1,797 UCI digits (Alpaydin and Kaynak). A fifth of each class is the test."""

    name = "optdigits"
    shape = (1, 8, 8)
    sizes = (1442, 355)
    mean, std = (0.305,), (0.376,)
    fingerprint = "3baeb8053ef4be8b3373d48b5836a8071b23b35e392d6068b06c37e50f02811d"

    def embedded(self) -> list[Path]:
        # Importing scikit-learn for `load_digits` would take longer than a short run.
        package = importlib.util.find_spec("sklearn")
        assert package and package.origin
        return [Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"]

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        table = np.loadtxt(files[0], delimiter=",")
        images = np.rint(table[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, *self.shape)
        labels = table[:, -1].astype(np.int64)
        test = np.zeros(len(labels), bool)
        for digit in range(self.classes):
            test[np.flatnonzero(labels == digit)[4::5]] = True
        return Split(images[~test], labels[~test]), Split(images[test], labels[test])


@dataclass(frozen=True)
class Mnist(Dataset):
    """Handwritten digits (LeCun, Cortes and Burges)."""

    name, title = "mnist", "MNIST"
    shape = (1, 28, 28)
    sizes = (60_000, 10_000)
    addresses: ClassVar[tuple[str, ...]] = (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    )
    checksums: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }
    fingerprint = "1e35582d42a90940c55b956deb61875c020b567ed20e3c5b174f52bf7809ed9b"
    torchvision_folder = "MNIST/raw"

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        train, test = (
            Split(formats.read_idx(images, 3)[:, None], formats.read_idx(labels, 1))
            for images, labels in (files[:2], files[2:])
        )
        return train, test


@dataclass(frozen=True)
class FashionMnist(Mnist):
    """Zalando's clothing images (Xiao, Rasul and Vollgraf), in MNIST's format."""

    name, title = "fashion-mnist", "Fashion-MNIST"
    addresses = (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/",
    )
    checksums: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    fingerprint = "ece172613115fb18b120bec8f6c02271af90b8b8f0a5af5c51cbd5ceed68e619"
    torchvision_folder = "FashionMNIST/raw"


@dataclass(frozen=True)
class Usps(Dataset):
    """Digits scanned from envelopes (AT&T; Hull, 1994), in the LIBSVM edition."""

    name, title = "usps", "USPS"
    shape = (1, 16, 16)
    sizes = (7291, 2007)
    addresses = ("https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/",)
    checksums: ClassVar[dict[str, str]] = {
        "usps.bz2": "ec16c51db3855ca6c91edd34d0e9b197",
        "usps.t.bz2": "8ea070ee2aca1ac39742fdd1ef5ed118",
    }

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        train, test = (Split(*formats.read_libsvm_digits(path, 16)) for path in files)
        return train, test


@dataclass(frozen=True)
class Cifar10(Dataset):
    """Small colour photographs (Krizhevsky, Nair and Hinton)."""

    name, title = "cifar-10", "CIFAR-10"
    shape = (3, 32, 32)
    sizes = (50_000, 10_000)
    mean, std = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2615)
    mirrored = True
    addresses: ClassVar[tuple[str, ...]] = (
        *_TORONTO,
        "https://mindspore-website.obs.cn-north-4.myhuaweicloud.com/notebook/datasets/",
    )
    checksums: ClassVar[dict[str, str]] = {
        "cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"
    }
    fingerprint: ClassVar[str | None] = (
        "9048fcbac9c08a64d57a7c5a5a66750a974ad4eab380914df129f7e223d823df"
    )
    batches: ClassVar[list[str]] = [*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]
    unpacked: ClassVar[list[str]] = ["cifar-10-batches-bin", "cifar-10-batches-py"]

    def find_in(self, folder: Path) -> list[Path] | None:
        places = self.places_in(folder)
        for inner in (folder, *(place / name for place in places for name in self.unpacked)):
            found = [first_file(inner / f"{stem}.bin", inner / stem) for stem in self.batches]
            if all(found):
                return [path for path in found if path]
        # Some browsers decompress a .tar.gz as they download it.
        endings = ("binary.tar.gz", "python.tar.gz", "binary.tar", "python.tar")
        archive = first_file(*(folder / f"{self.name}-{ending}" for ending in endings))
        return [archive] if archive else None

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        if len(files) == 1:
            with formats.reading(files[0]), archives.open_tar(files[0]) as readers:
                names = {Path(name).stem: name for name in readers}
                wanted = [names[stem] for stem in self.batches]
                batches = [self._batch(readers[name](), name) for name in wanted]
        else:
            batches = []
            for path in files:
                with formats.reading(path):
                    batches.append(self._batch(path.read_bytes(), path.name))
        images, labels = zip(*batches[:-1], strict=True)
        return Split(np.concatenate(images), np.concatenate(labels)), Split(*batches[-1])

    def _batch(self, content: bytes, name: str) -> tuple[Array, Array]:
        return formats.read_cifar_batch(content, name, fine=self.classes == 100)


@dataclass(frozen=True)
class Cifar100(Cifar10):
    """Photographs like CIFAR-10's, with the 100 fine labels as classes."""

    name, title = "cifar-100", "CIFAR-100"
    classes, fingerprint = 100, None
    addresses = _TORONTO
    mean, std = (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)
    checksums: ClassVar[dict[str, str]] = {
        "cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"
    }
    batches: ClassVar[list[str]] = ["train", "test"]
    unpacked: ClassVar[list[str]] = ["cifar-100-binary", "cifar-100-python"]


@dataclass(frozen=True)
class Svhn(Dataset):
    """House numbers from Street View (Netzer et al.), for non-commercial use."""

    name, title = "svhn", "SVHN"
    shape = (3, 32, 32)
    sizes = (73_257, 26_032)
    mean, std = IMAGENET
    addresses = ("http://ufldl.stanford.edu/housenumbers/",)
    checksums: ClassVar[dict[str, str]] = {
        "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
        "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
    }

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        train, test = (Split(*formats.read_mat_digits(path)) for path in files)
        return train, test
