"""Images in `<group>/<class>/` folders, on disk or packed. A group is a domain or a split."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.component import squash
from fedcore.data.formats import opened_tar, opened_zip, reading
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.files import digest

SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".gif", ".avif", ".heic", ".ppm", ".pgm", ".png", ".bmp", ".webp"),
    *(".tif", ".tiff"),
}
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2")
_DEPTH = 4  # an archive wraps the groups in up to two folders, and unpacking it may add a third


class Listed(NamedTuple):
    """A group's images, by class and then by name."""

    group: str
    paths: list[PurePosixPath]
    labels: Array
    classes: list[str]  # squashed, so that spelling cannot change their order


def find(folder: Path, group: set[str]) -> list[Path] | None:
    """The folder that holds this group, or else the zip or tar files that should."""
    for depth in range(1, _DEPTH + 1):
        for path in sorted(folder.glob("/".join(["[!._]*"] * depth))):
            if squash(path.name) in group and path.is_dir():
                return [path.parent]
    files = sorted(folder.glob("[!.]*"))
    zip_files = [path for path in files if path.suffix.lower() == ".zip"]
    return zip_files or list(filter(_is_tar, files)) or None


def _is_tar(path: Path) -> bool:
    return path.name.lower().endswith(_TAR_SUFFIXES)


def files_under(folder: Path) -> Iterator[str]:
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = sorted(child for child in children if not child.startswith("."))
        paths = (f"{parent}/{name}" for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.exists, paths)  # a link may lead nowhere


def stamp_of(roots: list[Path]) -> str | None:
    """A cheap mark that changes when any of these files or folders does."""
    files = [f for root in roots for f in (files_under(root) if root.is_dir() else [str(root)])]
    stats = zip(files, map(os.stat, files), strict=True)
    return digest([(f, stat.st_size, stat.st_mtime_ns) for f, stat in stats]) if files else None


@contextmanager
def opened(roots: list[Path]) -> Iterator[Tree]:
    """What `find` found."""
    if (root := roots[0]).is_dir():
        names = [Path(name).relative_to(root).as_posix() for name in files_under(root)]
        yield Tree(root, names, lambda path: (root / path).read_bytes())
        return
    with ExitStack() as stack:
        readers: dict[PurePosixPath, Callable[[], bytes]] = {}
        for file in roots:
            with reading(file):
                if _is_tar(file):
                    readers |= _tar_readers(stack.enter_context(opened_tar(file)))
                else:
                    archive = stack.enter_context(opened_zip(file))
                    for name in archive.namelist():
                        if not name.endswith("/"):
                            readers[PurePosixPath(name)] = partial(archive.read, name)
        place = root if len(roots) == 1 else root.parent
        yield Tree(place, list(map(str, readers)), lambda path: readers[path]())


def _tar_readers(archive: tarfile.TarFile) -> dict[PurePosixPath, Callable[[], bytes]]:
    """A function that reads each file of the archive. Symbolic links are never followed."""

    def read(member: tarfile.TarInfo) -> bytes:
        file = archive.extractfile(member)
        assert file is not None
        return file.read()

    readers: dict[PurePosixPath, Callable[[], bytes]] = {}
    for member in archive:
        if member.isfile():
            readers[PurePosixPath(member.name)] = partial(read, member)
        elif member.islnk() and (original := PurePosixPath(member.linkname)) in readers:
            readers[PurePosixPath(member.name)] = readers[original]
    return readers


class Tree:
    def __init__(
        self, root: Path, names: list[str], read: Callable[[PurePosixPath], bytes]
    ) -> None:
        self.root, self.read = root, read
        paths = (PurePosixPath(name) for name in sorted(names))
        self.paths = [p for p in paths if not any(part.startswith((".", "__")) for part in p.parts)]

    def labelled(self, group: set[str]) -> Listed:
        """A folder called `images` may stand above or below the class's."""
        found: dict[PurePosixPath, list[tuple[str, PurePosixPath]]] = {}
        for path in self.paths:
            folders = [part for part in path.parts[:-1] if part != "images"]
            if (
                path.suffix.lower() in SUFFIXES
                and len(folders) > 1
                and squash(folders[-2]) in group
            ):
                found.setdefault(PurePosixPath(*folders[:-1]), []).append(
                    (squash(folders[-1]), path)
                )
        if not found:
            raise UserError(
                f"{self.root}: holds no {min(group, key=len)}/<class>/ folders of images; "
                "replace it with a whole copy"
            )
        # Some archives hold a second copy further down.
        place = min(found, key=lambda folder: len(folder.parts))
        names, paths = zip(*sorted(found[place]), strict=True)
        classes, labels = np.unique(names, return_inverse=True)
        return Listed(place.name, list(paths), labels, classes.tolist())

    def images(self, paths: list[PurePosixPath], size: int) -> Array:
        """Decoded one at a time into one array of bytes, as RGB squares."""
        from PIL import Image

        result = np.empty((len(paths), 3, size, size), np.uint8)
        for path, target in zip(paths, result, strict=True):
            with reading(self.root / path):
                try:
                    with Image.open(io.BytesIO(self.read(path))) as image:
                        target[:] = square(image, size)
                except Image.DecompressionBombError as error:
                    raise ValueError(error) from None
        return result

    def longest_side(self, paths: list[PurePosixPath]) -> int:
        from PIL import Image

        return max(max(Image.open(io.BytesIO(self.read(path))).size) for path in paths)


def square(image: Any, size: int) -> Array:
    """An RGB square of the image as a viewer shows it: upright, and on white."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    flat = image.convert("RGB")
    if image.has_transparency_data:
        layer, flat = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        flat.paste(layer, mask=layer)
    return np.asarray(flat.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def require_classes(root: Path, groups: list[Listed], count: int) -> None:
    """A missing or extra folder would shift every later class's label."""
    for each in groups:
        odd = set(each.classes) ^ set(groups[0].classes)
        if odd or len(each.classes) != count:
            raise UserError(
                f"{root}: {each.group} has {len(each.classes)} class folders"
                + (
                    f", and differs from {groups[0].group} in {', '.join(sorted(odd))}"
                    if odd
                    else ""
                )
                + f"; each needs the same {count}"
            )
