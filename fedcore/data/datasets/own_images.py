"""A user's folders of images."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal, Self

import numpy as np

from fedcore.core.dataset import Domain, Domains
from fedcore.data import folders
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.own import CLIENT_PER_DOMAIN, TRAIN_DEFAULTS, AtPath, Side, with_size
from fedcore.data.site_files import flags_of_test
from fedcore.util.errors import UserError
from fedcore.util.limits import require_images_fit


def _class_labels(paths: list[PurePosixPath]) -> list[Any]:
    """Return each image's class: its folder's name, as a number if every name is one."""
    names = [path.parent.name for path in paths]
    parents = {path.parent for path in paths}
    # Case matters only if two folders side by side differ in nothing else.
    if len({(folder.parent, folder.name.casefold()) for folder in parents}) == len(parents):
        names = [name.casefold() for name in names]
    return list(map(int, names)) if all(re.fullmatch("0|[1-9][0-9]*", n) for n in names) else names


@dataclass(frozen=True)
class ImageFolder(AtPath):
    """Images in `<class>/` folders, perhaps under `<client>/`, and under `train/` and `test/`."""

    name, aliases = "image-folder", ("images", "folder")

    by: Literal["client", "domain"] | None = None  # what the level above the classes is
    size: Side | None = None  # the model's unless given, or else 32

    def settled(self, size: int | None) -> Any:
        if self.by == "domain" and not isinstance(self, DomainFolder):
            options = {name: getattr(self, name) for name in ("path", "size", "task", "positive")}
            return DomainFolder(**options).settled(size)
        return with_size(self, size)

    def defaults(self) -> dict[str, Any]:
        partition = {"client": "natural", "domain": CLIENT_PER_DOMAIN, None: None}[self.by]
        return {"partition": partition, "train": TRAIN_DEFAULTS}

    def load(self) -> Examples:
        with folders.opened(self.files()) as tree:
            paths = self._class_images(tree)
            # For each level above the class folders, the name of each image's folder there.
            levels = list(zip(*(path.parts[:-2] for path in paths), strict=True))
            splits = list(filter(None, map(flags_of_test, levels)))
            groups = [names for names in levels if len(set(names)) > 1 and not flags_of_test(names)]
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
