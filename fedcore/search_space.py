"""Which settings a search tries. Planning reads this, so it needs neither torch nor Optuna."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from fedcore.component import squash
from fedcore.errors import UserError
from fedcore.methods import Method, Part
from fedcore.options import Count, Options, Seed
from fedcore.randomness import stream

Settings = dict[str, Any]  # by dotted key, such as `train.lr` or `ditto.lam`


@dataclass(frozen=True)
class Tune(Options):
    trials: Count = 10  # at most; FedAvg's whole grid has as many
    seed: Seed = 1  # of the trials, whatever the seed of the run that takes the winner
    space: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None

    def settled(
        self, usual: Mapping[str, list[Any]], method: Method, given: Mapping[str, Any]
    ) -> Tune:
        """Without a space of its own: the protocol's, less what the user has set."""
        if self.space is not None:
            return self
        items = given.get("method")
        fixed = {
            option
            for each in (items if isinstance(items, list) else [items])
            if isinstance(each, Mapping)
            for option in each
        }
        fixed |= {"server_lr"} if "optimizer" in fixed else set()  # the usual values are SGD's
        train = set(given.get("train") or ())
        train |= {"epochs"} if "steps" in train else set()
        taken = {"train": train} | {part.name: fixed for part in method.parts}
        named = ((key, *key.split(".")) for key in usual)
        space = {k: usual[k] for k, of, option in named if of in taken and option not in taken[of]}
        return replace(self, space=space)

    def candidates(self) -> list[Settings]:
        """Distinct points of the grid, in a seeded order."""
        space = dict(sorted((self.space or {}).items()))
        size = math.prod(map(len, space.values()))
        if size > 2**60:
            raise UserError("tune.space: it has too many combinations; list fewer values")
        chosen = []
        for number in stream(self.seed, "search").choice(
            size, min(size, self.trials), replace=False
        ):
            point, rest = {}, int(number)
            for key, values in space.items():
                rest, place = divmod(rest, len(values))
                point[key] = values[place]
            chosen.append(point)
        return chosen


def with_settings(spec: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """A resolved spec, as plain data, with these values and without its search."""
    changed = {key: value for key, value in spec.items() if key != "tune"}
    parts = [
        dict(p) for p in (spec["method"] if isinstance(spec["method"], list) else [spec["method"]])
    ]
    for key, value in settings.items():
        owner, _, option = key.partition(".")
        if owner in ("train", "model", "aggregator") and option:
            changed[owner] = {**changed[owner], option: value}
            continue
        part = Part.find(owner)
        takers = [
            each
            for each in parts
            if option in each
            and (owner == "method" or (part and squash(part.name) == squash(each["name"])))
        ]
        if len(takers) > 1 or not (takers or (part and option in part.option_names())):
            raise UserError(
                f"'{key}' names no single option; write it as train.lr, model.hidden, "
                "aggregator.tau, or ditto.lam"
            )
        for each in takers:  # none if it is for another of a study's methods
            each[option] = value
    return changed | {"method": parts}


def in_words(settings: Settings) -> str:
    return ", ".join(f"{key.partition('.')[2]} {value}" for key, value in settings.items())
