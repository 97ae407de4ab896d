"""Caches the facts about a user's files, so that planning reads them only after a change."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fedcore.core.dataset import Split
from fedcore.data.datasets.examples import Facts
from fedcore.data.folders import files_under
from fedcore.util.errors import UserError
from fedcore.util.files import atomic, default_cache, digest, to_json, write_text

_FACTS_VERSION = 3  # raise it when the same file would give other facts, so that none is reused
_LARGE_TABLE = 10**6  # cells

Examined = tuple[tuple[Split, Split], Facts]


class Survey:
    """A large table's arrays wait beside its facts until a store takes them, to save a reading."""

    def __init__(self, options: dict[str, Any], files: list[Path]) -> None:
        self._options, self._files, self._folder = options, files, default_cache() / "surveys"
        places = [str(path.resolve()) for path in files]
        self._waiting = self._folder / f"{digest(places)}.npz"  # a later reading replaces it

    def facts(self, read: Callable[[], Examined]) -> Facts:
        """Return the facts from the cache, or from `read` if a file has changed."""
        cached = self._folder / f"{digest([_FACTS_VERSION, self._options, self._stamps()])}.json"
        with suppress(OSError, ValueError, TypeError):
            return Facts(*json.loads(cached.read_bytes()))
        splits, facts = read()
        with suppress(OSError):  # a cache that cannot be written only costs time
            write_text(cached, to_json(facts))
            if len(facts.columns) * sum(facts.sizes) >= _LARGE_TABLE:
                self._keep(splits, facts.fingerprint)
        return facts

    def take(self, facts: Facts) -> Examined | None:
        """Return the arrays that wait for a store and delete them, if these facts are theirs."""
        unreadable = suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile)
        with unreadable, self._waiting.open("rb") as file, np.load(file) as stored:
            if stored["fingerprint"] == facts.fingerprint:
                training, test = (
                    Split._make(stored.get(f"{index}_{field}") for field in Split._fields)
                    for index in range(2)
                )
                self._waiting.unlink()
                return (training, test), facts
        return None

    def _keep(self, splits: tuple[Split, Split], fingerprint: str) -> None:
        arrays = {
            f"{index}_{field}": array
            for index, split in enumerate(splits)
            for field, array in split._asdict().items()
            if array is not None
        }
        with atomic(self._waiting) as file:
            np.savez(file, allow_pickle=False, fingerprint=fingerprint, **arrays)

    def _stamps(self) -> dict[str, tuple[int, int, int]]:
        stamps = {}
        for path in self._files:
            if not path.exists():
                raise UserError(f"dataset: there is no {path}; check the path and working folder")
            for file in map(Path, files_under(path)) if path.is_dir() else [path]:
                stat = file.stat()
                stamps[str(file.resolve())] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return stamps
