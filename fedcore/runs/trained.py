"""Opens a finished run's models. The training data is needed only for an earlier version's run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fedcore.core.dataset import Dataset
from fedcore.core.network import Classifier, statistics_of, trainable_parameters
from fedcore.core.result import FILE_NAME, Result
from fedcore.core.spec import Spec
from fedcore.core.state import Vectors
from fedcore.data.datasets.examples import Facts
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.data.text_files import plain_value
from fedcore.runs.kept import describe
from fedcore.runs.networks import build_network, exported_module
from fedcore.runs.older_versions import as_it_was_read, with_stored_network
from fedcore.runs.plugins import load
from fedcore.runs.resolve import resolve
from fedcore.runs.setup import set_up
from fedcore.simulation import checkpoint
from fedcore.simulation.finished import read_finished
from fedcore.training.backends import unflatten
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.files import reading_from, remembered

_KEEP_THEM = "train it with `keep_personal: true`"


@dataclass(frozen=True)
class Trained:
    folder: Path
    result: Result
    spec: Spec
    network: Classifier
    description: dict[str, Any]
    shared: list[Vectors]
    personal: Mapping[str, list[Vectors]]  # by the client's name; each model has its `share`

    def models_of(self, client: str | None) -> list[Vectors]:
        """Return a client's own models, or the shared ones."""
        if client is not None:
            return self.personal[self.client_named(client)]
        if not self.description["shared"]:
            advice = "name a client" if self.personal else _KEEP_THEM
            raise UserError(f"{self.folder}: its clients shared no model; {advice}")
        return self.shared

    def client_named(self, given: str) -> str:
        if not self.personal:
            raise UserError(f"{self.folder}: its clients' own models were not kept; {_KEEP_THEM}")
        alike = [name for name in self.personal if plain_value(name) == plain_value(given)]
        if given not in self.personal and len(alike) != 1:
            advice = suggest(given, self.personal)
            raise UserError(f"client: the run has no model of '{given}'; {advice}")
        return given if given in self.personal else alike[0]

    def load(self, model: Vectors) -> None:
        """Put a model's flat vectors into the network."""
        network = self.network
        weights, statistics = trainable_parameters(network), statistics_of(network)
        if self.result.is_from_earlier_engine:  # it stored frozen layers too
            weights = dict(network.named_parameters())
            statistics = {n: b for n, b in network.named_buffers() if b.is_floating_point()}
        if len(model["weights"]) != sum(tensor.numel() for tensor in weights.values()):
            raise UserError(f"{self.folder}: its model's code has changed; restore that version")
        with torch.no_grad():
            for name, tensors in (("weights", weights), ("statistics", statistics)):
                values = unflatten(model[name][None], tensors.values())
                for tensor, value in zip(tensors.values(), values, strict=True):
                    tensor.copy_(value[0])
        network.follow(model)


def open_trained(folder: Path, store: Store) -> Trained:
    if not ((folder / FILE_NAME).exists() and (folder / checkpoint.FILE_NAME).exists()):
        raise UserError(f"{folder}: holds no finished run with its checkpoint; name one that does")
    result = Result.load(folder)
    if result.status != "completed":
        raise UserError(f"{folder}: the run diverged, so its model is of no use")
    stored = read_finished(folder)
    with located(folder):
        if "description" in stored:
            spec, network, description = _from_description(result, stored, store)
        else:
            spec, network, description = _from_data(result, store)
    personal = stored.get("personal", {})
    return Trained(folder, result, spec, network, description, stored["models"], personal)


def _from_description(
    result: Result, stored: dict[str, Any], store: Store
) -> tuple[Spec, Classifier, dict[str, Any]]:
    description = json.loads(stored["description"])
    # Nothing that names another file may be read, and none of it shapes the network.
    given = {key: value for key, value in result.spec.items() if key not in ("start", "tune")}
    if given["partition"]["name"] == "file":
        given["partition"] = {"name": "iid", "clients": len(result.client_sizes)}
    with reading_from():
        load(given.get("plugins"))
        facts = Facts(*json.loads(stored["facts"])) if "facts" in stored else None
        remembered(Dataset.parse(given["dataset"]), lambda: facts)
        spec = resolve(given)
    dataset = spec.dataset
    if facts and isinstance(dataset, OwnData):
        dataset = dataset.with_facts(facts)
    if "inputs" in description:
        dataset = dataset.with_shape((len(description["inputs"]),))
    spec = replace(spec, dataset=dataset)
    network = build_network(spec, store)
    with suppress(RuntimeError):  # `load` reports a network whose code has changed
        exported_module(network).load_state_dict(stored["frozen"], strict=False)
    return spec, network, description


def _from_data(result: Result, store: Store) -> tuple[Spec, Classifier, dict[str, Any]]:
    spec = with_stored_network(resolve(as_it_was_read(result.spec)), result.name)
    start = set_up(spec, store, torch.device("cpu"), path="plain")
    if start.fingerprint != result.provenance["data_fingerprint"]:
        raise UserError(
            "was trained on other data, or on data that an earlier fedcore misread; "
            "restore that copy, or train it anew"
        )
    description = describe(start) | {"round": len(result.history)}
    return start.state.server.federation.spec, start.trainer.network, description
