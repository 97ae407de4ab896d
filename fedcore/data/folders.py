"""Images in `<group>/<class>/` folders, on disk or in archives.

A group is a domain or a split. It is named by the set of spellings that its folder may have.
"""

from __future__ import annotations

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.component import squash
from fedcore.data.archives import Readers, open_tar, open_zip
from fedcore.data.formats import reading
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.files import digest
from fedcore.util.grouping import grouped
from fedcore.util.limits import require_images_fit

SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".gif", ".avif", ".heic", ".ppm", ".pgm", ".png", ".bmp", ".webp"),
    *(".tif", ".tiff"),
}
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2")
_DEPTH = 4  # an archive wraps the groups in up to two folders, and unpacking it may add a third


class ImageGroup(NamedTuple):
    """A group's images and labels, sorted by class and then by name."""

    name: str
    paths: list[PurePosixPath]
    labels: Array
    classes: list[str]  # in lower case and without punctuation, so spelling cannot reorder them


def find(folder: Path, group: set[str]) -> list[Path] | None:
    """Return the folder that holds this group, or else the zip or tar files that should."""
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
    """Yield the path of every file under the folder, in a fixed order, except hidden ones."""
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = sorted(child for child in children if not child.startswith("."))
        paths = (f"{parent}/{name}" for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.exists, paths)  # a link may lead nowhere


def stamp_of(roots: list[Path]) -> str | None:
    """Return a hash of the names, sizes and times of these files, or None if there are none."""
    stats = []
    for root in roots:
        for file in files_under(root) if root.is_dir() else [str(root)]:
            stat = os.stat(file)  # noqa: PTH116  (a Path for each image would be slow)
            stats.append((file, stat.st_size, stat.st_mtime_ns))
    return digest(stats) if stats else None


@contextmanager
def opened(roots: list[Path]) -> Iterator[Tree]:
    """Yield the files in one folder, or in several zip and tar files taken together."""
    root = roots[0]
    if root.is_dir():
        paths = map(Path, files_under(root))
        yield Tree(root, {path.relative_to(root).as_posix(): path.read_bytes for path in paths})
        return
    if root.suffix.lower() in SUFFIXES:  # a single image
        yield Tree(root.parent, {root.name: root.read_bytes})
        return
    with ExitStack() as stack:
        readers: Readers = {}
        for file in roots:
            with reading(file):
                readers |= stack.enter_context(open_tar(file) if _is_tar(file) else open_zip(file))
        yield Tree(root if len(roots) == 1 else root.parent, readers)


class Tree:
    """The files under `root`, on disk or in archives. `paths` lists all but the hidden ones."""

    def __init__(self, root: Path, readers: Readers) -> None:
        self.root = root
        self._readers = {PurePosixPath(name): read for name, read in readers.items()}
        self.paths = [path for path in sorted(self._readers, key=str) if not _is_hidden(path)]

    def read(self, path: PurePosixPath) -> bytes:
        return self._readers[path]()

    def labelled(self, group: set[str]) -> ImageGroup:
        """List a group's images. A folder called `images` may be above or below each class's."""
        found = defaultdict(list)
        for path in self.paths:
            folders = [part for part in path.parts[:-1] if part != "images"]
            is_image = path.suffix.lower() in SUFFIXES
            if is_image and len(folders) > 1 and squash(folders[-2]) in group:
                found[PurePosixPath(*folders[:-1])].append((squash(folders[-1]), path))
        if not found:
            raise UserError(
                f"{self.root}: holds no {min(group, key=len)}/<class>/ folders of images; "
                "replace it with a whole copy"
            )
        # Some archives hold a second copy further down.
        place = min(found, key=lambda folder: len(folder.parts))
        names, paths = zip(*sorted(found[place]), strict=True)
        classes, labels = np.unique(names, return_inverse=True)
        return ImageGroup(place.name, list(paths), labels, classes.tolist())

    def images(self, paths: list[PurePosixPath], size: int) -> Array:
        """Decode these images into one uint8 array of shape (n, 3, size, size)."""
        from PIL import Image

        result = np.empty((len(paths), 3, size, size), np.uint8)
        for path, target in zip(paths, result, strict=True):
            with reading(self.root / path, Image.DecompressionBombError):
                target[:] = square(Image.open(io.BytesIO(self.read(path))), size)
        return result

    def longest_side(self, paths: list[PurePosixPath]) -> int:
        from PIL import Image

        return max(max(Image.open(io.BytesIO(self.read(path))).size) for path in paths)


def looks_like_images(texts: Sequence[Any]) -> bool:
    """Return whether every one of these is the name of an image file."""
    suffixes = tuple(SUFFIXES)
    return bool(len(texts)) and all(
        isinstance(text, str) and text.lower().endswith(suffixes) for text in texts
    )


def images_named(folder: Path, names: Sequence[str], size: int) -> Array:
    """Decode the images with these names, which may lie at any depth in a folder or an archive."""
    require_images_fit("dataset.size", len(names), 3, size)
    with opened([folder]) as tree:
        by_name = grouped(tree.paths, lambda path: path.name)
        paths = []
        for name in names:
            parts = PurePosixPath(name.replace("\\", "/")).parts
            candidates = by_name.get(parts[-1], []) if parts else []
            found = [path for path in candidates if path.parts == parts]
            found = found or [path for path in candidates if path.parts[-len(parts) :] == parts]
            if len(found) != 1:
                problem = "several images" if found else "no image"
                raise UserError(f"{folder}: holds {problem} called '{name}'; check the name")
            paths.append(found[0])
        return tree.images(paths, size)


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith((".", "__")) for part in path.parts)  # such as __MACOSX


def square(image: Any, size: int) -> Array:
    """Return a PIL image as a (3, size, size) array, as a viewer shows it: upright and on white."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    flat = image.convert("RGB")
    if image.has_transparency_data:
        layer, flat = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        flat.paste(layer, mask=layer)
    return np.asarray(flat.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def require_classes(root: Path, groups: list[ImageGroup], count: int) -> None:
    """Raise UserError unless all groups have the same `count` classes, or labels would shift."""
    for group in groups:
        unshared = set(group.classes) ^ set(groups[0].classes)
        problem = f"{group.name} has {len(group.classes)} class folders"
        if unshared:
            problem += f", and differs from {groups[0].name} in {', '.join(sorted(unshared))}"
        if unshared or len(group.classes) != count:
            raise UserError(f"{root}: {problem}; each needs the same {count}")
