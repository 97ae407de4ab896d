"""A study's `options`: what a method or an attack gets in every cell that has it."""

from typing import Any

from fedcore.component import Component, name_and_options
from fedcore.errors import UserError, located, suggest
from fedcore.methods import Method, Part
from fedcore.trust import Aggregator, Attack

StudyOptions = dict[str, dict[str, Any]]  # by the name of a method's part, a rule or an attack
_BASES: tuple[type[Component], ...] = (Part, Aggregator, Attack)


def check_study_options(options: StudyOptions) -> None:
    known = {name: found for base in _BASES for name, found in base.registered().items()}
    for name, own in options.items():
        if name not in known:
            raise UserError(f"options.{name}: unknown name; {suggest(name, known)}")
        with located(f"options.{name}"):
            known[name].parse({"name": name, **own})


def with_study_options(given: dict[str, Any], options: StudyOptions) -> dict[str, Any]:
    """The spec with these options, except for those that it sets itself."""
    changed = dict(given)
    for base in _BASES:
        value = given.get(base.kind)
        if options and isinstance(value, list):
            changed[base.kind] = [_completed(base, item, options) for item in value]
        elif options and value:
            changed[base.kind] = _completed(base, value, options)
    return changed


def _completed(base: type[Component], value: Any, options: StudyOptions) -> dict[str, Any]:
    components = Method.parse(value).parts if base is Part else (base.parse(value),)
    name, own = name_and_options(value, base.kind)
    for component in components:
        own = options.get(component.name, {}) | own
    return {"name": name, **own}
