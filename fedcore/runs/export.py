"""A finished run's shared model, as an ordinary module."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from fedcore.core.result import FILE_NAME, Result
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.models.networks import Wrapped
from fedcore.runs.older_versions import with_stored_network
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.simulation import checkpoint
from fedcore.simulation.cohort import model_bytes
from fedcore.util.errors import UserError, located


def final_model(folder: Path, store: Store, index: int = 0) -> tuple[nn.Module, dict[str, Any]]:
    """The model in evaluation mode, and how to make its inputs and read its outputs."""
    if not ((folder / FILE_NAME).exists() and (folder / checkpoint.FILE_NAME).exists()):
        raise UserError(f"{folder}: holds no finished run with its checkpoint; name one that does")
    result = Result.load(folder)
    if result.status != "completed":
        raise UserError(f"{folder}: the run diverged, so its model is of no use")
    with located(folder):
        spec = with_stored_network(resolve(result.spec), result.name)
        start = set_up(spec, store, torch.device("cpu"), path="plain")
    federation, saved = start.state.server.federation, checkpoint.final_models(folder)
    if start.fingerprint != result.provenance["data_fingerprint"]:
        raise UserError(f"{folder}: was trained on other data; restore that copy")
    if not (model_bytes(start.state.server) or federation.pooled):
        raise UserError(f"{folder}: its clients shared no model, and their own are not kept")
    if not 0 <= index < len(saved):
        raise UserError(f"model: the run has {len(saved)}, counted from 0; name one of them")
    path, dataset = federation.trainer.path, federation.spec.dataset
    if len(saved[index]["weights"]) != len(start.state.server.weights):
        raise UserError(f"{folder}: its model's code has changed since; restore that version")
    values = path.bind(saved[index]["weights"][None], saved[index]["statistics"][None])
    with torch.no_grad():
        own = (*path.parameters.values(), *path.statistics.values())
        for tensor, value in zip(own, (*values.parameters, *values.statistics), strict=True):
            tensor.copy_(value[0])

    about: dict[str, Any] = {"run": result.name, "model": result.spec["model"]}
    if dataset.modality == "images":
        about |= {"shape": federation.spec.input_shape, "mean": dataset.mean, "std": dataset.std}
    if start.encoder:
        about["inputs"] = start.encoder.described()
    if isinstance(dataset, OwnData):
        about["classes"] = dataset.facts.classes
    return (path.network.body if isinstance(path.network, Wrapped) else path.network).eval(), about
