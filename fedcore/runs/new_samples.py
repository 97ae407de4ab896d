"""Reads the raw samples that a finished model is to predict, as its training data was read."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedcore.core.dataset import Dataset
from fedcore.data import folders, formats
from fedcore.data.datasets.heart_disease import FILE_COLUMNS, HeartDisease
from fedcore.data.datasets.inputs import as_numbers, as_pixels, channels_first
from fedcore.data.datasets.own import OwnData
from fedcore.data.datasets.own_arrays import Npz, read_arrays
from fedcore.data.datasets.table import SUFFIXES, Table
from fedcore.data.site_files import site_files
from fedcore.data.table_columns import ColumnReader
from fedcore.data.table_encoder import TableEncoder
from fedcore.data.table_reader import TableFile, read_table
from fedcore.data.text_files import plain_name, whole_code
from fedcore.util.arrays import Array
from fedcore.util.errors import UserError, located, suggest


class NewSamples(NamedTuple):
    inputs: Array  # as a dataset stores them, but with a table's columns already encoded
    places: dict[str, Any]  # the columns that say where each sample stands
    clients: list[str] | None = None
    notes: tuple[str, ...] = ()


def read_new_samples(
    path: Path, dataset: Dataset, description: dict[str, Any], options: dict[str, Any]
) -> NewSamples:
    """`options` are those of a table that differ from the training data's, such as `decimal`."""
    if not path.exists():
        raise UserError(f"there is no {path}; check the path and working folder")
    if dataset.modality not in ("vectors", "images", "text"):
        raise UserError(f"a model of {dataset.name} cannot predict from a file; export it")
    is_listing = path.suffix.lower() in SUFFIXES and getattr(dataset, "images", None)
    if "inputs" in description or dataset.modality == "text" or is_listing:
        return _from_tables(replace(_table_like(dataset), path=str(path), **options), description)
    if path.suffix.lower() == ".npz" or dataset.modality == "vectors":
        return _from_arrays(path, dataset)
    return _from_images(path, dataset)


def _table_like(dataset: Dataset) -> Table:
    if isinstance(dataset, Table):
        return dataset
    if isinstance(dataset, HeartDisease):
        return Table("", FILE_COLUMNS[-1], columns=FILE_COLUMNS)
    text = getattr(dataset, "text", None) or "text"
    return Table("", "label", text=text if dataset.modality == "text" else None)


def _from_tables(table: Table, description: dict[str, Any]) -> NewSamples:
    features = description.get("inputs", [])
    needed = list(dict.fromkeys(feature["column"] for feature in features))
    needed = needed or [plain_name(table.text or table.image or "")]
    sites, notes = site_files(Path(table.path), SUFFIXES)
    files = [_read(table, site.path, needed) for site in sites]
    counts, reader = [len(file.cells) for file in files], table.reader_of(files)
    if not sum(counts):
        raise UserError(f"{table.path}: holds no row; check the file")
    places = {
        "file": np.repeat([str(file.path) for file in files], counts),
        "line": np.concatenate([file.cells.index for file in files]),
    }
    clients = np.repeat([site.client for site in sites], counts).tolist()
    if table.client and all(plain_name(table.client) in file.cells for file in files):
        clients = [cell for cells in reader.pieces(plain_name(table.client)) for cell in cells]
    if features:
        inputs = _encoded(reader, needed, features)
    elif table.text:
        inputs = np.array([text.encode() for text in table.single_input(reader)])
    else:
        inputs = table.single_input(reader)
    notes += [*(note for file in files for note in file.notes), *reader.notes]
    return NewSamples(inputs, places, clients if any(clients) else None, tuple(notes))


def _read(table: Table, path: Path, needed: list[str]) -> TableFile:
    """Read a file that has a header, or else the trained columns, with or without labels."""
    unlabelled = [name for name in table.columns if plain_name(name) not in table.label_columns]
    layouts, refusals = [(), *filter(None, [table.columns, unlabelled])], []
    for columns in layouts:
        try:
            file = read_table(path, needed[0], table.encoding, columns, needed)
        except UserError as error:
            refusals.append(error)
            continue
        if lacking := [name for name in needed if name not in file.cells]:
            advice = suggest(lacking[0], set(file.cells.columns) - set(needed))
            advice = advice if advice.endswith("?") else "add it, with empty cells if unknown"
            raise UserError(f"{path}: the model needs the column '{lacking[0]}'; {advice}")
        return file
    raise refusals[min(1, len(refusals) - 1)]


def _encoded(reader: ColumnReader, names: list[str], features: list[dict[str, Any]]) -> Array:
    numeric = {feature["column"] for feature in features if "mean" in feature}
    values, columns = reader.values(names, set(names) - numeric, numeric)
    for name, categories in columns:
        known = {
            whole_code(f["equals"]) for f in features if f["column"] == name and f.get("equals")
        }
        if known and (new := [each for each in categories or () if whole_code(each) not in known]):
            listed = ", ".join(f"'{each}'" for each in new[:3])
            reader.notes.append(f"No training row had {listed} in '{name}', so it counts as none.")
    return TableEncoder.restored(features, columns)(values)


def _from_arrays(path: Path, dataset: Dataset) -> NewSamples:
    if path.suffix.lower() != ".npz":
        raise UserError(
            f"{path}: the model was trained on arrays; save yours as `x` in an .npz file"
        )
    archive = dataset if isinstance(dataset, Npz) else Npz(path=str(path))
    arrays = read_arrays(path)
    by_split = archive.take("inputs", arrays, path, needs_training=False)
    clients = None
    with located(path), formats.reading(path):
        values = as_numbers(np.concatenate(list(by_split.values())))
        if archive.client and (ids := archive.names_for("client", arrays)):
            clients = [str(id) for name in ids.values() for id in arrays[name].ravel().tolist()]
    if dataset.modality == "vectors":
        inputs = values.reshape(len(values), -1).astype(np.float32)
    elif (images := channels_first(values)) is not None:
        trained = dataset.facts.pixel_range if isinstance(dataset, OwnData) else ()
        is_fraction = values.dtype != np.uint8 and values.max() <= 1
        usual = (0, 1) if is_fraction else (0, 255)
        pixels = as_pixels(images, usual if tuple(trained) in ((), (0, 1), (0, 255)) else trained)
        inputs = formats.resize_images(pixels, dataset.shape)
    else:
        inputs = values
    if inputs.shape[1:] != dataset.shape:
        raise UserError(
            f"{path}: its inputs have the shape {values.shape[1:]}, and the model takes "
            f"{dataset.shape}; reshape them"
        )
    return NewSamples(inputs, {"sample": np.arange(len(inputs))}, clients)


def _from_images(path: Path, dataset: Dataset) -> NewSamples:
    side = max(dataset.shape[1:])
    with folders.opened([path]) as tree:
        paths = [each for each in tree.paths if each.suffix.lower() in folders.SUFFIXES]
        if not paths:
            raise UserError(f"{path}: holds no image; check the path")
        pixels = formats.resize_images(tree.images(paths, side), dataset.shape)
    return NewSamples(pixels, {"image": list(map(str, paths))})
