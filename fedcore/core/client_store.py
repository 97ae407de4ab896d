"""Keeps the clients' memories in RAM up to a budget, and the rest in files written once."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedcore.util.errors import UserError

_FILE_BYTES = 4 * 2**20  # small vectors share a file, which stays until none of them is in use


def require_tensors(memory: Mapping[str, object]) -> None:
    for name, value in memory.items():
        if not isinstance(value, Tensor):
            raise UserError(
                f"a memory holds only tensors, but its entry '{name}' is of type "
                f"{type(value).__name__}; use `server.weights.new_tensor(value)`"
            )


Place = tuple[str, int, str, list[int]]  # file, offset, dtype and shape


@dataclass(eq=False)
class _Entry:
    tensor: Tensor | None
    place: Place | None = None


class Memory(Mapping[str, Tensor]):
    """One client's vectors. Reading one that is on disk does not keep it in RAM."""

    def __init__(self, store: ClientStore, entries: dict[str, _Entry]) -> None:
        self._store, self.entries = store, entries

    def __getitem__(self, name: str) -> Tensor:
        entry = self.entries[name]
        return self._store.load(entry) if entry.tensor is None else entry.tensor

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class ClientStore:
    def __init__(self, device: torch.device, folder: Path | None, megabytes: float) -> None:
        """Without a folder, a temporary one is made when the budget is first passed."""
        self._device, self._folder, self._budget = device, folder, megabytes * 2**20
        self._entries: weakref.WeakKeyDictionary[_Entry, None] = weakref.WeakKeyDictionary()
        self._bytes = 0  # in RAM, at most; entries that were replaced may be gone
        self._pinned: set[str] = set()  # files that the checkpoint needs

    def updated(self, old: Memory | None, vectors: Mapping[str, Tensor]) -> Memory:
        """Return a client's memory with these vectors added or replaced."""
        require_tensors(vectors)
        entries = dict(old.entries) if old else {}
        for name, vector in vectors.items():
            if vector.untyped_storage().nbytes() > vector.nbytes:
                vector = vector.clone()  # a row would keep its whole cohort's matrix alive
            entries[name] = self._known(_Entry(vector))
            self._bytes += vector.nbytes
        if self._bytes > self._budget:
            self._spill()
        return Memory(self, entries)

    def load(self, entry: _Entry) -> Tensor:
        assert entry.place
        name, offset, dtype, shape = entry.place
        tensor = torch.empty(shape, dtype=getattr(torch, dtype))
        with (self._place() / name).open("rb") as file:
            file.seek(offset)
            if file.readinto(_bytes_of(tensor)) != tensor.nbytes:
                raise self._damaged(name)
        return tensor.to(self._device)

    def stored(self, memories: Mapping[int, Memory]) -> dict[int, dict[str, Place | None]]:
        """Write any vectors that are not on disk yet, and return where each one is."""
        self._write(entry for memory in memories.values() for entry in memory.entries.values())
        index = {
            client: {name: entry.place for name, entry in memory.entries.items()}
            for client, memory in memories.items()
        }
        for name in _files(index) - self._pinned:
            with (self._place() / name).open("rb") as file:
                os.fsync(file.fileno())
        return index

    def restored(self, index: Mapping[int, Mapping[str, Any]]) -> dict[int, Memory]:
        """Rebuild memories from what `stored` gave, or from format 1's own tensors."""
        for name in _files(index):
            if not (self._place() / name).is_file():
                raise self._damaged(name)
        return {
            client: Memory(self, {name: self._restored(each) for name, each in places.items()})
            for client, places in index.items()
        }

    def pin(self, indices: Iterable[Mapping[int, Mapping[str, Any]]]) -> None:
        """Keep these files from now on, in place of those pinned before."""
        self._pinned = {name for index in indices for name in _files(index)}

    def sweep(self) -> None:
        """Delete the files that neither a living state nor the checkpoint needs."""
        if self._folder and self._folder.is_dir():
            needed = self._pinned | {entry.place[0] for entry in self._entries if entry.place}
            for path in self._folder.glob("*.vectors"):
                if path.name not in needed:
                    path.unlink()

    def clear(self) -> None:
        """Delete every file of its own, and the folder if nothing else is in it."""
        self._pinned, self._entries = set(), weakref.WeakKeyDictionary()
        self.sweep()
        if self._folder:
            with suppress(OSError):
                self._folder.rmdir()

    def _restored(self, place: Any) -> _Entry:
        held = isinstance(place, Tensor)
        return self._known(_Entry(place.to(self._device)) if held else _Entry(None, place))

    def _known(self, entry: _Entry) -> _Entry:
        self._entries[entry] = None
        return entry

    def _spill(self) -> None:
        """Move the oldest vectors to disk until a tenth of the budget is free."""
        sizes = {entry: entry.tensor.nbytes for entry in self._entries if entry.tensor is not None}
        self._bytes, leaving = sum(sizes.values()), []
        for entry, size in sizes.items():
            if self._bytes <= 0.9 * self._budget:
                break
            self._bytes -= size
            leaving.append(entry)
        self._write(leaving)
        for entry in leaving:
            entry.tensor = None

    def _write(self, entries: Iterable[_Entry]) -> None:
        waiting = [entry for entry in entries if entry.place is None]
        while waiting:
            name = f"{uuid.uuid4().hex[:16]}.vectors"
            self._place().mkdir(parents=True, exist_ok=True)
            with (self._place() / name).open("wb") as file:
                while waiting and file.tell() < _FILE_BYTES:
                    entry = waiting.pop()
                    assert entry.tensor is not None
                    dtype = str(entry.tensor.dtype).removeprefix("torch.")
                    entry.place = (name, file.tell(), dtype, list(entry.tensor.shape))
                    file.write(_bytes_of(entry.tensor.cpu().contiguous()))

    def _place(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="fedcore-"))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder

    def _damaged(self, name: str) -> UserError:
        return UserError(
            f"{self._place() / name}: the file is damaged; delete checkpoint.pt to restart this run"
        )


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data


def _files(index: Mapping[int, Mapping[str, Any]]) -> set[str]:
    places = (place for own in index.values() for place in own.values())
    return {place[0] for place in places if not isinstance(place, Tensor)}
