"""A user's folders of images, NumPy archives and LEAF files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from fedcore.core.component import squash
from fedcore.core.dataset import Domain, Domains
from fedcore.data import archives, folders, formats
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.leaf import shards_in, users_in
from fedcore.data.datasets.own import CLIENT_PER_DOMAIN, TRAIN_DEFAULTS, OwnData, UserPath
from fedcore.util.errors import UserError, suggest
from fedcore.util.limits import require_images_fit
from fedcore.util.options import Count, Name

_SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation"), "validation")
Side = Annotated[Count, Field(ge=8)]  # of a square image, in pixels


def _split_named(name: str) -> str | None:
    """Return the split that a name such as `seg_train` stands for, if any."""
    for word in re.findall(r"[a-z]+", name.lower()):
        if word in _SPLIT_WORDS:
            return _SPLIT_WORDS[word]
    return None


def _test_flags(names: Sequence[str]) -> list[bool] | None:
    """Given each sample's folder, mark the test samples, or the validation ones if there are none.

    Return None unless the folders are named after two or more splits.
    """
    split_of = {name: _split_named(name) for name in set(names)}
    if None in split_of.values() or len(set(split_of.values())) < 2:
        return None
    tested = "test" if "test" in split_of.values() else "validation"
    return [split_of[name] == tested for name in names]


def _class_labels(paths: list[PurePosixPath]) -> list[Any]:
    """Return each image's class: its folder's name, as a number if every name is one."""
    names = [path.parent.name for path in paths]
    parents = {path.parent for path in paths}
    # Case matters only if two folders side by side differ in nothing else.
    if len({(folder.parent, folder.name.casefold()) for folder in parents}) == len(parents):
        names = [name.casefold() for name in names]
    return list(map(int, names)) if all(re.fullmatch("0|[1-9][0-9]*", n) for n in names) else names


@dataclass(frozen=True, kw_only=True)
class AtPath(OwnData):
    """A dataset in one file or folder."""

    path: UserPath

    def files(self) -> list[Path]:
        return [Path(self.path)]


@dataclass(frozen=True)
class ImageFolder(AtPath):
    """Images in `<class>/` folders, perhaps under `<client>/`, and under `train/` and `test/`."""

    name, aliases = "image-folder", ("images", "folder")

    by: Literal["client", "domain"] | None = None  # what the level above the classes is
    size: Side | None = None  # the model's unless given, or else 32

    def settled(self, size: int | None) -> Any:
        if self.by == "domain" and not isinstance(self, DomainFolder):
            return DomainFolder(path=self.path, size=self.size).settled(size)
        return replace(self, size=self.size or size or 32)

    def defaults(self) -> dict[str, Any]:
        partition = {"client": "natural", "domain": CLIENT_PER_DOMAIN, None: None}[self.by]
        return {"partition": partition, "train": TRAIN_DEFAULTS}

    def load(self) -> Examples:
        with folders.opened(self.files()) as tree:
            paths = self._class_images(tree)
            # For each level above the class folders, the name of each image's folder there.
            levels = list(zip(*(path.parts[:-2] for path in paths), strict=True))
            splits = list(filter(None, map(_test_flags, levels)))
            groups = [names for names in levels if len(set(names)) > 1 and not _test_flags(names)]
            if len(groups) != (1 if self.by else 0):
                wanted = f"<{self.by}>/<class>/" if self.by else "<class>/"
                advice = {0: "remove `dataset.by`", 1: "set `dataset.by` to client or domain"}
                raise UserError(
                    f"{self.path}: expected {wanted} folders, and found {paths[0].parent}/; "
                    + advice.get(len(groups), "remove a level")
                )
            require_images_fit("dataset.size", len(paths), 3, self.size or 32)
            notes = []
            if left := sum(p.suffix.lower() in folders.SUFFIXES for p in tree.paths) - len(paths):
                notes.append(f"Images outside the class folders are left out: {left}.")
            return Examples(
                tree.images(paths, self.size or 32),
                _class_labels(paths),
                clients=groups[0] if self.by == "client" else None,
                test=splits[0] if splits else None,
                domains=groups[0] if self.by == "domain" else None,
                notes=notes,
            )

    def _class_images(self, tree: folders.Tree) -> list[PurePosixPath]:
        """List the images at the most common depth. Skip those above it, and refuse any below."""
        paths = [p for p in tree.paths if p.suffix.lower() in folders.SUFFIXES and len(p.parts) > 1]
        if not paths:
            raise UserError(f"{self.path}: holds no <class>/ folders of images; check the path")
        depth = np.bincount([len(path.parts) for path in paths]).argmax()
        if deeper := [path for path in paths if len(path.parts) > depth]:
            raise UserError(f"{self.path}: {deeper[0]} lies deeper than most images; move it")
        return [path for path in paths if len(path.parts) == depth]


@dataclass(frozen=True)
class DomainFolder(ImageFolder, Domains):
    """Images in `<domain>/<class>/` folders. `image-folder` with `by: domain` becomes this."""

    name = "domain-folder"

    by: Literal["domain"] = "domain"

    @property
    def known(self) -> dict[str, Domain]:  # type: ignore[override]
        return {name: Domain(name, train, test) for name, train, test in self.facts.domains}

    def settled(self, size: int | None) -> Self:
        if self.domains:
            raise UserError("dataset.domains: every folder is a domain; move the others away")
        return super().settled(size)


@dataclass(frozen=True)
class Npz(AtPath):
    """A NumPy archive with arrays such as `x` and `y`, perhaps split as in `x_train`, `x_test`."""

    name = "npz"

    inputs: Name | None = None  # the arrays' names, if they are not the usual ones
    label: Name | None = None
    client: Name | None = None

    def load(self) -> Examples:
        path = Path(self.path)
        with formats.reading(path), archives.open_zip(path), np.load(path) as archive:
            arrays = {squash(name): archive[name] for name in archive}

        def find(key: str, *usual: str) -> list[Any]:
            """Return the array that this option names, or its training and its test part."""
            given = getattr(self, key)
            for word in [squash(given)] if given else usual:
                for pattern in ("{0}train {0}test", "train{0} test{0}", "{0} {0}test", "{0}"):
                    names = pattern.format(word).split()
                    if all(name in arrays for name in names):
                        return [arrays[name] for name in names]
            advice = suggest(given or "", arrays)
            raise UserError(f"{self.path}: found no array for `dataset.{key}`; {advice}")

        inputs = find("inputs", "x", "inputs", "images", "features", "data")
        labels = find("label", "y", "labels", "label", "targets", "target")
        with formats.reading(path):
            test = np.repeat([False, True], list(map(len, inputs))) if len(inputs) > 1 else None
            clients = np.concatenate(find("client")).ravel().tolist() if self.client else None
            return Examples(np.concatenate(inputs), np.concatenate(labels), clients, test)


@dataclass(frozen=True)
class OwnLeaf(AtPath):
    """LEAF's JSON: one file, a zip file, or a folder of them, perhaps in `train` and `test`."""

    name = "leaf"

    image: tuple[Count, Count] | tuple[Count, Count, Count] | None = None  # the shape of an `x`
    field: int | None = None  # the place of the text, if an `x` is a record

    def load(self) -> Examples:
        root = Path(self.path)
        files = list(map(Path, folders.files_under(root))) if root.is_dir() else [root]
        inputs, labels, clients, splits = list[Any](), [], [], []
        shards = shards_in([f for f in files if f == root or f.suffix == ".json"])
        split_of = {}
        for path, name in shards:
            file = path if root.is_dir() else Path(name)
            split_of[path, name] = _split_named(file.parent.name) or _split_named(file.stem)
        if {"train", "test"} <= set(split_of.values()):  # LEAF keeps the unsplit data beside them
            shards = [shard for shard in shards if split_of[shard]]
        for shard in shards:
            with formats.reading(shard[0]):
                for user, x, y in users_in(shard):
                    inputs += map(self._input, x)
                    labels += y
                    clients += [user] * len(y)
                    splits += [split_of[shard] or ""] * len(y)
        return Examples(inputs, labels, clients, _test_flags(splits))

    def _input(self, x: Any) -> Any:
        """Return one of LEAF's `x` values as a text, an image or a vector."""
        if self.field is not None:
            x = x[self.field]
        if isinstance(x, list) and any(isinstance(each, str) for each in x[:9]):
            raise UserError(
                f"{self.path}: an input is a record; set `dataset.field` to the index of its text"
            )
        return x if isinstance(x, str) else np.array(x, np.float32).reshape(self.image or -1)
