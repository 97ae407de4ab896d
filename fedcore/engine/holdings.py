"""Who holds which samples: the clients, the server and the scorer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from fedcore.data.datasets import Domains, Split
from fedcore.data.formats import Array, conformed
from fedcore.data.images import Images
from fedcore.data.partitions import Assignment
from fedcore.data.photos import Photos
from fedcore.data.samples import Samples
from fedcore.data.store import Prepared, Store, joint_fingerprint
from fedcore.randomness import stream
from fedcore.spec import Spec
from fedcore.trust.proxy import ProxyAggregator


class Holdings(NamedTuple):
    clients: list[Samples]
    validation: list[Samples]
    target: Samples | None
    proxy: Samples | None
    test: Samples
    test_domains: dict[str, Array]
    fingerprint: str
    difference: str | None  # of the task's data from upstream's
    warnings: list[str]


def hand_out(spec: Spec, store: Store, device: torch.device) -> Holdings:
    def resident(split: Split, augment: bool) -> Samples:
        dataset, size = spec.dataset, spec.model.input_size
        if augment and dataset.augmentation != "shift":
            return Samples.all_of(Photos(split.inputs, dataset, size, device), split.labels)
        return Samples.all_of(Images(split.inputs, dataset, size, augment, device), split.labels)

    data, *others = copies = [store.prepare(dataset) for dataset in spec.datasets]
    held, repair, validation, target = assignment = store.partition(spec, data)
    rule, proxy = spec.aggregator, None
    own: list[Array] = []  # the server's rows of the task's data
    if isinstance(rule, ProxyAggregator):
        spare = (
            np.arange(len(others[0].train.labels))
            if others
            else _spare(spec, data.train, assignment)
        )
        rule.require_spare(len(spare))
        if others:
            rows = stream(spec.partition_seed, "proxy").choice(spare, rule.samples, replace=False)
            pixels = conformed(others[0].train.inputs[rows], spec.dataset.shape)
            proxy = resident(Split(pixels, others[0].train.labels[rows]), spec.train.augment)
        else:
            own = [spare[: rule.samples]]
            held = [rows[~np.isin(rows, own[0])] for rows in held]

    # Only what somebody holds goes to the device: of a domain, often under a third.
    used, pool = np.unique(np.concatenate([*held, *validation, *target, *own])), data.train
    if len(used) < len(pool.labels):
        pool = Split(pool.inputs[used], pool.labels[used])
    train = resident(pool, spec.train.augment)

    def samples(rows: Array) -> Samples:
        return train.subset(np.searchsorted(used, rows))

    test, test_domains = _test_of(spec, data)
    warnings = [
        f"The copy of {dataset.title} is not upstream's: {copy.difference}."
        for dataset, copy in zip(spec.datasets, copies, strict=True)
        if copy.difference
    ]
    return Holdings(
        clients=list(map(samples, held)),
        validation=list(map(samples, validation)),
        target=_unlabelled(samples(target[0])) if target and spec.method.reads_target else None,
        proxy=samples(own[0]) if own else proxy,
        test=resident(test, augment=False),
        test_domains=test_domains,
        fingerprint=joint_fingerprint(copies),
        difference=data.difference,
        warnings=[repair, *warnings] if repair else warnings,
    )


def _spare(spec: Spec, train: Split, assignment: Assignment) -> Array:
    """Rows for a proxy set, shuffled: first those that nobody holds, last the clients' own."""
    random, held = stream(spec.partition_seed, "proxy"), np.concatenate(assignment.clients)
    # No client's first sample is taken, so none is left empty.
    taken = np.concatenate([rows[1:] for rows in assignment.clients])
    taken = random.choice(taken, len(taken), replace=False)
    if train.domains is None:
        return taken
    free = np.setdiff1d(np.flatnonzero(np.isin(train.domains, train.domains[held])), held)
    free = random.permutation(free)
    validating = np.isin(free, np.concatenate([held[:0], *assignment.validation]))
    return np.concatenate([free[~validating], free[validating], taken])


def _unlabelled(samples: Samples) -> Samples:
    return replace(samples, labels=np.zeros_like(samples.labels))


def _test_of(spec: Spec, data: Prepared) -> tuple[Split, dict[str, Array]]:
    """The samples to score, and the positions of each domain that is scored apart."""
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
