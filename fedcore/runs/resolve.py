"""Turns what a user wrote into a complete and valid `Spec`.

Importing it registers every built-in component.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcore import aggregators, attacks, methods, models, privacy, systems, tasks  # noqa: F401
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.component import Component
from fedcore.core.compression import Compression
from fedcore.core.dataset import Dataset
from fedcore.core.devices import Devices
from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.partition import Partition
from fedcore.core.privacy import Privacy
from fedcore.core.protocol import Protocol
from fedcore.core.settings import Measure, Sampler, Train, Tune
from fedcore.core.spec import KINDS, Spec, unasked_metrics
from fedcore.core.task import Metric, Task
from fedcore.data import datasets, partitions  # noqa: F401
from fedcore.runs import protocols  # noqa: F401
from fedcore.runs.plugins import load as load_plugins
from fedcore.runs.run_size import check_run_size
from fedcore.runs.search_space import candidates, with_settings, with_space
from fedcore.runs.starting import starting_point
from fedcore.training import schedules  # noqa: F401
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.files import read_yaml, reading_from, remembered
from fedcore.util.options import Seed, check, validate

KEYS = [
    *("protocol", *KINDS, "method", "train", "measure", "metrics", "seed", "tune", "plugins"),
    *("start", "keep_personal"),
]


def load_spec(path: Path) -> Spec:
    given = read_yaml(path)
    with located(path), reading_from(path.parent):
        return resolve(given)


@reading_from()
def resolve(given: Mapping[str, Any]) -> Spec:
    """Apply the defaults (component, protocol, its dataset and method settings), then validate."""
    for key in given:
        if key not in KEYS:
            advice = "move it under `train`" if key in Train.option_names() else suggest(key, KEYS)
            raise UserError(f"{key}: unknown key; {advice}")
    loaded = load_plugins(given.get("plugins"))
    protocol = Protocol.parse(str(given.get("protocol") or dataset_of(given).protocol))
    merged, options = protocol.completed(given, dataset_of(given))
    aggregator, model = Aggregator.parse(merged["aggregator"]), Model.parse(merged["model"])
    dataset = Dataset.parse(merged["dataset"]).settled(model.input_size)
    mechanism = Privacy.parse(merged.get("privacy", "none"))
    train = _train_settings(merged["train"], given, mechanism)
    spec = Spec(
        protocol=protocol.name,
        dataset=dataset,
        partition=Partition.parse(merged["partition"]).settled(dataset),
        model=model,
        method=Method.parse(merged["method"], options),
        aggregator=aggregator,
        attack=Attack.parse(merged.get("attack", "none")).against(aggregator),
        privacy=mechanism,
        devices=Devices.parse(merged.get("devices", "equal")),
        compression=Compression.parse(merged.get("compression", "none")),
        train=train,
        measure=validate(Measure, merged.get("measure", {}), "measure"),
        seed=check(Seed, merged.get("seed", 0), "seed"),
        metrics=_further_metrics(merged.get("metrics", []), train, protocol, dataset),
        start=starting_point(merged["start"]) if "start" in merged else None,
        keep_personal=check(bool, merged.get("keep_personal", False), "keep_personal"),
    )
    _refuse_unlisted_variants(spec, loaded)
    if (tune := merged.get("tune", False)) is not False:
        asked = validate(Tune, {} if tune is True else tune, "tune")
        settled = with_space(asked, protocol.search_space(dataset), spec, given)
        spec = dataclasses.replace(spec, tune=settled)
    spec.caveats  # noqa: B018 - an impossible combination is refused here
    check_run_size(spec)
    if spec.tune:
        remembered(spec.search.name, lambda: _check_trials(spec))
    return spec


def _train_settings(merged: Any, given: Mapping[str, Any], mechanism: Privacy) -> Train:
    train = validate(Train, merged, "train")
    if train.stop_on:
        with located("train.stop_on"):
            train = dataclasses.replace(train, stop_on=Metric.parse(train.stop_on).name)
    if "sampler" not in merged:
        train = dataclasses.replace(train, sampler=Sampler.parse(mechanism.usual_sampler))
    if train.optimizer != "sgd" and "momentum" not in (given.get("train") or {}):
        return dataclasses.replace(train, momentum=0.0)  # the protocol's momentum is for SGD
    return train


def _further_metrics(
    given: Any, train: Train, protocol: Protocol, dataset: Dataset
) -> tuple[Metric, ...]:
    """Return the metrics asked for, without those that would only rename the run."""
    task = Task.parse(dataset.task_name)
    usual = {*protocol.usual_metrics(task), *(each.name for each in unasked_metrics(task, dataset))}
    listed = [
        *filter(None, [train.stop_on]),
        *(given if isinstance(given, list | tuple) else [given]),
    ]
    further = {each.name: each for each in map(Metric.parse, listed) if each.name not in usual}
    return tuple(further[name] for name in sorted(further))


def _refuse_unlisted_variants(spec: Spec, loaded: list[type[Component]]) -> None:
    """A variant that another spec has loaded must not be picked by its name alone."""
    for each in spec.components:
        if each.replays and each.origin and type(each) not in loaded:
            raise UserError(
                f"{each.kind}: {each.name} copies a departure of {each.replays}'s code; "
                f"if you want that, add {each.origin.entry} to `plugins`"
            )


def _check_trials(spec: Spec) -> None:
    assert spec.tune
    with located("tune.space"):
        for settings in candidates(spec.tune):
            resolve(with_settings(spec.to_dict(), settings))


def dataset_of(given: Mapping[str, Any]) -> Dataset:
    if given.get("dataset") is None:
        raise UserError("dataset: missing; add a line such as `dataset: optdigits`")
    return Dataset.parse(given["dataset"])
