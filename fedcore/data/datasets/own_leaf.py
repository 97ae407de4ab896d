"""A user's files in LEAF's JSON."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np

from fedcore.data import folders, formats
from fedcore.data.datasets.examples import Examples
from fedcore.data.datasets.inputs import TreatAs
from fedcore.data.datasets.leaf import Shard, shards_in, users_in
from fedcore.data.datasets.own import AtPath, Side, UserPath, with_size
from fedcore.data.site_files import flags_of_test, split_named
from fedcore.util.errors import UserError
from fedcore.util.options import Count


@dataclass(frozen=True)
class OwnLeaf(AtPath):
    """LEAF's JSON: one file, a zip file, or a folder of them, perhaps in `train` and `test`."""

    name = "leaf"

    image: tuple[Count, Count] | tuple[Count, Count, Count] | None = None  # the shape of an `x`
    field: int | None = None  # the place of the text, if an `x` is a record
    images: UserPath | None = None  # the folder of images that an `x` names, if not in `path`
    size: Side | None = None  # of such images: 32 unless given
    treat_as: TreatAs | None = None

    def settled(self, size: int | None) -> Self:
        return with_size(self, size) if self.images else self

    def files(self) -> list[Path]:
        return [Path(name) for name in (self.path, self.images) if name]

    def load(self) -> Examples:
        split_of, notes = self._shards()
        inputs, labels, clients, splits = list[Any](), [], [], []
        for shard, split in split_of.items():
            with formats.reading(shard[0]):
                for user, x, y in users_in(shard):
                    inputs += map(self._input, x)
                    labels += y
                    clients += [user] * len(y)
                    splits += [split] * len(y)
        examples = Examples(inputs, labels, clients, flags_of_test(splits), notes=notes)
        if not folders.looks_like_images(inputs):
            return examples
        try:
            pixels = folders.images_named(Path(self.images or self.path), inputs, self.size or 32)
        except UserError as error:
            raise UserError(
                f"{self.path}: its inputs are the names of image files, and `dataset.images` must "
                f"be their folder: {error}"
            ) from None
        return examples._replace(inputs=pixels)

    def _shards(self) -> tuple[dict[Shard, str], list[str]]:
        """Return the files to read with the split of each, or "" for none, and any note."""
        root = Path(self.path)
        files = list(map(Path, folders.files_under(root))) if root.is_dir() else [root]
        split_of = {}
        for path, name in shards_in([f for f in files if f == root or f.suffix == ".json"]):
            own = path.relative_to(root) if root.is_dir() else PurePosixPath(name)
            # The nearest folder says most: `train/all_data_train_9.json`, `test/part_0/data.json`.
            found = map(split_named, [*reversed(own.parent.parts), own.stem])
            split_of[path, name] = next(filter(None, found), "")
        splits = set(split_of.values()) - {""}
        if len(splits) == 1:  # such a folder may hold the splits, which only the files' names tell
            by_name = {shard: split_named(Path(shard[1]).stem) or "" for shard in split_of}
            if len(set(by_name.values()) - {""}) > 1:
                split_of, splits = by_name, set(by_name.values()) - {""}
        if len(splits) > 1:  # LEAF keeps the unsplit data beside them
            return {shard: split for shard, split in split_of.items() if split}, []
        if splits and "" in split_of.values():
            note = f"Only some files are named after a split ({min(splits)}), so all are pooled."
            return split_of, [note]
        return split_of, []

    def _input(self, x: Any) -> Any:
        """Return one of LEAF's `x` values as a text, an image or a vector."""
        if self.field is not None:
            x = x[self.field]
        if isinstance(x, list) and any(isinstance(each, str) for each in x[:9]):
            raise UserError(
                f"{self.path}: an input is a record; set `dataset.field` to the index of its text"
            )
        return x if isinstance(x, str) else np.array(x, np.float32).reshape(self.image or -1)
