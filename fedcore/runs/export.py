"""A finished run's model, as an ordinary module or as files."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from fedcore.core.model import Model
from fedcore.data.store import Store
from fedcore.models.language_models import CausalLm
from fedcore.runs.networks import exported_module
from fedcore.runs.trained import Trained, open_trained
from fedcore.simulation.finished import final_models
from fedcore.util.errors import UserError
from fedcore.util.files import atomic, to_json, write_text


def export_model(
    folder: Path, out: Path, store: Store, index: int = 0, client: str | None = None
) -> Path:
    """Write a state_dict, or a folder that peft loads. Return the file that describes it."""
    module, about = final_model(folder, store, index, client)
    model, described = Model.parse(about["model"]), out.with_name(f"{out.name}.json")
    if isinstance(model, CausalLm) and model.rank:
        from fedcore.models.causal_lm import PretrainedDecoder

        assert isinstance(module, PretrainedDecoder)
        if out.is_file():
            raise UserError(f"{out}: is a file, and an adapter is a folder; name another")
        module.save_adapter(out, model.path, final_models(folder)[index])
    else:
        with atomic(out) as file:
            torch.save(module.state_dict(), file)
    write_text(described, to_json(about))
    return described


def final_model(
    folder: Path, store: Store, index: int = 0, client: str | None = None
) -> tuple[nn.Module, dict[str, Any]]:
    """Return the shared model or a client's own, in evaluation mode, and its description."""
    trained = open_trained(folder, store)
    models = trained.models_of(client)
    if not 0 <= index < len(models):
        raise UserError(f"model: the run has {len(models)}, counted from 0; name one of them")
    trained.load(models[index])
    return exported_module(trained.network).eval(), _description(trained, client, index)


def _description(trained: Trained, client: str | None, index: int) -> dict[str, Any]:
    about = {"run": trained.result.name, "model": trained.result.spec["model"]}
    about |= {key: value for key, value in trained.description.items() if key != "shared"}
    if client is not None:
        name = trained.client_named(client)
        about |= {"client": name, "share": float(trained.personal[name][index]["share"])}
        place = trained.result.client_names.index(name)
        if rounds := trained.result.per_client.get("best-round"):  # it stopped by itself
            about["round"] = int(rounds[place] or 0)
    return about
