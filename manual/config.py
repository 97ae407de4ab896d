"""Generates the reference of the keys of the config, a preset, a study and a spec."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from fedcore.core.component import Component
from fedcore.core.settings import Measure, Train, Tune
from fedcore.core.spec import Spec
from fedcore.runs.resolve import KEYS
from fedcore.studies.settings import Preset, Settings
from fedcore.studies.study import Study
from manual.components import by_kind
from manual.markup import option_rows, prose, table, type_of
from manual.source import comment_on, docstring, yaml_comments

_HEADER = ("Key", "Type", "Default", "Meaning")
_SECTIONS = {"train": Train, "measure": Measure, "tune": Tune}
# The keys whose form in a file is not that of their field in `Spec`.
_SPEC_KEYS = {
    "method": "one or more [parts of a method](components.md#method), as in `fedprox-ft`",
    "metrics": "a list of [metrics](components.md#metric), beyond the protocol's own",
    "seed": "an integer, from which all of the run's random numbers follow",
    "plugins": "a list of files or modules with [components of your own](../extending.md#loading)",
    "start": "the folder of a finished run, or a file of weights, to start from",
}


def _nested(hint: Any, key: str) -> Iterator[tuple[str, type]]:
    """Yield each group of keys that this type holds, with its place in the file."""
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if not issubclass(hint, Component):
            yield key, hint
    else:
        for argument in get_args(hint):
            yield from _nested(argument, f"{key}.NAME" if get_origin(hint) is dict else key)


def _keys(cls: type, prefix: str = "", notes: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yield the table of a class's keys, and a section for each group of keys inside it."""
    yield table(_HEADER, option_rows(cls, notes))
    for field in dataclasses.fields(cls):
        for key, inner in _nested(type_of(cls, field), prefix + field.name):
            yield from _section(key, inner)


def _section(key: str, cls: type) -> Iterator[str]:
    yield f"### `{key}`"
    yield prose(docstring(cls))
    yield from _keys(cls, f"{key}.")


def _spec_key(key: str) -> str:
    if key in _SPEC_KEYS:
        return _SPEC_KEYS[key]
    if key in _SECTIONS:
        return f"a mapping with [the keys below](#{key})"
    if key in by_kind():
        return f"one of [these components](components.md#{key})"
    return prose(comment_on(Spec, key))


def sections() -> Iterator[str]:
    yield "## The workflow's config"
    comments = yaml_comments(Path(__file__).parents[1] / "config/config.yaml")
    yield from _keys(Settings, notes=comments)
    yield "## A preset"
    yield from _keys(Preset)
    yield "## A study"
    yield from _keys(Study)
    yield "## A spec"
    yield table(("Key", "Value"), ([f"`{key}`", _spec_key(key)] for key in KEYS))
    for key, cls in _SECTIONS.items():
        yield from _section(key, cls)
