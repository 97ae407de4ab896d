"""Turns what a user wrote into a complete and valid `Spec`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcore import aggregators, attacks, methods, models, privacy, systems  # noqa: F401
from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.component import Component
from fedcore.core.dataset import Dataset
from fedcore.core.devices import Devices
from fedcore.core.method import Method
from fedcore.core.model import Model
from fedcore.core.partition import Partition
from fedcore.core.privacy import Privacy
from fedcore.core.spec import Measure, Spec, Train, Tune
from fedcore.data import datasets, partitions  # noqa: F401
from fedcore.runs.plugins import load as load_plugins
from fedcore.runs.protocols.defaults import Protocol
from fedcore.runs.run_size import check_run_size
from fedcore.runs.search_space import candidates, with_settings, with_space
from fedcore.util.errors import UserError, located, suggest
from fedcore.util.files import read_yaml, reading_from, remembered
from fedcore.util.options import Seed, check, validate

KEYS = [*(field.name for field in dataclasses.fields(Spec)[:-2]), "plugins"]


def load_spec(path: Path) -> Spec:
    given = read_yaml(path)
    with located(path), reading_from(path.parent):
        return resolve(given)


@reading_from()
def resolve(given: Mapping[str, Any]) -> Spec:
    """Apply the defaults (component, protocol, its dataset and method settings), then validate."""
    for key in given:
        if key not in KEYS:
            mend = "move it under `train`" if key in Train.option_names() else suggest(key, KEYS)
            raise UserError(f"{key}: unknown key; {mend}")
    loaded = load_plugins(given.get("plugins"))
    protocol = Protocol.named(str(given.get("protocol") or dataset_of(given).protocol).lower())
    merged, options = protocol.completed(given, dataset_of(given))
    aggregator, model = Aggregator.parse(merged["aggregator"]), Model.parse(merged["model"])
    dataset = Dataset.parse(merged["dataset"]).settled(model.input_size)
    spec = Spec(
        protocol=protocol.name,
        dataset=dataset,
        partition=Partition.parse(merged["partition"]).settled(dataset),
        model=model,
        method=Method.parse(merged["method"], options),
        aggregator=aggregator,
        attack=Attack.parse(merged.get("attack", "none")).against(aggregator),
        privacy=Privacy.parse(merged.get("privacy", "none")),
        devices=Devices.parse(merged.get("devices", "equal")),
        train=validate(Train, merged["train"], "train"),
        measure=validate(Measure, merged.get("measure", {}), "measure"),
        seed=check(Seed, merged.get("seed", 0), "seed"),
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
