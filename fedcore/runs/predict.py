"""Applies a finished run's model to new samples."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fedcore.core.job import Query
from fedcore.core.samples import Samples
from fedcore.core.state import Vectors
from fedcore.data.store import Store
from fedcore.data.text_files import whole_code
from fedcore.runs.client_data import source_of
from fedcore.runs.new_samples import read_new_samples
from fedcore.runs.trained import Trained, open_trained
from fedcore.training.trainer import Trainer
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located
from fedcore.util.grouping import grouped

_CPU = torch.device("cpu")


def predictions(
    folder: Path, path: Path, store: Store, client: str | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each sample in the file or folder, and notes for the user.

    A sample gets the model of `client`, or else of the client that its row or file names if the run
    kept such models, or else the shared model.
    """
    trained = open_trained(folder, store)
    spec = trained.spec
    new = read_new_samples(path, spec.dataset, trained.description, options)
    count, notes = len(new.inputs), list(new.notes)
    samples = Samples.all_of(source_of(new.inputs, spec, store, False, _CPU), np.zeros(count))
    owners: list[str | None] = [client and trained.client_named(client)] * count
    if client is None and trained.personal and new.clients:
        names = {given: _own_name(trained, given, notes) for given in dict.fromkeys(new.clients)}
        owners = [names[given] for given in new.clients]
    elif client is None and any(part.personal for part in spec.method.parts):
        advice = "name one with `--client`" if trained.personal else "see `keep_personal`"
        notes.append(f"This is the shared model, and the run scored each client's own; {advice}.")

    outputs = np.empty((count, spec.dataset.output_size), np.float32)
    for owner, rows in grouped(range(count), owners.__getitem__).items():
        outputs[rows] = _outputs(trained, trained.models_of(owner), samples.subset(np.array(rows)))
    columns = new.places | ({"client": new.clients} if new.clients else {})
    if any(owners):
        columns["model"] = [owner or "shared" for owner in owners]
    return pd.DataFrame(columns | _columns(trained, outputs)), notes


def _own_name(trained: Trained, given: str, notes: list[str]) -> str | None:
    """Return the run's name for this client, or None if it must get the shared model."""
    try:
        return trained.client_named(given if given in trained.personal else whole_code(given))
    except UserError:
        with located(f"the run has no client '{given}'"):
            trained.models_of(None)
        notes.append(f"The run has no client '{given}', so its rows get the shared model.")
        return None


def _outputs(trained: Trained, models: list[Vectors], samples: Samples) -> Array:
    if models[1:] and "share" not in models[0]:
        raise UserError(
            f"{trained.folder}: each client mixes its {len(models)} shared models in a way of its "
            "own; train it with `keep_personal: true`, and name a client"
        )
    votes = []
    for model in models:
        trained.load(model)
        trainer = Trainer(trained.network, _CPU, torch.get_num_threads(), "plain")
        query = Query(trainer.initial_weights, trainer.initial_statistics, samples)
        votes.append((float(model.get("share", 1)), trainer.predict([query])[0]))
    if ensemble := trained.spec.method.ensemble:
        return ensemble.combine(votes, bool(trained.spec.dataset.classes)).for_accuracy.numpy()
    return votes[0][1].numpy()


def _columns(trained: Trained, outputs: Array) -> dict[str, Any]:
    """Return the predictions under the names that the user gave the classes or labels."""
    task, dataset = trained.spec.task, trained.spec.dataset
    predicted = task.predict(torch.from_numpy(outputs)).numpy()
    if target := trained.description.get("target"):
        return {"predicted": target["mean"] + target["deviation"] * predicted.astype(float)}
    names = list(dataset.class_names) or list(map(str, range(outputs.shape[1])))
    if predicted.ndim > 1:
        columns = {
            f"predicted {n}": each for n, each in zip(names, predicted.T.astype(int), strict=True)
        }
    else:
        columns = {"predicted": np.take(names, predicted) if dataset.classes else predicted}
    if (probabilities := task.probabilities(outputs)) is not None:
        columns |= {
            f"probability {n}": each for n, each in zip(names, probabilities.T, strict=True)
        }
    return columns
