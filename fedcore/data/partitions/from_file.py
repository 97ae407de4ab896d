"""A partition that a table gives: a row for each sample, with its client and perhaps its split."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.dataset import Dataset, Prepared, Split
from fedcore.core.partition import Assignment, Partition, rows_by_owner
from fedcore.core.spec import Spec
from fedcore.data.datasets.own import UserPath
from fedcore.data.site_files import split_named
from fedcore.data.table_columns import ColumnReader, looked_up
from fedcore.data.table_reader import read_table
from fedcore.data.text_files import natural_order
from fedcore.util.arrays import Array
from fedcore.util.errors import NotApplicableError, UserError
from fedcore.util.files import remembered
from fedcore.util.options import Natural

SPLITS = ("train", "validation", "test")


class _Listing(NamedTuple):
    names: list[str]  # of the clients, in order
    samples: Array
    clients: Array  # each row's index into `names`
    splits: Array  # each row's index into SPLITS


@dataclass(frozen=True, kw_only=True)
class FromFile(Partition):
    """The table has the columns `sample` and `client`, and perhaps `split`.

    Samples are numbered from 0, in the order in which they are read. `fedcore partition` writes
    such a table.
    """

    name, title = "file", "From a file"

    path: UserPath
    clients: Natural = 0  # follows from the file

    @functools.cached_property
    def _listing(self) -> _Listing:
        return remembered(("partition", self.path), lambda: _read(Path(self.path)))

    def settled(self, dataset: Dataset) -> Partition:
        return replace(self, clients=len(self._listing.names))

    def identity(self) -> dict[str, Any]:
        content = hashlib.sha256(np.array(self._listing[1:], np.int64).data).hexdigest()
        return {k: v for k, v in super().identity().items() if k != "path"} | {"content": content}

    def check(self, spec: Spec) -> list[str]:
        if spec.dataset.modality in ("graph", "ratings", "problems"):
            raise NotApplicableError(
                f"partition: a file cannot divide {spec.dataset.name}; use its usual partition"
            )
        return []

    def client_names(self, data: Prepared, dataset: Dataset, assignment: Assignment) -> list[str]:
        return self._listing.names

    def split(self, train: Split, dataset: Dataset, seed: int) -> Assignment:
        count = len(train.labels)
        held, validation, _ = self._rows(dataset, max(count, sum(dataset.sizes)))
        if max(rows.max(initial=0) for rows in (*held, *validation)) >= count:
            raise UserError(
                f"{self.path}: it trains on samples of the test set that all clients share; "
                "leave them out, or set `protocol: pfl`"
            )
        has_validation = all(map(len, validation))
        return Assignment(held, None, validation if has_validation else ())

    def split_three_ways(self, data: Prepared, dataset: Dataset, seed: int) -> Assignment:
        held, validation, test = self._rows(dataset, len(data.labels))
        random = np.random.RandomState([seed, 3])
        if not any(map(len, test)) and not any(map(len, validation)):
            cut = [dataset.cut(random.permutation(rows)) for rows in held]
            held, validation, test = map(list, zip(*cut, strict=True))
        elif not any(map(len, validation)):
            cut = [np.split(random.permutation(rows), [round(0.75 * len(rows))]) for rows in held]
            held, validation = map(list, zip(*cut, strict=True))
        return Assignment(held, None, validation, (), test)

    def _rows(self, dataset: Dataset, count: int) -> list[list[Array]]:
        """Return each client's rows for each split, in the order of the file."""
        listing = self._listing
        if listing.samples.max() >= count:
            raise UserError(
                f"{self.path}: it names the sample {listing.samples.max()}, and the data has "
                f"{count}, numbered from 0; correct it"
            )
        rows = np.argsort(dataset.sample_numbers(count))[listing.samples]
        by_split = []
        for split in range(len(SPLITS)):
            own = listing.splits == split
            places = rows_by_owner(listing.clients[own], len(listing.names))
            by_split.append([rows[own][each] for each in places])
        return by_split


def _read(path: Path) -> _Listing:
    if not path.is_file():
        raise UserError(f"partition.path: there is no {path}; check the path and working folder")
    file = read_table(path, "sample", None)
    if "client" not in file.cells or file.cells.empty:
        raise UserError(f"{path}: it needs rows under the columns `sample` and `client`; add them")
    lines, has_splits = file.cells.index, "split" in file.cells
    reader = ColumnReader([file], [""], None, None)
    samples = reader.values(["sample"], numeric=["sample"])[0][:, 0]
    pieces = reader.pieces("client")
    client_of = reader.merged(pieces, str)
    names = sorted(set(client_of.values()), key=natural_order)
    number = {name: index for index, name in enumerate(names)}
    clients = looked_up(pieces, {text: number[name] for text, name in client_of.items()})
    splits = np.zeros(len(samples), np.int64)
    if has_splits:
        known = {name: index for index, name in enumerate(SPLITS)}
        (cells,) = reader.pieces("split")
        splits = looked_up(
            [cells], {t: known.get(split_named(t) or "", -1) for t in cells.unique()}
        )
    is_repeat = np.ones(len(samples), bool)
    is_repeat[np.unique(samples, return_index=True)[1]] = False
    faults = {
        "its sample is no whole number from 0 on": ~(samples >= 0) | (samples % 1 > 0),
        "its sample is listed before": is_repeat,
        "it has no client": clients == number.get("", -1),
        "its split is none of train, validation and test": splits == -1,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise UserError(f"{path}: line {lines[rows.argmax()]}: {fault}; correct it")
    listing = _Listing(names, *(each.astype(np.int64) for each in (samples, clients, splits)))
    if idle := set(range(len(names))) - set(listing.clients[listing.splits == 0].tolist()):
        raise UserError(f"{path}: the client '{names[min(idle)]}' has no training sample; add one")
    return listing
