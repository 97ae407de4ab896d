"""Datasets in LEAF's JSON (Caldas et al., 2018), which lists each user's samples."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import numpy as np

from fedcore.core.data_files import Files, first_file
from fedcore.core.dataset import Dataset, Split
from fedcore.data import archives, formats
from fedcore.data.site_files import split_named
from fedcore.util.arrays import Array
from fedcore.util.options import Count

Shard = tuple[Path, str]  # a file, and the JSON's name in it
_TOKEN = re.compile(r"[\w']+|[.,!?;]")
_MOST_TOKENS = 140
_WORD_VECTORS = "embs.json"  # LEAF keeps it with the tweets


def shards_in(files: list[Path]) -> list[Shard]:
    """List the JSON files of users among these files, and inside any that are zip files."""
    found = []
    for path in files:
        if zipfile.is_zipfile(path):
            with formats.reading(path), zipfile.ZipFile(path) as archive:
                names = [name for name in sorted(archive.namelist()) if name.endswith(".json")]
            found += [(path, name) for name in names if not Path(name).name.startswith(".")]
        else:
            found.append((path, path.name))
    return [(path, name) for path, name in found if PurePosixPath(name).name != _WORD_VECTORS]


def upstream_shards_in(files: list[Path]) -> list[Shard]:
    """List the JSON files of users. If there is a folder `all_data`, only those in it count."""
    shards = shards_in(files)
    if not shards:
        raise ValueError("it holds no JSON file of users")
    inside = [shard for shard in shards if PurePosixPath(shard[1]).parent.name == "all_data"]
    return inside or shards


def users_in(shard: Shard) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Yield the name, the inputs and the labels of each user that has samples."""
    for user, samples in json.loads(archives.read_member(*shard))["user_data"].items():
        if len(samples["x"]) != len(samples["y"]):
            raise ValueError(f"user {user} has unequal numbers of inputs and labels")
        if samples["y"]:
            yield user, samples["x"], samples["y"]


def read_users(shards: list[Shard], convert: Callable[[list[Any]], Array]) -> Split:
    """Return all users' samples as one split. `convert` makes an array of one user's inputs."""
    inputs, labels, owners = [], [], []
    numbers: dict[str, int] = {}  # a user may span several files
    for shard in shards:
        with formats.reading(shard[0]):
            for user, x, y in users_in(shard):
                inputs.append(convert(x))
                labels += y
                owners += [numbers.setdefault(user, len(numbers))] * len(y)
    return Split(np.concatenate(inputs), np.array(labels), owners=np.array(owners))


@dataclass(frozen=True)
class Leaf(Dataset):
    protocol, compares = "pfl", False
    addresses = ("https://federatedscope.oss-cn-beijing.aliyuncs.com/",)

    def find_in(self, folder: Path) -> list[Path] | None:
        if archive := first_file(*(folder / name for name in self.checksums)):
            return [archive]
        for place in self.places_in(folder):
            for inner in (place / "all_data", place):
                if loose := sorted(inner.glob("all_data*.json")):
                    return loose
        return None


@dataclass(frozen=True)
class Femnist(Leaf):
    """NIST's handwritten digits and letters, by writer. Upstream has 100 writers to a file."""

    name, title = "femnist", "FEMNIST"
    shape, classes = (1, 28, 28), 62
    owners = 200
    checksums: ClassVar[dict[str, Any]] = {"femnist_all_data.zip": None}
    upstream_shards: ClassVar[int] = 36

    shards: Count = 2  # how many of the files are read; always the same ones

    @property
    def sizes(self) -> tuple[int, int]:
        return 22_000 * self.shards, 0

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        with formats.reading(files[0]):
            shards = upstream_shards_in(files)
            chosen = np.sort(np.random.RandomState(0).permutation(len(shards))[: self.shards])
            split = read_users([shards[index] for index in chosen], self._images)
        return split, split.emptied()

    def _images(self, rows: list[Any]) -> Array:
        """Convert one writer's pixels, from 0 to 1 (LEAF) or 0 to 255 (FederatedScope), to uint8.

        The paper that they wrote on is white, so the largest pixel tells which scale it is.
        """
        values = np.asarray(rows, np.float64)
        scaled = np.rint(values * 255)
        if scaled.min() >= 0 and scaled.max() <= 255:
            values = scaled
        return formats.whole_pixels(values).reshape(-1, *self.shape)

    def alteration(self, files: list[Path]) -> str | None:
        shards = upstream_shards_in(files)
        if len({split_named(name) for _, name in shards} - {None}) > 1:
            return "its own splits are pooled and drawn afresh, which `name: leaf` would not do"
        count, whole = len(shards), self.upstream_shards
        return f"its writers come from {count} files, not {whole}" if count != whole else None


class Glove(Files):
    """50-dimensional word vectors (Pennington, Socher and Manning, 2014)."""

    name, text = "glove", "glove.6B.50d.txt"
    addresses = (
        "https://nlp.stanford.edu/data/",
        "https://huggingface.co/stanfordnlp/glove/resolve/main/",
    )
    checksums: ClassVar[dict[str, Any]] = {"glove.6B.zip": None}

    def find_in(self, folder: Path) -> list[Path] | None:
        texts = (place / self.text for place in self.places_in(folder))
        found = first_file(*texts, *(folder / name for name in self.checksums))
        return [found] if found else None


@dataclass(frozen=True)
class Twitter(Leaf):
    """Sentiment140 (Go, Bhayani and Huang) by user. A tweet is the mean of its words' vectors."""

    name, title = "twitter", "Twitter"
    aliases = ("sent140",)
    modality, shape, classes = "vectors", (50,), 2
    owners = 660_120
    sizes, compares = (1_600_498, 0), True
    checksums: ClassVar[dict[str, Any]] = {"twitter_all_data.zip": None}
    needs = (Glove(),)

    def read(self, files: list[Path]) -> tuple[Split, Split]:
        *tweets, glove = files
        with formats.reading(tweets[0]):
            shards = upstream_shards_in(tweets)
            # A tweet's text is its fifth field.
            split = read_users(shards, lambda rows: np.array([row[4] for row in rows], object))
        with formats.reading(glove):
            lines = io.BytesIO(archives.read_member(glove, Glove.text))
            words, _, numbers = zip(*(line.partition(b" ") for line in lines), strict=True)
            vectors = np.loadtxt(numbers, np.float32, ndmin=2)
            row_of = {word.decode(): row for row, word in enumerate(words)}
        means = np.zeros((len(split.labels), vectors.shape[1]), np.float32)
        for mean, text in zip(means, split.inputs, strict=True):
            tokens = _TOKEN.findall(text.lower())[:_MOST_TOKENS]
            if known := [row_of[token] for token in tokens if token in row_of]:
                mean[:] = vectors[known].mean(0)
        split = split._replace(inputs=means)
        return split, split.emptied()
