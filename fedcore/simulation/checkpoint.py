"""A run's folder: its lock and its checkpoint, which holds tensors and plain data only.

The checkpoint says where each client's vectors are, so it never writes one twice. Format 1 held the
vectors themselves, and had neither the key `siblings` (further shared models) nor `judge` (the
evaluator's memory).
"""

import io
import json
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import Timeout

from fedcore.core import result
from fedcore.core.client_store import require_tensors
from fedcore.core.network import BASE
from fedcore.core.result import ENGINE_REVISION, Result
from fedcore.core.state import State, Vectors
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError
from fedcore.util.files import atomic, to_json
from fedcore.util.locks import locked

FORMAT = 2
FILE_NAME = "checkpoint.pt"
MEMORIES = "clients"  # the folder of the clients' vectors
MIN_INTERVAL = 2.0  # seconds between checkpoints
MAX_COST = 0.04  # share of the run's time that writing them may take

DAMAGE = (RuntimeError, EOFError, OSError, KeyError, TypeError, pickle.UnpicklingError)

History = list[dict[str, float]]


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder. The lock ends with this process, however it ends."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".lock", wait=False))
        except Timeout:
            raise UserError(
                f"{folder}: another process is training here; wait for it to finish"
            ) from None
        except OSError as error:
            raise UserError(f"{folder}: {error.strerror}; choose another folder") from None
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield


class StoredRun(NamedTuple):
    """What a folder says of the run in it."""

    name: str
    fingerprint: str  # of its data
    is_from_earlier_engine: bool
    backend: str | None = None  # known only for a finished run

    @classmethod
    def of(cls, finished: Result) -> "StoredRun":
        about = finished.provenance
        is_earlier = finished.is_from_earlier_engine
        return cls(finished.name, about["data_fingerprint"], is_earlier, about.get("trainer"))


class Checkpoints:
    def __init__(
        self, folder: Path, name: str, fingerprint: str, inspect: Callable[[StoredRun], None]
    ) -> None:
        """`inspect` sees any run that the folder holds, and may refuse it with a better reason."""
        self._folder, self._path, self._inspect = folder, folder / FILE_NAME, inspect
        self._about = {"format": FORMAT, "run": name, "fingerprint": fingerprint}
        self._due = 0.0
        self._stored = self._read()

    def finished(self) -> Result | None:
        """Return the result if the run is over. A lost `result.json` is written again."""
        if (self._folder / result.FILE_NAME).exists():
            try:
                found = Result.load(self._folder)
            except UserError:
                if "result" not in self._stored:
                    raise
            else:
                self._require_same(StoredRun.of(found))
                return found
        if "result" not in self._stored:
            return None
        found = Result(**json.loads(self._stored["result"]))
        found.save(self._folder)
        return found

    def go_on_from(self, stored: dict[str, Any]) -> None:
        """Take over the last state of a run with fewer rounds."""
        self._stored = stored

    def resume(self, start: State) -> tuple[State, History, dict[str, Array]]:
        """Return the stored state, history and evaluator's memory, or else those of the start."""
        stored, self._stored = self._stored, {}
        if not stored:
            return start, [], {}
        device, store = start.server.weights.device, start.server.federation.vault
        saved, models = [stored, *stored.get("siblings", ())], []
        for fresh, own in zip(start.models, saved, strict=True):
            model, memory = _on(device, own["model"]), _on(device, own["server"])
            server = replace(fresh.server, round=stored["round"], memory=memory, **model)  # type: ignore[arg-type]
            models.append(State(server, store.restored(own["clients"])))
        store.pin(own["clients"] for own in saved)
        evaluator_memory = {
            name: tensor.numpy() for name, tensor in stored.get("judge", {}).items()
        }
        return State.joined(models), stored["history"], evaluator_memory

    def save_if_due(
        self, state: State, history: History, evaluator_memory: Mapping[str, Array]
    ) -> None:
        began, store = time.monotonic(), state.server.federation.vault
        if began < self._due:
            return
        models: list[dict[str, Any]] = [
            _model(each)
            | {"server": _stored(each.server.memory), "clients": store.stored(each.memories)}
            for each in state.models
        ]
        judge = {name: torch.tensor(array) for name, array in evaluator_memory.items()}
        self._write(state, models[0] | {"siblings": models[1:], "history": history, "judge": judge})
        store.pin(each["clients"] for each in models)
        now = time.monotonic()
        self._due = now + max(MIN_INTERVAL, (now - began) / MAX_COST)

    def finish(self, state: State, outcome: Result, kept: dict[str, Any]) -> None:
        """Replace the checkpoint by what `finished.py` lists, and write the result."""
        self._write(state, kept | {"result": to_json(vars(outcome))})
        state.server.federation.vault.clear()
        outcome.save(self._folder)

    def _write(self, state: State, content: dict[str, Any]) -> None:
        about = self._about | {"round": state.server.round, "engine_revision": ENGINE_REVISION}
        save(about | content, self._path)

    def _read(self) -> dict[str, Any]:
        if not self._path.exists():
            return {}
        try:
            stored = torch.load(self._path, map_location="cpu", weights_only=True)
            version, run, fingerprint = (stored[key] for key in self._about)
        except DAMAGE:
            if (self._folder / result.FILE_NAME).exists():
                return {}
            raise UserError(
                f"{self._path}: the file is damaged; delete it to restart this run"
            ) from None
        if version > FORMAT:
            raise UserError(
                f"{self._path}: format {version} is from a newer fedcore; upgrade fedcore"
            )
        if "result" in stored:
            self._require_same(StoredRun.of(Result(**json.loads(stored["result"]))))
        else:
            self._require_same(StoredRun(run, fingerprint, "engine_revision" not in stored))
        return stored

    def _require_same(self, stored: StoredRun) -> None:
        self._inspect(stored)
        if stored.name != self._about["run"]:
            raise UserError(
                f"{self._folder}: the folder holds another run ({stored.name}, and this spec is "
                f"{self._about['run']}); choose another folder, or delete this one"
            )
        if stored.fingerprint != self._about["fingerprint"]:
            raise UserError(
                f"{self._folder}: this run was trained on another copy of the dataset; restore "
                "that copy, or choose another folder"
            )


def base_of(state: State) -> Vectors:
    """Return the entries of the server's memory that describe the model's frozen weights."""
    return {key: vector for key, vector in state.server.memory.items() if key.startswith(BASE)}


def save(content: dict[str, Any], path: Path) -> None:
    packed = io.BytesIO()  # torch would report a full disk as a fault of its own
    torch.save(content, packed)
    with atomic(path) as file:
        file.write(packed.getbuffer())


def _model(state: State) -> dict[str, Any]:
    server = state.server
    return {"model": _stored({"weights": server.weights, "statistics": server.statistics})}


def _stored(vectors: Vectors) -> Vectors:
    require_tensors(vectors)
    # A copy, because saving a row of a larger matrix would save all of the matrix.
    return {name: vector.to("cpu", copy=True) for name, vector in vectors.items()}


def _on(device: torch.device, vectors: Vectors) -> Vectors:
    return {name: vector.to(device) for name, vector in vectors.items()}
