"""The model that a run starts from: that of a finished run, or a file of weights."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fedcore.core.result import FILE_NAME, Result
from fedcore.core.spec import StartingPoint
from fedcore.data.datasets.own import UserPath
from fedcore.data.sources import checksum_of
from fedcore.util.errors import UserError, located, needing_extra
from fedcore.util.files import digest, remembered
from fedcore.util.lazy import torch
from fedcore.util.options import check

if TYPE_CHECKING:
    from torch import Tensor


class EarlierModel(NamedTuple):
    tensors: dict[str, Tensor]
    description: dict[str, Any]  # as `fedcore export` writes it; empty if there is none


def starting_point(given: Any) -> StartingPoint:
    """Return the spec's `start`. A run's name takes the content from it, and not the path."""
    path = Path(check(UserPath, given, "start"))
    if not (path.is_file() or (path / FILE_NAME).is_file()):
        raise UserError(f"start: {path} is no finished run's folder or file of weights; check it")
    return StartingPoint(str(path), remembered(("start", path), lambda: _content(path)))


def _content(path: Path) -> str:
    if path.is_file():
        return digest([checksum_of(path), _description_beside(path).get("inputs")])
    earlier = Result.load(path)
    if earlier.status != "completed":
        raise UserError(f"start: the run in {path} diverged; name another")
    return digest([earlier.name, earlier.weights_sha256])


def earlier_model(start: StartingPoint) -> EarlierModel:
    path = Path(start.path)
    with located("start"):
        if path.is_file():
            return EarlierModel(_read_weights(path), _description_beside(path))
        return _of_run(path)


def _description_beside(path: Path) -> dict[str, Any]:
    described = path.with_name(f"{path.name}.json")
    try:
        return dict(json.loads(described.read_bytes())) if described.is_file() else {}
    except (ValueError, TypeError):
        raise UserError(
            f"{described}: the file is damaged; export the model again, or delete it"
        ) from None


def _read_weights(path: Path) -> dict[str, Tensor]:
    content: Any
    try:
        if path.suffix == ".safetensors":
            with needing_extra("text"):
                from safetensors.torch import load_file
            content = load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except Exception:  # each library has errors of its own
        content = None
    if isinstance(content, dict) and isinstance(content.get("state_dict"), dict):
        content = content["state_dict"]
    if not (isinstance(content, dict) and all(map(torch.is_tensor, content.values()))):
        raise UserError(f"{path} holds no weights; save `model.state_dict()` with `torch.save`")
    return content


def _of_run(folder: Path) -> EarlierModel:
    from fedcore.simulation.finished import read_finished

    stored = read_finished(folder)
    if "layout" not in stored or stored["siblings"]:
        raise UserError(
            f"{folder} has several models, or is from an earlier fedcore; "
            "write its model to a file with `fedcore export`, and name that"
        )
    description, tensors = json.loads(stored["description"]), dict(stored["frozen"])
    if not description["shared"]:
        raise UserError(f"{folder}: its clients shared no model; export one of theirs, and name it")
    for vector, shapes in stored["layout"].items():
        pieces = stored["model"][vector].split([math.prod(shape) for shape in shapes.values()])
        for (name, shape), piece in zip(shapes.items(), pieces, strict=False):
            tensors[name] = piece.view(shape)
    return EarlierModel(tensors, description)
