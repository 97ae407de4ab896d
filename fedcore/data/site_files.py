"""What the names of a user's files and folders say: the client, and the split."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fedcore.data.folders import files_under
from fedcore.data.text_files import natural_order
from fedcore.util.errors import UserError

_SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation", "eval"), "validation")
_SPLIT_WORD = re.compile(rf"(?:^|[ _.-]+)({'|'.join(_SPLIT_WORDS)})(?=$|[ _.-])", re.IGNORECASE)
_COMPRESSED = (".gz", ".bz2")
_NO_DATA = ("readme", "license", "licence", "~$")  # how such names start


class SiteFile(NamedTuple):
    path: Path
    client: str  # empty if the file is not that of one client
    is_test: bool


def split_named(name: str) -> str | None:
    """Return the split that a name such as `seg_train` stands for, if any."""
    for word in re.findall(r"[a-z]+", name.lower()):
        if word in _SPLIT_WORDS:
            return _SPLIT_WORDS[word]
    return None


def flags_of_test(names: Sequence[str]) -> list[bool] | None:
    """Given each sample's folder, mark the test samples, or the validation ones if there are none.

    Return None unless the folders are named after two or more splits.
    """
    split_of = {name: split_named(name) for name in set(names)}
    if None in split_of.values() or len(set(split_of.values())) < 2:
        return None
    tested = "test" if "test" in split_of.values() else "validation"
    return [split_of[name] == tested for name in names]


def site_files(root: Path, suffixes: Collection[str]) -> tuple[list[SiteFile], list[str]]:
    """List a folder's files of data by client, and return notes on the others.

    A file's path names its client and perhaps its split, as in `north.csv`, `train/north.csv`,
    `north/train.csv` and `north_train.csv`. A single file is returned as it is.
    """
    if not root.is_dir():
        return [SiteFile(root, "", False)], []
    names, others = {}, []
    for path in map(Path, files_under(root)):
        own = path.relative_to(root)
        own = own.with_suffix("") if own.suffix.lower() in _COMPRESSED else own
        if own.suffix.lower() in suffixes and not own.name.lower().startswith(_NO_DATA):
            names[path] = own.with_suffix("").parts
        else:
            others.append(path.name)
    if not names:
        raise UserError(f"{root}: holds no {' or '.join(sorted(suffixes))} file; check the path")

    splits = [" ".join(_SPLIT_WORD.findall(" ".join(parts))) for parts in names.values()]
    is_test, clients = flags_of_test(splits), list(names.values())
    if is_test:
        clients = [tuple(_SPLIT_WORD.sub("", part).strip(" _.-") for part in c) for c in clients]
    elif {"train", "test"} <= set(map(split_named, splits)):
        unsplit = list(names)[splits.index("")]
        raise UserError(f"{unsplit}: its name says neither train nor test, as others' do; move it")
    files = map(SiteFile, names, _shortened(clients), is_test or [False] * len(names))
    ordered = sorted(files, key=lambda file: (file.is_test, natural_order(file.client)))
    listed = ", ".join(others[:3]) + (f" and {len(others) - 3} more" if others[3:] else "")
    return ordered, [f"In {root.name}, these files are not read: {listed}."] if others else []


def _shortened(paths: list[tuple[str, ...]]) -> list[str]:
    """Return the clients' names without what all share, as `processed.` in `processed.va`."""
    words = [re.split(r"(?<=[./])|(?=[./])", "/".join(filter(None, parts))) for parts in paths]
    if len(set(map(tuple, words))) > 1:
        for end in (0, -1):
            while all(own[1:] for own in words) and len({own[end] for own in words}) == 1:
                for own in words:
                    own.pop(end)
    return ["".join(own) for own in words]
