"""Deals a dataset's samples out to the clients, the server and the evaluator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from fedcore.aggregators.proxy import ProxyAggregator
from fedcore.core.dataset import Dataset, Domains, InputEncoder, Prepared, Split
from fedcore.core.partition import Assignment, rows_by_owner
from fedcore.core.problems import Problem
from fedcore.core.samples import Samples, Source
from fedcore.core.spec import Spec
from fedcore.data.formats import resize_images
from fedcore.data.images import Images
from fedcore.data.partitions import published
from fedcore.data.photos import Photos
from fedcore.data.prepared import joint_fingerprint
from fedcore.data.store import Store
from fedcore.data.table_encoder import TableEncoder
from fedcore.data.tensors import Rows, Tokens
from fedcore.runs.run_size import check_run_size
from fedcore.util.arrays import Array
from fedcore.util.errors import located
from fedcore.util.randomness import stream


class ClientData(NamedTuple):
    spec: Spec  # with as many clients as the data gave
    order: list[int]  # the partition's number for each client: participants, then the unseen
    clients: list[Samples]
    pooled: Samples | None
    test: Samples
    fingerprint: str
    difference: str | None  # of the task's data from upstream's
    warnings: list[str]
    validation: Sequence[Samples] = ()
    tests: Sequence[Samples] = ()
    target: Samples | None = None
    proxy: Samples | None = None
    test_domains: Mapping[str, Array] = {}
    encoder: InputEncoder | None = None  # of a table's columns
    problems: Mapping[str, Sequence[Problem]] = {}
    client_names: Sequence[str] = ()  # in the partition's order
    test_shares: Sequence[Array] = ()


def distribute_data(
    spec: Spec, store: Store, device: torch.device, earlier: Mapping[str, Any] = {}
) -> ClientData:
    """Read and partition the spec's data, and put the samples in use on the device.

    `earlier` describes the model that the run starts from, whose inputs must keep their meaning.
    """

    def on_device(split: Split, augment: bool) -> Samples:
        inputs = encoder(split.inputs) if encoder else split.inputs
        labels = split.labels
        if scale := spec.dataset.target_scale:
            labels = ((labels.astype(float) - scale[0]) / scale[1]).astype(np.float32)
        return Samples.all_of(source_of(inputs, spec, store, augment, device), labels)

    data, *others = copies = [store.prepare(dataset) for dataset in spec.datasets]
    assignment = store.partition(spec, data)
    spec = with_found_sizes(spec, data, assignment)
    order, target = _client_order(spec), assignment.target
    held, validation, tests = (
        [lists[k] for k in order] if lists else []
        for lists in (assignment.clients, assignment.validation, assignment.test)
    )
    if any(part.validates_on_test for part in spec.method.parts):
        validation = [_test_rows_of_domain(data, rows) for rows in held]
    dataset, encoder = _fitted(spec.dataset, data, held[: spec.participants], earlier)
    spec = replace(spec, dataset=dataset)
    rule, proxy = spec.aggregator, None
    own: list[Array] = []  # the server's rows of the task's data
    if isinstance(rule, ProxyAggregator):
        spare = (
            np.arange(len(others[0].train.labels))
            if others
            else _proxy_candidates(
                spec, data.train, held[: spec.participants], validation, bool(tests)
            )
        )
        rule.require_spare(len(spare))
        if others:
            rows = stream(spec.partition_seed, "proxy").choice(spare, rule.samples, replace=False)
            pixels = resize_images(others[0].train.inputs[rows], spec.dataset.shape)
            proxy = on_device(Split(pixels, others[0].train.labels[rows]), spec.train.augment)
        else:
            own = [spare[: rule.samples]]
            held = [rows[~np.isin(rows, own[0])] for rows in held]

    # Only what somebody holds goes to the device: of a domain, often under a third.
    used = np.unique(np.concatenate([*held, *validation, *tests, *target, *own]))
    pools = bool(spec.method.baseline and spec.method.baseline.pools)
    if spec.dataset.modality == "graph":
        whole = _subgraph(data, used, device)
        nodes = (
            np.sort(np.concatenate(rows)) for rows in zip(held, validation, tests, strict=True)
        )
        homes = [(used, whole) if pools else (n, _subgraph(data, n, device)) for n in nodes]
    else:
        whole = on_device(_rows_of(data, used), spec.train.augment)
        homes = [(used, whole)] * len(held)

    def central(rows: Array) -> Samples:
        return whole.subset(np.searchsorted(used, rows))

    def by_client(lists: list[Array]) -> list[Samples]:
        return [
            replace(homes[id][1].subset(np.searchsorted(homes[id][0], rows)), client=id)
            for id, rows in enumerate(lists)
        ]

    test, test_domains = _test_of(spec, data)
    if most := spec.train.eval_samples:
        test, test_domains = _sampled_test(test, test_domains, most, spec.seed)
        validation, tests, target = (
            _sampled(lists, most, spec.seed) for lists in (validation, tests, target)
        )
    return ClientData(
        spec=spec,
        order=order,
        clients=by_client(held),
        validation=by_client(validation),
        tests=by_client(tests),
        pooled=central(np.concatenate(held)) if pools else None,
        target=_unlabelled(central(target[0])) if target and spec.method.reads_target else None,
        proxy=central(own[0]) if own else proxy,
        test=central(used[:0]) if tests else on_device(test, augment=False),
        test_domains={} if tests else test_domains,
        encoder=encoder,
        client_names=spec.partition.client_names(data, spec.dataset, assignment),
        test_shares=() if tests else _test_shares(spec, data.train, test, held),
        fingerprint=joint_fingerprint(copies),
        difference=data.difference,
        warnings=data_warnings(spec, copies, assignment),
    )


def with_found_sizes(spec: Spec, data: Prepared, assignment: Assignment) -> Spec:
    """Return the spec with what only the data could tell, after checking it again."""
    partition = replace(spec.partition, clients=len(assignment.clients))
    spec = replace(spec, dataset=spec.dataset.knowing(data.facts), partition=partition)
    spec.caveats  # noqa: B018 - fewer clients may make the run impossible
    check_run_size(spec)
    return spec


def data_warnings(spec: Spec, copies: list[Prepared], assignment: Assignment) -> list[str]:
    warnings = [assignment.repair] if assignment.repair else []
    for dataset, copy in zip(spec.datasets, copies, strict=True):
        if copy.difference:
            warnings.append(f"The copy of {dataset.title} is not upstream's: {copy.difference}.")
    if most := spec.train.eval_samples:
        warnings.append(f"Scored on a sample of about {most}, not on the whole test set.")
    return warnings


def _fitted(
    dataset: Dataset, data: Prepared, clients: list[Array], earlier: Mapping[str, Any]
) -> tuple[Dataset, InputEncoder | None]:
    """Fit the scaling of inputs and targets on the participants' training rows, or take it over."""
    rows = np.concatenate(clients)
    if dataset.target_scale and (target := earlier.get("target")):
        dataset = dataset.with_target_scale((target["mean"], target["deviation"]))
    elif dataset.target_scale:
        targets = data.labels[rows].astype(float)
        dataset = dataset.with_target_scale((float(targets.mean()), float(targets.std()) or 1.0))
    if dataset.modality != "vectors":
        return dataset, None
    if dataset.table_columns and (inputs := earlier.get("inputs")):
        with located("start"):
            encoder = TableEncoder.restored(inputs, dataset.table_columns)
        return dataset.with_shape((len(inputs),)), encoder
    if rows.max() < len(data.train.labels):
        return dataset.fitted(data.train.inputs[rows])
    return dataset.fitted(_rows_of(data, np.sort(rows)).inputs)


def _test_shares(spec: Spec, train: Split, test: Split, clients: list[Array]) -> list[Array]:
    """Return the positions of each client's own samples in the shared test set, if it has any."""
    trained, tested = spec.partition.group_of(train), spec.partition.group_of(test)
    if trained is None or tested is None or not any(each.pools for each in spec.all_metrics):
        return []
    by_owner = rows_by_owner(tested, int(trained.max()) + 1)
    return [by_owner[trained[rows[0]]] for rows in clients]


def _client_order(spec: Spec) -> list[int]:
    """Return the partition's number for each client: the participants, and then the unseen."""
    clients = spec.partition.clients
    if getattr(spec.partition, "published", False):
        unseen = published.unseen_clients(clients, clients - spec.participants, spec.seed)
    else:
        unseen = stream(spec.seed, "unseen").permutation(clients)[spec.participants :].tolist()
    return sorted(set(range(clients)).difference(unseen)) + sorted(unseen)


def source_of(
    inputs: Array, spec: Spec, store: Store, augment: bool, device: torch.device
) -> Source:
    dataset, size = spec.dataset, spec.model.input_size
    if dataset.modality != "images":
        kind = Tokens if dataset.modality == "text" else Rows
        return kind(spec.model.encoded(inputs, store), device)
    if augment and dataset.augmentation != "shift":
        return Photos(inputs, dataset, size, device)
    return Images(inputs, dataset, size, augment, device)


def _subgraph(data: Prepared, nodes: Array, device: torch.device) -> Samples:
    from fedcore.data.subgraph import Subgraph

    return Samples.all_of(Subgraph(data.train, nodes, device), data.labels[nodes])


def _rows_of(data: Prepared, rows: Array) -> Split:
    """Return these rows, which are distinct and ascending, of the two splits joined."""
    count = len(data.train.labels)
    first, second = rows[rows < count], rows[rows >= count] - count
    inputs = data.train.inputs if len(first) == count else data.train.inputs[first]
    if len(second):
        inputs = np.concatenate([inputs, data.test.inputs[second]])
    return Split(inputs, data.labels[rows])


def _test_rows_of_domain(data: Prepared, rows: Array) -> Array:
    """Return the test rows of the domain that these training rows are from."""
    assert data.train.domains is not None
    same = data.test.domains == data.train.domains[rows[0]]
    return len(data.train.labels) + np.flatnonzero(same)


def _proxy_candidates(
    spec: Spec, train: Split, clients: list[Array], validation: list[Array], has_own_tests: bool
) -> Array:
    """Return shuffled rows for a proxy set: first those that nobody holds, last the clients'."""
    random, held = stream(spec.partition_seed, "proxy"), np.concatenate(clients)
    # No client's first sample is taken, so none is left empty.
    taken = np.concatenate([rows[1:] for rows in clients])
    taken = random.choice(taken, len(taken), replace=False)
    if train.domains is None or has_own_tests:
        return taken
    free = np.setdiff1d(np.flatnonzero(np.isin(train.domains, train.domains[held])), held)
    free = random.permutation(free)
    validating = np.isin(free, np.concatenate([held[:0], *validation]))
    return np.concatenate([free[~validating], free[validating], taken])


def _sampled(lists: Sequence[Array], total: int, seed: int) -> list[Array]:
    """Return an equal share of `total` rows from each list, and at least one."""
    random = stream(seed, "sampled for scoring")
    return [np.sort(random.permutation(rows)[: math.ceil(total / len(lists))]) for rows in lists]


def _sampled_test(
    test: Split, domains: dict[str, Array], total: int, seed: int
) -> tuple[Split, dict[str, Array]]:
    groups = _sampled(list(domains.values()) or [np.arange(len(test.labels))], total, seed)
    rows = np.concatenate(groups)
    places = {name: np.flatnonzero(np.isin(rows, own)) for name, own in domains.items()}
    return Split._make(None if each is None else each[rows] for each in test), places


def _unlabelled(samples: Samples) -> Samples:
    return replace(samples, labels=np.zeros_like(samples.labels))


def _test_of(spec: Spec, data: Prepared) -> tuple[Split, dict[str, Array]]:
    """Return the samples to score, and the positions of each domain that is scored apart."""
    dataset, target = spec.dataset, spec.partition.target
    if not isinstance(dataset, Domains):
        return data.test, {}
    if target is None:
        places = (np.flatnonzero(data.test.domains == k) for k in range(len(dataset.names)))
        return data.test, dict(zip(dataset.names, places, strict=True))
    splits = [data.train, data.test] if dataset.tests_whole_target else [data.test]
    chosen = [(split, split.domains == dataset.names.index(target)) for split in splits]
    inputs = np.concatenate([split.inputs[rows] for split, rows in chosen])
    return Split(inputs, np.concatenate([split.labels[rows] for split, rows in chosen])), {}
