"""A spec's partition as a table, which the partition `file` reads back."""

import numpy as np
import pandas as pd

from fedcore.core.spec import Spec
from fedcore.data.datasets.table import Table
from fedcore.data.partitions.from_file import SPLITS
from fedcore.data.store import Store
from fedcore.util.errors import UserError


def partition_table(spec: Spec, store: Store) -> pd.DataFrame:
    """Return a row for each sample that a client holds. A table's rows get their file and line."""
    if spec.dataset.modality in ("graph", "ratings", "problems"):
        raise UserError(f"dataset: a file cannot divide {spec.dataset.name}; name another")
    data = store.prepare(spec.dataset)
    dataset, assignment = spec.dataset.knowing(data.facts), store.partition(spec, data)
    names = spec.partition.client_names(data, dataset, assignment)
    numbers = dataset.sample_numbers(len(data.labels))
    lists = (assignment.clients, assignment.validation, assignment.test)
    table = pd.concat(
        pd.DataFrame({"sample": numbers[rows], "client": name, "split": split})
        for split, by_client in zip(SPLITS, lists, strict=True)
        for name, rows in zip(names, by_client, strict=False)
    )
    if isinstance(dataset, Table):
        origins = dataset.load().origins
        files = np.repeat([each.file for each in origins], [len(each.lines) for each in origins])
        table["file"] = files[table["sample"]]
        table["line"] = np.concatenate([each.lines for each in origins])[table["sample"]]
    return table
