"""Readers of the upstream file formats. Images come out as uint8 (n, c, h, w)."""

import bz2
import gzip
import io
import pickle
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.limits import most_unpacked

_COMPRESSED = (b"\x1f\x8b", b"BZh")  # how gzip and bzip2 files start
_DAMAGE = (
    *(OSError, EOFError, ValueError, IndexError, KeyError, TypeError, AttributeError),
    *(struct.error, zlib.error, tarfile.TarError, zipfile.BadZipFile, pickle.UnpicklingError),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to parse `path` as the damaged file that it is."""
    try:
        yield
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(f"{path}: cannot be read ({error}); replace it with a whole copy") from None


def unpacked(path: Path) -> bytes:
    """The file's bytes, decompressed if need be: browsers often unpack without renaming."""
    content = path.read_bytes()
    if not content.startswith(_COMPRESSED):
        return content
    return b"".join(_decompressed_pieces(io.BytesIO(content), len(content)))


def _decompressed_pieces(packed: IO[bytes], packed_size: int) -> Iterator[bytes]:
    """The content of a gzip or bzip2 file, which is refused as soon as it grows too large."""
    is_bzip2 = packed.read(3) == b"BZh"
    packed.seek(0)
    with (bz2.open if is_bzip2 else gzip.open)(packed) as file:
        size = 0
        while piece := file.read(2**24):
            require_bounded(size := size + len(piece), packed_size)
            yield piece


def require_bounded(size: int, packed: int) -> None:
    if size > (most := most_unpacked(packed)):
        raise ValueError(
            f"it unpacks to over {most >> 20:,} MB, too much to trust; unpack it yourself"
        )


def opened_zip(path: Path) -> zipfile.ZipFile:
    """zipfile stops inflating near a member's stated size, so that is what is checked."""
    archive = zipfile.ZipFile(path)
    try:
        methods = {each.compress_type for each in archive.infolist()}
        if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:  # these it unpacks whole
            raise ValueError("only the usual compression, deflate, is read")
        sizes = [each.file_size for each in archive.infolist()]
        require_bounded(max(sizes, default=0), path.stat().st_size)
        require_bounded(sum(sizes) // 4, path.stat().st_size)
    except ValueError:
        archive.close()
        raise
    return archive


@contextmanager
def opened_tar(path: Path) -> Iterator[tarfile.TarFile]:
    """A tar archive whose members can be read in any order.

    Each step back in a compressed archive would decompress it again from its start, so it is
    decompressed once, into a temporary file.
    """
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        packed_size, is_compressed = path.stat().st_size, file.read(3).startswith(_COMPRESSED)
        file.seek(0)
        if is_compressed:
            pieces = _decompressed_pieces(file, packed_size)
            file = stack.enter_context(tempfile.TemporaryFile())
            file.writelines(pieces)
            file.seek(0)
        archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:"))
        # A sparse member can claim far more bytes than the archive holds.
        require_bounded(sum(each.size for each in archive), packed_size)
        yield archive


def whole_pixels(values: Any) -> Array:
    """Whole numbers from 0 to 255 as bytes. A cast would garble others, so they are refused."""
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


def conformed(images: Array, shape: tuple[int, ...]) -> Array:
    """The images at another size (bilinear) and number of channels."""
    from PIL import Image

    if images.shape[1:] == shape:
        return images
    (channels, height, width), result = shape, np.empty((len(images), *shape), np.uint8)
    for source, target in zip(images, result, strict=True):
        image = Image.fromarray(source.transpose(1, 2, 0) if len(source) > 1 else source[0])
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.asarray(image.convert("L") if channels == 1 else image)
        target[:] = np.atleast_3d(pixels).transpose(2, 0, 1)
    return result


def read_idx(path: Path, dimensions: int) -> Array:
    with reading(path):
        content = unpacked(path)
        if content[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError(f"not a {dimensions}-dimensional idx file")
        shape = struct.unpack_from(f">{dimensions}I", content, 4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


def read_libsvm_digits(path: Path, side: int) -> tuple[Array, Array]:
    """Lines of `label index:value ...`, labels from 1, values in [-1, 1], absent ones 0."""
    with reading(path):
        lines = [line for line in unpacked(path).replace(b":", b" ").splitlines() if line.strip()]
        values, labels = np.zeros((len(lines), side * side)), np.zeros(len(lines), np.int64)
        for row, line in enumerate(lines):
            numbers = np.array(line.split(), np.float64)
            labels[row] = numbers[0] - 1
            values[row, numbers[1::2].astype(int) - 1] = numbers[2::2]
        pixels = np.rint((values + 1) * 127.5)
        if not ((pixels >= 0) & (pixels <= 255)).all():
            raise ValueError("some of its values lie outside -1 to 1")
        return pixels.astype(np.uint8).reshape(-1, 1, side, side), labels


def read_mat_digits(path: Path) -> tuple[Array, Array]:
    """MATLAB's `X` is (height, width, channel, n), and SVHN's label 10 is the digit 0."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    with reading(path):
        try:
            content = loadmat(path)
        except MatReadError as error:
            raise ValueError(error) from None
        labels = content["y"].ravel()
        return whole_pixels(content["X"]).transpose(3, 2, 0, 1), np.where(labels == 10, 0, labels)


def read_cifar_batch(content: bytes, name: str, fine: bool) -> tuple[Array, Array]:
    """One batch of the binary version (`.bin`) or of the Python version that torchvision keeps."""
    if name.endswith(".bin"):
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + fine + 3 * 32 * 32)
        pixels, labels = records[:, 1 + fine :], records[:, int(fine)]  # after any coarse label
    else:
        batch = unpickled(content)
        pixels = whole_pixels(batch["data"])
        labels = np.asarray(batch["fine_labels" if fine else "labels"])
    return pixels.reshape(-1, 3, 32, 32), labels


def archive_members(path: Path, stems: list[str]) -> dict[str, bytes]:
    """The files of a tar archive with the given stems, by file name. Nothing is written to disk."""
    found, size = {}, 0
    with tarfile.open(path) as archive:
        for each in archive:
            require_bounded(size := size + each.size, path.stat().st_size)
            if (
                Path(each.name).stem in stems
                and each.isfile()
                and (file := archive.extractfile(each))
            ):
                found[Path(each.name).name] = file.read()
    return found


def member(path: Path, name: str) -> bytes:
    """The file's content, or if it is a zip file, that of the one member with this name."""
    if path.name == name or not zipfile.is_zipfile(path):
        return path.read_bytes()
    with opened_zip(path) as archive:
        found = [each for each in archive.namelist() if name in (each, Path(each).name)]
        if not found:
            raise ValueError(f"it holds no {name}")
        return archive.read(min(found, key=len))


def unpickled(content: bytes, also: Mapping[str, Any] | None = None) -> Any:
    """Builds NumPy arrays, and what `also` gives for other names, so a file cannot run code."""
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
