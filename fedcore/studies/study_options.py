"""A study's `options`: what a method, a rule or an attack gets in every cell that has it."""

from typing import Any

from fedcore.core.aggregator import Aggregator
from fedcore.core.attack import Attack
from fedcore.core.component import Component, name_and_options
from fedcore.core.method import Method
from fedcore.core.part import Part
from fedcore.util.errors import UserError, located, suggest

StudyOptions = dict[str, dict[str, Any]]  # by the name of a method's part, a rule or an attack
_BASES: tuple[type[Component], ...] = (Part, Aggregator, Attack)


def check_study_options(options: StudyOptions) -> None:
    known = {name: found for base in _BASES for name, found in base.registered().items()}
    for name, own in options.items():
        if name not in known:
            raise UserError(f"options.{name}: unknown name; {suggest(name, known)}")
        if "name" in own:
            raise UserError(f"options.{name}.name: `name` is not an option; remove this key")
        with located(f"options.{name}"):
            known[name].parse({"name": name, **own})


def with_study_options(given: dict[str, Any], options: StudyOptions) -> dict[str, Any]:
    """Return the spec with these options, except for those that it sets itself."""
    changed = dict(given)
    if not options:
        return changed
    for base in _BASES:
        value = given.get(base.kind)
        if not value or (isinstance(value, dict) and "name" not in value):
            continue  # the protocol chooses this component
        if base is Part:
            changed[base.kind] = _completed_parts(value, options)
        else:
            name, own = name_and_options(value, base.kind)
            changed[base.kind] = {"name": name} | options.get(base.parse(value).name, {}) | own
    return changed


def _completed_parts(method: Any, options: StudyOptions) -> list[dict[str, Any]]:
    """Return the method as a list of parts, as two of them may have an option of one name."""
    parts = {
        part.name: {"name": part.name} | options.get(part.name, {})
        for part in Method.parse(method).named
    }
    for item in method if isinstance(method, list) else [method]:
        _, own = name_and_options(item, Part.kind)
        for part in Method.parse(item).parts:
            if its_own := {key: own[key] for key in part.option_names() if key in own}:
                parts[part.name] |= its_own
    return list(parts.values())
