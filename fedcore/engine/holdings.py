"""Who holds which samples: the clients, the server and the scorer."""

from typing import NamedTuple

import numpy as np
import torch

from fedcore.data.datasets import Split
from fedcore.data.formats import Array, conformed
from fedcore.data.images import Images
from fedcore.data.samples import Samples
from fedcore.data.store import Store, joint_fingerprint
from fedcore.randomness import stream
from fedcore.spec import Spec
from fedcore.trust.proxy import ProxyAggregator


class Holdings(NamedTuple):
    clients: list[Samples]
    test: Samples
    proxy: Samples | None
    fingerprint: str
    difference: str | None  # of the task's data from upstream's
    warnings: list[str]


def hand_out(spec: Spec, store: Store, device: torch.device) -> Holdings:
    def resident(split: Split, augment: bool) -> Samples:
        images = Images(split.inputs, spec.dataset, spec.model.input_size, augment, device)
        return Samples.all_of(images, split.labels)

    data, *others = prepared = [store.prepare(dataset) for dataset in spec.datasets]
    assignment = store.partition(spec, data)
    train, held, proxy = resident(data.train, spec.train.augment), assignment.clients, None
    if isinstance(rule := spec.aggregator, ProxyAggregator):
        # No client's first sample is taken, so none is left empty.
        pool = np.concatenate([rows[1:] for rows in held])
        pool = np.arange(len(others[0].train.labels)) if others else pool
        rule.require_spare(len(pool))
        chosen = stream(spec.partition_seed, "proxy").choice(pool, rule.samples, replace=False)
        if others:
            pixels = conformed(others[0].train.inputs[chosen], spec.dataset.shape)
            proxy = resident(Split(pixels, others[0].train.labels[chosen]), spec.train.augment)
        else:
            proxy, held = train.subset(chosen), _without(held, chosen)

    read = dict(zip(spec.datasets, prepared, strict=True))
    warnings = [
        f"The copy of {dataset.title} is not upstream's: {copy.difference}."
        for dataset, copy in read.items()
        if copy.difference
    ]
    return Holdings(
        [train.subset(rows) for rows in held],
        resident(data.test, augment=False),
        proxy,
        joint_fingerprint(prepared),
        data.difference,
        [assignment.repair, *warnings] if assignment.repair else warnings,
    )


def _without(held: list[Array], taken: Array) -> list[Array]:
    return [rows[~np.isin(rows, taken)] for rows in held]
