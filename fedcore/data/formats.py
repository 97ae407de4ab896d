"""Readers of the file formats that datasets are published in.

Images come out as uint8 arrays of shape (samples, channels, height, width).
"""

import io
import pickle
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.data.archives import decompressed
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

# What parsers raise on a damaged file.
_PARSE_ERRORS: tuple[type[Exception], ...] = (
    *(OSError, EOFError, ValueError, LookupError, OverflowError, TypeError, AttributeError),
    *(struct.error, zlib.error, tarfile.TarError, zipfile.BadZipFile, pickle.UnpicklingError),
)


@contextmanager
def reading(path: Path, *other_errors: type[Exception]) -> Iterator[None]:
    """Turn any parser's error inside into a UserError that says that `path` is damaged."""
    damage = _PARSE_ERRORS + other_errors
    try:
        yield
    except UserError:
        raise
    except damage as error:
        raise UserError(f"{path}: cannot be read ({error}); replace it with a whole copy") from None


def whole_pixels(values: Any) -> Array:
    """Return whole numbers from 0 to 255 as uint8. Others, which a cast would garble, raise."""
    values = np.asarray(values)
    if values.dtype == np.uint8:
        return np.asarray(values)
    rounded = np.rint(values)
    if not ((rounded >= 0) & (rounded <= 255) & np.isclose(values, rounded, atol=1e-3)).all():
        raise ValueError(
            f"its pixels run from {values.min():g} to {values.max():g}, "
            "and are not whole numbers from 0 to 255"
        )
    return np.asarray(rounded, np.uint8)


def resize_images(images: Array, shape: tuple[int, ...]) -> Array:
    """Return the images in this (channels, height, width), resized bilinearly."""
    from PIL import Image

    if images.shape[1:] == shape:
        return images
    channels, height, width = shape
    result = np.empty((len(images), *shape), np.uint8)
    for source, target in zip(images, result, strict=True):
        image = Image.fromarray(source.transpose(1, 2, 0) if len(source) > 1 else source[0])
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.asarray(image.convert("L") if channels == 1 else image)
        target[:] = np.atleast_3d(pixels).transpose(2, 0, 1)
    return result


def read_idx(path: Path, dimensions: int) -> Array:
    """Return the array in a file of MNIST's format, which may be compressed."""
    with reading(path):
        content = decompressed(path)
        if content[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError(f"not a {dimensions}-dimensional idx file")
        shape = struct.unpack_from(f">{dimensions}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def read_libsvm_digits(path: Path, side: int) -> tuple[Array, Array]:
    """Return the images and labels of a LIBSVM file with values in [-1, 1] and labels from 1."""
    from sklearn.datasets import load_svmlight_file

    with reading(path):
        file = io.BytesIO(decompressed(path))
        values, labels = load_svmlight_file(file, n_features=side * side, zero_based=False)
        pixels = np.rint((values.toarray() + 1) * 127.5)
        if not ((pixels >= 0) & (pixels <= 255)).all():
            raise ValueError("some of its values lie outside -1 to 1")
        return pixels.astype(np.uint8).reshape(-1, 1, side, side), labels.astype(np.int64) - 1


def read_mat_digits(path: Path) -> tuple[Array, Array]:
    """Return SVHN's images and labels. Its MATLAB file has the samples last, and 10 for 0."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    with reading(path, MatReadError):
        content = loadmat(path)
        labels = content["y"].ravel()
        return whole_pixels(content["X"]).transpose(3, 2, 0, 1), np.where(labels == 10, 0, labels)


def read_cifar_batch(content: bytes, name: str, fine: bool) -> tuple[Array, Array]:
    """Return the images and labels of one batch, in the binary (`.bin`) or the Python version."""
    if name.endswith(".bin"):
        header = 2 if fine else 1  # CIFAR-100 has a coarse label before the fine one
        records = np.frombuffer(content, np.uint8).reshape(-1, header + 3 * 32 * 32)
        pixels, labels = records[:, header:], records[:, header - 1]
    else:
        batch = unpickled(content)
        pixels = whole_pixels(batch["data"])
        labels = np.asarray(batch["fine_labels" if fine else "labels"])
    return pixels.reshape(-1, 3, 32, 32), labels


def unpickled(content: bytes, also: Mapping[str, Any] | None = None) -> Any:
    """Load a pickle without running its code.

    It may hold only plain data, NumPy arrays, and the classes that `also` gives by their full
    names.
    """
    unpickler = _ArrayUnpickler(io.BytesIO(content), encoding="latin1")
    unpickler.also = also or {}
    return unpickler.load()


class _ArrayUnpickler(pickle.Unpickler):
    also: Mapping[str, Any]

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" in self.also:
            return self.also[f"{module}.{name}"]
        if f"{module}.{name}" not in (
            "numpy._core.multiarray._reconstruct",
            "numpy._core.multiarray.scalar",
            "numpy._core.numeric._frombuffer",
            "numpy.ndarray",
            "numpy.dtype",
            "_codecs.encode",
        ):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not an array")
        return super().find_class(module, name)
