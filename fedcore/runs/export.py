"""A finished run's shared model, as an ordinary module or as files."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from fedcore.core.model import Model
from fedcore.core.network import statistics_of, trainable_parameters
from fedcore.core.result import FILE_NAME, Result
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.methods.lora import FedSaLora
from fedcore.models.language_models import CausalLm
from fedcore.models.networks import Wrapped
from fedcore.runs.older_versions import with_stored_network
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.simulation import checkpoint
from fedcore.simulation.uploads import model_bytes
from fedcore.training.backends import unflatten
from fedcore.util.errors import UserError, located
from fedcore.util.files import atomic, to_json, write_text


def export_model(folder: Path, out: Path, store: Store, index: int = 0) -> Path:
    """Write a state_dict, or a folder that peft loads. Return the file that describes it."""
    module, about = final_model(folder, store, index)
    model, described = Model.parse(about["model"]), out.with_name(f"{out.name}.json")
    if isinstance(model, CausalLm) and model.rank:
        from fedcore.models.causal_lm import PretrainedDecoder

        assert isinstance(module, PretrainedDecoder)
        if out.is_file():
            raise UserError(f"{out}: is a file, and an adapter is a folder; name another")
        module.save_adapter(out, model.path, checkpoint.final_models(folder)[index])
    else:
        with atomic(out) as file:
            torch.save(module.state_dict(), file)
    write_text(described, to_json(about))
    return described


def final_model(folder: Path, store: Store, index: int = 0) -> tuple[nn.Module, dict[str, Any]]:
    """Return the model in evaluation mode, and a description of its inputs and outputs."""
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
    # An adapter whose B stays with the clients changes nothing.
    is_shared = model_bytes(start.state.server) and FedSaLora() not in spec.method.parts
    if not (is_shared or federation.pooled or spec.method.concludes):
        raise UserError(f"{folder}: its clients shared no model, and their own are not kept")
    if not 0 <= index < len(saved):
        raise UserError(f"model: the run has {len(saved)}, counted from 0; name one of them")
    network, dataset = start.trainer.network, federation.spec.dataset
    weights, statistics = trainable_parameters(network).values(), statistics_of(network).values()
    if result.is_from_earlier_engine:  # it stored frozen layers too
        weights = dict(network.named_parameters()).values()
        statistics = {n: b for n, b in network.named_buffers() if b.is_floating_point()}.values()
    if len(saved[index]["weights"]) != sum(tensor.numel() for tensor in weights):
        raise UserError(f"{folder}: its model's code has changed since; restore that version")
    with torch.no_grad():
        for name, tensors in (("weights", weights), ("statistics", statistics)):
            values = unflatten(saved[index][name][None], tensors)
            for tensor, value in zip(tensors, values, strict=True):
                tensor.copy_(value[0])
    network.follow(saved[index])

    about: dict[str, Any] = {"run": result.name, "model": result.spec["model"]}
    if dataset.modality == "images":
        about |= {"shape": federation.spec.input_shape, "mean": dataset.mean, "std": dataset.std}
    if start.encoder:
        about["inputs"] = start.encoder.described()
    if isinstance(dataset, OwnData) and dataset.classes:
        about["classes"] = dataset.facts.classes
    return (network.body if isinstance(network, Wrapped) else network).eval(), about
