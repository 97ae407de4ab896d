"""Reading compressed files and zip and tar archives, with a limit on their unpacked size.

No member is ever extracted to disk. Input that is damaged or too large raises the library's own
error or ValueError, which `formats.reading` turns into a message for the user.
"""

import bz2
import gzip
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO

from fedcore.util.limits import most_unpacked

Readers = dict[str, Callable[[], bytes]]  # for each file's path, a function that reads the file

_GZIP, _BZIP2 = b"\x1f\x8b", b"BZh"  # how such files start


def decompressed(path: Path) -> bytes:
    """Return the file's bytes, after undoing any gzip or bzip2 compression."""
    return b"".join(_decompressed_chunks(path)) if _is_compressed(path) else path.read_bytes()


def read_member(path: Path, name: str) -> bytes:
    """Return the member with this name if `path` is a zip file, or else the file itself."""
    if path.name == name or not zipfile.is_zipfile(path):
        return path.read_bytes()
    with open_zip(path) as readers:
        found = [member for member in readers if name in (member, Path(member).name)]
        if not found:
            raise ValueError(f"it holds no {name}")
        return readers[min(found, key=len)]()


@contextmanager
def open_zip(path: Path) -> Iterator[Readers]:
    """Yield a reader for each file in a zip archive."""
    with zipfile.ZipFile(path) as archive:
        # The stated sizes can be trusted, as zipfile stops there, but only with these two methods.
        methods = {member.compress_type for member in archive.infolist()}
        if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("only the usual compression, deflate, is read")
        sizes = [member.file_size for member in archive.infolist()]
        _require_bounded(max([sum(sizes) // 4, *sizes]), path)
        names = [name for name in archive.namelist() if not name.endswith("/")]
        yield {name: partial(archive.read, name) for name in names}


@contextmanager
def open_tar(path: Path) -> Iterator[Readers]:
    """Yield a reader for each file in a tar archive. Symbolic links are left out."""
    with open_seekable(path) as file, tarfile.open(fileobj=file, mode="r:") as archive:
        # A sparse member can claim far more bytes than the archive holds.
        for total in accumulate(member.size for member in archive):
            _require_bounded(total, path)
        readers: Readers = {}
        for member in archive:
            if member.isfile():
                readers[member.name] = partial(_read_tar_member, archive, member)
            elif member.islnk() and member.linkname in readers:
                readers[member.name] = readers[member.linkname]
        yield readers


def _read_tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    return archive.extractfile(member).read()  # type: ignore[union-attr]


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """Open the file, or a decompressed copy: each step back would decompress it all again."""
    is_compressed = _is_compressed(path)
    with tempfile.TemporaryFile() if is_compressed else path.open("rb") as file:
        if is_compressed:
            file.writelines(_decompressed_chunks(path))
            file.seek(0)
        yield file


def _is_compressed(path: Path) -> bool:
    # The name cannot tell, as browsers often decompress a download without renaming it.
    return _first_bytes(path).startswith((_GZIP, _BZIP2))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(3)


def _decompressed_chunks(path: Path) -> Iterator[bytes]:
    size = 0
    with bz2.open(path) if _first_bytes(path) == _BZIP2 else gzip.open(path) as file:
        while chunk := file.read(2**24):
            size += len(chunk)
            _require_bounded(size, path)
            yield chunk


def _require_bounded(size: int, path: Path) -> None:
    limit = most_unpacked(path.stat().st_size)
    if size > limit:
        raise ValueError(
            f"it unpacks to over {limit >> 20:,} MB, too much to trust; unpack it yourself"
        )
