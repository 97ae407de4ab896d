"""Refuses a run whose options are each allowed, but would exhaust the memory together.

The sizes are worked out from the spec alone, without torch, so planning can refuse the run.
"""

import math
from collections.abc import Iterator

from fedcore.aggregators.proxy import FlTrust
from fedcore.core.component import Component
from fedcore.core.model import Footprint
from fedcore.core.spec import Spec
from fedcore.data.partitions.owners import ByDomain, ByOwner
from fedcore.util.errors import UserError
from fedcore.util.limits import (
    MOST_BATCH_BYTES,
    MOST_PERSONAL_BYTES,
    MOST_ROUND_SAMPLES,
    MOST_ROUNDS,
    MOST_WEIGHTS,
    require_images_fit,
)
from fedcore.util.options import is_built_in_option


def check_run_size(spec: Spec) -> None:
    """Raise a UserError that names the option and the limit, if the run is too large."""
    if spec.train.rounds > MOST_ROUNDS and not spec.train.patience:
        raise UserError(f"train.rounds: the value is over the limit of {MOST_ROUNDS:,}; lower it")
    if not spec.dataset.is_measured:
        return  # the run checks its spec again once it has read the data
    _check_images(spec)
    _check_model(spec)
    for key, samples in _samples_per_round(spec):
        if samples > MOST_ROUND_SAMPLES:
            raise UserError(
                f"{key}: a round would train on about {samples:,} samples, over the limit of "
                f"{MOST_ROUND_SAMPLES:,}; lower it"
            )


def _check_images(spec: Spec) -> None:
    dataset, side = spec.dataset, spec.model.input_size
    if dataset.modality != "images":
        return
    if stored := _built_in_options(dataset).get("size"):
        key = "model.size" if stored == side else "dataset.size"
        require_images_fit(key, sum(dataset.sizes), dataset.shape[0], stored)
    # Only the images that somebody holds are resized for the model.
    if side and (side, side) != dataset.shape[1:]:
        count = held_samples(spec) + dataset.sizes[1]
        require_images_fit("model.size", count, dataset.shape[0], side)


def footprint_of(spec: Spec) -> Footprint | None:
    model, dataset = spec.model, spec.dataset
    if not model.is_built_in():
        return None  # a subclass may build another network than its parent's footprint describes
    shape = spec.input_shape if dataset.modality == "images" else dataset.shape
    return model.footprint(shape, dataset.output_size)


def _check_model(spec: Spec) -> None:
    model, ensemble, footprint = spec.model, spec.method.ensemble, footprint_of(spec)
    if footprint is None:
        return
    keys = _keys_of(model) or ["model"]
    if footprint.weights > MOST_WEIGHTS:
        raise UserError(
            f"{', '.join(keys)}: the model would have {footprint.weights:,} weights, over the "
            f"limit of {MOST_WEIGHTS:,}; use a smaller model"
        )
    if ensemble and ensemble.models * footprint.weights > MOST_WEIGHTS:
        raise UserError(
            f"{', '.join(_keys_of(ensemble) or ['method'])}: {ensemble.models:,} models of "
            f"{footprint.weights:,} weights are over the limit of {MOST_WEIGHTS:,} weights; "
            "use fewer or smaller models"
        )
    copies = spec.partition.clients * (ensemble.models if ensemble else 1)
    if spec.keep_personal and (needed := 4 * copies * footprint.weights) > MOST_PERSONAL_BYTES:
        raise UserError(
            f"keep_personal: the clients' models would take {needed / 2**30:,.0f} GB, over the "
            f"limit of {MOST_PERSONAL_BYTES >> 30} GB; use a smaller model, or fewer clients"
        )
    batch = average_batch(spec)
    if (needed := 4 * batch * footprint.outputs) > MOST_BATCH_BYTES:
        raise UserError(
            f"{', '.join(keys)}, train.batch_size: a batch of {batch:,} would take at least "
            f"{needed / 2**30:,.0f} GB in the model's layers, over the limit of "
            f"{MOST_BATCH_BYTES >> 30} GB; lower one of them"
        )


def _samples_per_round(spec: Spec) -> Iterator[tuple[str, int]]:
    """Yield each option that sets the length of some training, with its samples a round."""
    per_epoch = held_samples(spec) * spec.cohort_size // spec.participants
    per_step = average_batch(spec) * spec.cohort_size
    if spec.train.steps:
        yield "train.steps", spec.train.steps * per_step
    else:
        yield "train.epochs", spec.train.epochs * per_epoch
    units = dict.fromkeys(("epochs", "personal_epochs", "head_epochs"), per_epoch)
    units["steps"] = per_step
    for part in spec.method.parts:
        for option, value in _built_in_options(part).items():
            if option in units:
                yield f"method.{option}", value * units[option]
    if passes := _built_in_options(spec.attack).get("passes"):
        yield "attack.passes", passes * per_epoch
    if isinstance(spec.aggregator, FlTrust) and spec.aggregator.epochs:
        yield "aggregator.epochs", spec.aggregator.epochs * spec.aggregator.samples


def held_samples(spec: Spec) -> int:
    """Estimate how many of the training split's samples the clients hold."""
    partition, samples = spec.partition, spec.dataset.sizes[0]
    if isinstance(partition, ByDomain):
        return math.ceil(samples * partition.ratio)
    if isinstance(partition, ByOwner) and partition.clients < spec.dataset.owners:
        return samples * partition.clients // spec.dataset.owners
    return samples


def average_batch(spec: Spec) -> int:
    """Return the batch size of an average client, which cannot be larger than its data."""
    return min(spec.train.batch_size, math.ceil(held_samples(spec) / spec.partition.clients))


def _built_in_options(component: Component) -> dict[str, int]:
    """Return the integer options that fedcore itself declares, and so knows the meaning of."""
    values = {name: getattr(component, name) for name in component.option_names()}
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, int) and is_built_in_option(type(component), name)
    }


def _keys_of(component: Component) -> list[str]:
    """Return the keys of the options that hold integers, for a message."""
    return [
        f"{component.kind}.{name}"
        for name in component.option_names()
        if type(getattr(component, name)) in (int, tuple)
    ]
