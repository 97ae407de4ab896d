"""A user's folders of images, NumPy archives and LEAF files."""

from __future__ import annotations

import re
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
from fedcore.data.datasets.own import FOR_ANY_DATA, WHOLE_DOMAINS, OwnData, UserPath
from fedcore.util.errors import UserError, suggest
from fedcore.util.limits import require_images_fit
from fedcore.util.options import Count, Name

_ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_ROLES |= dict.fromkeys(("val", "valid", "validation"), "validation")
Side = Annotated[Count, Field(ge=8)]


def _role(name: str) -> str | None:
    """The split that a name such as `seg_train` stands for."""
    return next((_ROLES[w] for w in re.findall(r"[a-z]+", name.lower()) if w in _ROLES), None)


def _split_by(names: list[str]) -> list[bool] | None:
    """Which samples are the test, if all these names are of splits; validation, if none is."""
    roles = {name: _role(name) for name in set(names)}
    if None in roles.values() or len(set(roles.values())) < 2:
        return None
    tested = "test" if "test" in roles.values() else "validation"
    return [roles[name] == tested for name in names]


def _class_labels(paths: list[PurePosixPath]) -> list[Any]:
    """Case counts only where two folders side by side differ in nothing else."""
    homes = {path.parent for path in paths}
    heeded = len({(home.parent, home.name.casefold()) for home in homes}) < len(homes)
    names = [path.parent.name if heeded else path.parent.name.casefold() for path in paths]
    return list(map(int, names)) if all(re.fullmatch("0|[1-9][0-9]*", n) for n in names) else names


@dataclass(frozen=True, kw_only=True)
class AtPath(OwnData):
    path: UserPath

    def files(self) -> list[Path]:
        return [Path(self.path)]


@dataclass(frozen=True)
class ImageFolder(AtPath):
    """`<class>/<image>`, perhaps under `<client>/`. One more level may be `train` and `test`."""

    name, aliases = "image-folder", ("images", "folder")

    by: Literal["client", "domain"] | None = None  # what the level above the classes is
    size: Side | None = None  # the model's unless given, or else 32

    def settled(self, size: int | None) -> Any:
        if self.by == "domain" and not isinstance(self, DomainFolder):
            return DomainFolder(path=self.path, size=self.size).settled(size)
        return replace(self, size=self.size or size or 32)

    def defaults(self) -> dict[str, Any]:
        partition = {"client": "natural", "domain": WHOLE_DOMAINS, None: None}[self.by]
        return {"partition": partition, "train": FOR_ANY_DATA}

    def load(self) -> Examples:
        with folders.opened(self.files()) as tree:
            paths = self._listed(tree)
            levels = [list(names) for names in zip(*(p.parts[:-1] for p in paths), strict=True)]
            above = levels[:-1]
            splits = [found for names in above if (found := _split_by(names))]
            groups = [names for names in above if len(set(names)) > 1 and not _split_by(names)]
            if len(groups) != bool(self.by):
                wanted = f"<{self.by}>/<class>/" if self.by else "<class>/"
                mend = "set `dataset.by` to client or domain" if groups else "remove `dataset.by`"
                raise UserError(
                    f"{self.path}: expected {wanted} folders, and found {paths[0].parent}/; "
                    + (mend if len(groups) < 2 else "remove a level")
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

    def _listed(self, tree: folders.Tree) -> list[PurePosixPath]:
        """Those at the commonest depth. Fewer above it are strays; any below it are in doubt."""
        paths = [p for p in tree.paths if p.suffix.lower() in folders.SUFFIXES and len(p.parts) > 1]
        if not paths:
            raise UserError(f"{self.path}: holds no <class>/ folders of images; check the path")
        depth = np.bincount([len(path.parts) for path in paths]).argmax()
        if deeper := next((path for path in paths if len(path.parts) > depth), None):
            raise UserError(f"{self.path}: {deeper} lies deeper than most images; move it")
        return [path for path in paths if len(path.parts) == depth]


@dataclass(frozen=True)
class DomainFolder(ImageFolder, Domains):
    """What `image-folder` becomes with `by: domain`."""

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
    """Arrays such as `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`."""

    name = "npz"

    inputs: Name | None = None  # the arrays' names, if they are not the usual ones
    label: Name | None = None
    client: Name | None = None

    def load(self) -> Examples:
        path = Path(self.path)
        with formats.reading(path), archives.open_zip(path), np.load(path) as archive:
            arrays = {squash(name): archive[name] for name in archive}

        def joined(key: str, usual: tuple[str, ...]) -> list[Any]:
            for word in map(squash, [getattr(self, key)] if getattr(self, key) else usual):
                for forms in (
                    ["{}train", "{}test"],
                    ["train{}", "test{}"],
                    ["{}", "{}test"],
                    ["{}"],
                ):
                    if all(form.format(word) in arrays for form in forms):
                        return [arrays[form.format(word)] for form in forms]
            mend = suggest(getattr(self, key) or "", arrays)
            raise UserError(f"{self.path}: found no array for `dataset.{key}`; {mend}")

        inputs = joined("inputs", ("x", "inputs", "images", "features", "data"))
        labels = joined("label", ("y", "labels", "label", "targets", "target"))
        with formats.reading(path):
            test = np.repeat([False, True], list(map(len, inputs))) if len(inputs) > 1 else None
            clients = np.concatenate(joined("client", ())).ravel().tolist() if self.client else None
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
        inputs, labels, clients, places = list[Any](), [], [], []
        shards = shards_in([f for f in files if f == root or f.suffix == ".json"])
        whole = ((path if root.is_dir() else Path(name), (path, name)) for path, name in shards)
        roles = {shard: _role(file.parent.name) or _role(file.stem) for file, shard in whole}
        if {"train", "test"} <= set(roles.values()):  # LEAF keeps the unsplit data beside them
            shards = [shard for shard in shards if roles[shard]]
        for shard in shards:
            with formats.reading(shard[0]):
                for user, x, y in users_in(shard):
                    inputs += map(self._input, x)
                    labels += y
                    clients += [user] * len(y)
                    places += [roles[shard] or ""] * len(y)
        return Examples(inputs, labels, clients, _split_by(places))

    def _input(self, x: Any) -> Any:
        x = x if self.field is None else x[self.field]
        if isinstance(x, list) and any(isinstance(each, str) for each in x[:9]):
            raise UserError(f"{self.path}: an input is a record; set `dataset.field` to its text's")
        return x if isinstance(x, str) else np.array(x, np.float32).reshape(self.image or -1)
