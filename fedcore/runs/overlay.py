"""Merges fragments of a spec, such as a study's over its protocol's defaults."""

from collections.abc import Mapping
from typing import Any

from fedcore.core.component import name_and_options, squash
from fedcore.core.protocol import Fragment

_COMPONENTS = (
    *("dataset", "partition", "model", "method"),
    *("aggregator", "attack", "privacy", "devices", "compression"),
)
# The options that every component of a kind has.
_SHARED = {"partition": ("clients", "seed"), "attack": ("ratio", "start", "stop")}
_SECTIONS = ("train", "measure", "tune")  # mappings of options that name no component


def overlay(*layers: Mapping[str, Any]) -> Fragment:
    """Merge spec fragments, later over earlier. Another component keeps only shared options."""
    merged: Fragment = {}
    for layer in layers:
        for key, new in layer.items():
            if new is not None:
                merged[key] = _overlay_value(key, merged.get(key), new)
    return merged


def _overlay_value(key: str, old: Any, new: Any) -> Any:
    if key == "plugins" and old:
        lists = [each if isinstance(each, list) else [each] for each in (old, new)]
        return lists[0] + lists[1]
    if key not in (*_COMPONENTS, *_SECTIONS):
        return new
    below, above = ({"name": v} if isinstance(v, str) else v for v in (old, new))
    if not (isinstance(below, Mapping) and isinstance(above, Mapping)):
        return new
    if key in _SECTIONS:
        if not isinstance(new, Mapping):
            return new
    elif "name" in below and "name" in above:
        names = {squash(name_and_options(value, key)[0]) for value in (below, above)}
        if len(names) > 1:
            shared = _SHARED.get(key, ())
            return {option: below[option] for option in shared if option in below} | dict(above)
    return {**below, **above}
