"""Which settings a search tries. Planning reads this, so it needs neither torch nor Optuna."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fedcore.core.aggregator import Aggregator
from fedcore.core.component import Component
from fedcore.core.model import Model
from fedcore.core.part import Part
from fedcore.core.settings import Tune
from fedcore.core.spec import Spec
from fedcore.util.errors import UserError
from fedcore.util.randomness import stream

_OWNERS: dict[str, type[Component]] = {base.kind: base for base in (Part, Model, Aggregator)}

Settings = dict[str, Any]  # by dotted key, such as `train.lr` or `ditto.lam`


def with_space(
    tune: Tune, usual: Mapping[str, list[Any]], spec: Spec, given: Mapping[str, Any]
) -> Tune:
    """Return the search with only those settings that this spec has.

    The protocol's `usual` space also loses the settings that the user has `given`.
    """
    if tune.space is not None:
        own = {key: values for key, values in tune.space.items() if _places(spec.to_dict(), key)}
        return replace(tune, space=own)
    method = given.get("method")
    parts = method if isinstance(method, list) else [method]
    fixed = {option for part in parts if isinstance(part, Mapping) for option in part}
    if "optimizer" in fixed:
        fixed.add("server_lr")  # the usual values are SGD's
    train = set(given.get("train") or ())
    if "steps" in train:
        train.add("epochs")
    taken = {"train": train} | {part.name: fixed for part in spec.method.parts}
    named = ((key, *key.split(".")) for key in usual)
    space = {k: usual[k] for k, of, option in named if of in taken and option not in taken[of]}
    return replace(tune, space=space)


def candidates(tune: Tune) -> list[Settings]:
    """Return distinct points of the grid, in a seeded order."""
    space = dict(sorted((tune.space or {}).items()))
    size = math.prod(map(len, space.values()))
    if size > 2**60:
        raise UserError("tune.space: the search space has too many combinations; list fewer values")
    chosen = []
    for number in stream(tune.seed, "search").choice(size, min(size, tune.trials), replace=False):
        point, rest = {}, int(number)
        for key, values in space.items():
            rest, place = divmod(rest, len(values))
            point[key] = values[place]
        chosen.append(point)
    return chosen


def with_settings(spec: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Return a copy of a spec's plain data with these settings, and without its search."""
    changed = copy.deepcopy({key: value for key, value in spec.items() if key != "tune"})
    for key, value in settings.items():
        for options in _places(changed, key):
            options[key.partition(".")[2]] = value
    return changed


def _places(spec: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """Return the mappings that hold this option: one, or none if it is for another method."""
    owner, _, option = key.partition(".")
    parts = spec["method"] if isinstance(spec["method"], list) else [spec["method"]]
    if part := Part.find(owner):
        places, known = [each for each in parts if each["name"] == part.name], part.option_names()
    elif base := _OWNERS.get(owner):
        places = parts if owner == "method" else [spec[owner]]
        known = [name for each in base.registered().values() for name in each.option_names()]
    else:
        places, known = [spec["train"]], list(spec["train"]) if owner == "train" else []
    places = [each for each in places if option in each]
    if option not in known or len(places) > 1:
        raise UserError(
            f"tune.space: '{key}' names no single option; write it as train.lr, model.hidden, "
            "aggregator.tau, or ditto.lam"
        )
    return places


def in_words(settings: Settings) -> str:
    return ", ".join(f"{key.partition('.')[2]} {value}" for key, value in settings.items())
