"""Keeps runs on different copies of one dataset out of the same table."""

from fedcore.core.dataset import Dataset
from fedcore.core.result import Result
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.studies import paths
from fedcore.util.errors import UserError


def is_named_by_content(dataset: Dataset) -> bool:
    """Tell whether the files' content is part of a run's name, as for a user's own data."""
    return isinstance(dataset, OwnData) and dataset.surveyed


def fingerprints_of(result: Result) -> dict[Dataset, str]:
    """Return the fingerprint of each dataset that this run was trained on."""
    named = filter(None, (result.spec["dataset"], result.spec["aggregator"].get("proxy")))
    # A device trace's fingerprint may follow those of the datasets.
    fingerprints = result.provenance["data_fingerprint"].split("+")
    pairs = zip(map(Dataset.parse, named), fingerprints, strict=False)
    return {
        dataset.settled(None): fingerprint
        for dataset, fingerprint in pairs
        if not is_named_by_content(dataset)
    }


def require_copy(result: Result, dataset: Dataset, fingerprint: str, store: Store) -> None:
    """Raise a UserError if the run was trained on a copy with another fingerprint."""
    if fingerprints_of(result).get(dataset, fingerprint) == fingerprint:
        return
    place = f"in {store.data_dir}" if store.local_stamp(dataset) else "that is in use now"
    raise UserError(
        f"{paths.result(result.name)}: this run was trained on another copy of {dataset.name} than "
        f"the one {place}, and one table cannot hold both. To keep the finished runs, point "
        "`data_dir` back at their copy. To train them again on this one, add `--forcerun train "
        f"tune` and `--config datasets={result.spec['dataset']['name']}`. To have both, use a "
        "second project folder"
    )


def require_one_copy(results: list[Result], store: Store) -> None:
    """Raise a UserError unless all runs were trained on the copy that is in use now."""
    expected: dict[Dataset, str] = {}
    for result in results:
        for dataset, found in fingerprints_of(result).items():
            if dataset not in expected:
                at_hand = store.local_stamp(dataset)
                expected[dataset] = current_fingerprint(dataset, store) if at_hand else found
            require_copy(result, dataset, expected[dataset], store)


def current_fingerprint(dataset: Dataset, store: Store) -> str:
    return store.prepared_fingerprint(dataset) or store.prepare(dataset).fingerprint
