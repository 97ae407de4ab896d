"""What a finished run's checkpoint keeps: its models, and what it takes to use or continue them.

Beside the keys of any checkpoint, these are optional, as earlier versions did not write them:

- `description`, `facts`: JSON that says how to feed the model, and what the user's data was like.
- `layout`, `frozen`: the names and shapes within the flat vectors, and the tensors outside them.
- `personal`: for each client, the models that it predicts with, each with its share.
- `last`: the whole state after the last round, if that is small.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedcore.core import result
from fedcore.core.state import State, Vectors
from fedcore.simulation.checkpoint import DAMAGE, FILE_NAME, save
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError

MOST_STATE_BYTES = 16 * 2**20  # beyond the reported models, for a run that may be continued
_LEAST_BYTES = 1024  # what a stored tensor costs at least
_MODEL_KEYS = ("frozen", "personal", "last")


def read_finished(folder: Path) -> dict[str, Any]:
    try:
        stored = torch.load(folder / FILE_NAME, map_location="cpu", weights_only=True)
        stored["models"] = [each["model"] for each in (stored, *stored.get("siblings", ()))]
    except DAMAGE:
        raise UserError(f"{folder / FILE_NAME}: the file is damaged; train this run anew") from None
    if not len(stored["model"]["weights"]):
        raise UserError(
            f"{folder}: its model was not kept; train it again with `--forcerun "
            f"{folder / result.FILE_NAME} --config keep_models=True`"
        )
    return stored


def final_models(folder: Path) -> list[Vectors]:
    """Return the weights, statistics and any stored base of a finished run's shared models."""
    return read_finished(folder)["models"]


def drop_final_models(folder: Path) -> None:
    """Leave a finished run's checkpoint with only what it takes to write the result again."""
    stored = torch.load(folder / FILE_NAME, map_location="cpu", weights_only=True)
    empty = {name: torch.empty(0) for name in stored["model"]}
    rest = {key: value for key, value in stored.items() if key not in _MODEL_KEYS}
    save(rest | {"model": empty, "siblings": []}, folder / FILE_NAME)


class Copies:
    """Copies tensors for storing. One that is given twice is copied, and so stored, once."""

    def __init__(self) -> None:
        self._copies: dict[tuple[Any, ...], tuple[Tensor, Tensor]] = {}
        self.bytes = 0

    def of(self, vectors: Vectors) -> dict[str, Tensor]:
        return {name: self._copy(vector) for name, vector in vectors.items()}

    def _copy(self, vector: Tensor) -> Tensor:
        key = vector.data_ptr(), vector.shape, vector.stride(), vector.dtype
        if key not in self._copies:
            # The original is kept too, or another tensor could take its address.
            self._copies[key] = vector, vector.detach().to("cpu", copy=True)
            self.bytes += max(_LEAST_BYTES, vector.nbytes)
        return self._copies[key][1]


def last_state(
    state: State, evaluator_memory: Mapping[str, Array], copies: Copies
) -> dict[str, Any] | None:
    """Return the state as a checkpoint holds it, or None if that would take too much room."""
    limit = copies.bytes + MOST_STATE_BYTES
    models: list[dict[str, Any]] = [{"clients": {}} for _ in state.models]
    last = {"round": state.server.round}

    def pieces() -> Iterator[tuple[dict[Any, Any], Any, Vectors]]:
        for own, model in zip(models, state.models, strict=True):
            server = model.server
            yield own, "server", server.memory
            yield from ((own["clients"], id, memory) for id, memory in model.memories.items())
            yield own, "model", {"weights": server.weights, "statistics": server.statistics}
        yield last, "judge", {name: torch.as_tensor(x) for name, x in evaluator_memory.items()}

    for place, key, vectors in pieces():
        place[key] = copies.of(vectors)
        if copies.bytes > limit:
            return None
    return last | models[0] | {"siblings": models[1:]}
