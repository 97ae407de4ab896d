"""The downloads that some runs still wait for."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fedcore.core.dataset import Dataset
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.studies import paths


class Download(NamedTuple):
    """A job that may find its data missing."""

    rule: str
    wildcards: tuple[tuple[str, str], ...]
    listing: Path


class Downloads:
    """Finds the downloads that runs need. Answers are cached, so they hold for a whole call."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_model = functools.cache(store.has_pretrained)
        self.is_prepared = functools.cache(store.prepared_fingerprint)
        self.of_dataset = functools.cache(self._of_dataset)

    def of(self, specs: Iterable[Spec]) -> list[Download]:
        found = set[Download]()
        for spec in specs:
            for dataset in spec.datasets:
                found.update(self.of_dataset(dataset))
            if (model := spec.model.pretrained) and not self._has_model(model):
                found.add(Download("fetch", (("repository", model),), paths.pretrained(model)))
        return sorted(found)

    def _of_dataset(self, dataset: Dataset) -> list[Download]:
        if self.is_prepared(dataset):
            return []
        if parts := dataset.parts():
            return [download for part in parts for download in self.of_dataset(part)]
        if self._store.is_at_hand(dataset):
            return []
        return [Download("download", (("dataset", dataset.key),), paths.source(dataset.key))]
