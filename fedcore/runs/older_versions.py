"""Recognises a run that the same spec gave before a component's definition changed.

A stopped run's folder holds only the run's name. So the spec is named again under each earlier
version of its components, until one of these names is the folder's.
"""

import copy
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fedcore.core.component import Component
from fedcore.core.dataset import Dataset
from fedcore.core.method import Method
from fedcore.core.part import FedAvg, Part
from fedcore.core.spec import Spec
from fedcore.runs.plugins import load
from fedcore.util.errors import UserError

# Before these versions, the parts left the network as the model built it.
_ADAPTS_NETWORK_SINCE = {"fedproc": 2}


class _Version(NamedTuple):
    current: Component
    number: int
    named_as: Component  # it gives the run's name as that version did
    restored: bool = False  # whether `previous_options` were enough for that


def refuse_older_run(folder: Path, spec: Spec, stored_name: str) -> None:
    """Raise a UserError that says what changed, if the name is this spec's from before a change."""
    if older := _changed_since(spec, stored_name):
        changes = "; ".join(map(_change, older))
        raise UserError(
            f"{folder}: holds a run from before a definition changed ({changes}). "
            f"Nothing in it was touched. {_advice(older)}"
        )


def with_stored_network(spec: Spec, stored_name: str) -> Spec:
    """Return a spec that builds the network in which the stored weights were trained."""
    plain = {
        each.current.name
        for each in _changed_since(spec, stored_name)
        if each.number < _ADAPTS_NETWORK_SINCE.get(each.current.name, 1)
    }
    if not plain:
        return spec
    parts = tuple(FedAvg() if part.name in plain else part for part in spec.method.parts)
    return replace(spec, method=Method(parts))


def as_it_was_read(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a result's spec with the options under which its data reads as it did then."""
    load(stored.get("plugins"))
    given, kind = stored["dataset"], Dataset.find(stored["dataset"]["name"])
    earlier = {"task": "classification", "keep_order": True}
    known = kind.option_names() if kind and kind.is_built_in() else []
    return stored | {"dataset": {key: earlier[key] for key in earlier if key in known} | given}


def _changed_since(spec: Spec, stored_name: str) -> list[_Version]:
    """Return the earlier versions under which the spec has this name, if there are any."""
    for versions in itertools.product(*map(_versions, spec.components)):
        older = [each for each in versions if each.number < each.current.version]
        if older and _with_components(spec, versions).name == stored_name:
            return older
    return []


def _versions(component: Component) -> Iterator[_Version]:
    yield _Version(component, component.version, component)
    if component.previous_options:
        restored = replace(component, **component.previous_options)
        # An option that the spec sets itself was no different in the previous version.
        if not any(getattr(component, option) for option in component.previous_options):
            yield _Version(component, component.version - 1, restored, restored=True)
    if component.origin:  # a plugin's earlier versions had other code, which is in the name too
        return
    for number in range(1, component.version):
        older = copy.copy(component)
        object.__setattr__(older, "version", number)  # on this copy only, which is frozen
        yield _Version(component, number, older)


def _with_components(spec: Spec, versions: tuple[_Version, ...]) -> Spec:
    components = [each.named_as for each in versions]
    parts = tuple(each for each in components if isinstance(each, Part))
    others: dict[str, Any] = {each.kind: each for each in components if not isinstance(each, Part)}
    return replace(spec, method=Method(parts), **others)


def _change(older: _Version) -> str:
    component = older.current
    since = range(older.number + 1, component.version + 1)
    notes = [component.version_notes[k] for k in since if k in component.version_notes]
    if not notes:
        return f"{component.title}: version {older.number} is now version {component.version}"
    return f"{component.title}: {', and '.join(notes)}"


def _advice(older: list[_Version]) -> str:
    anew = "To train the new definition, choose another folder"
    if not all(each.restored for each in older):
        return f"{anew}; only the fedcore that began this run can go on with it"
    settings = [
        f"`{each.current.kind}.{option}` to {json.dumps(value)}"
        for each in older
        for option, value in each.current.previous_options.items()
    ]
    return f"{anew}; to go on with the old one, set {' and '.join(settings)}"
