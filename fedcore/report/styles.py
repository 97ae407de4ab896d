"""The colour, marker and line of each label, which a method keeps in every figure."""

import json
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fedcore.core.component import squash
from fedcore.report.theme import COLOURS

Style = dict[str, Any]

_MARKERS = "os^DvP<X>p*hd"
_LINES = ("-", "--", "-.", ":")
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----", "oo", "++")
# The cycles share no factor, so that this many styles differ in colour or in marker.
_DIFFERENT = len(COLOURS) * 2 * len(_MARKERS)
# For each kind of component, the names in the order of their styles. Add new ones at the end.
_ORDER: dict[str, list[str]] = json.loads(Path(__file__).with_suffix(".json").read_text())


def styles_of(axis: str, values: Mapping[str, str], own: Collection[str] = ()) -> dict[str, Style]:
    """Return a style for each label, given its value. The labels in `own` are highlighted.

    A component that fedcore lists has a fixed style, and any other one that its name decides.
    """
    numbers: dict[str, int] = {}
    wanted = {
        label: _number(axis, value, place) for place, (label, value) in enumerate(values.items())
    }
    is_listed = {label: _listed(axis, value) is not None for label, value in values.items()}
    for label in sorted(values, key=lambda label: not is_listed[label]):
        number = wanted[label]
        while number in numbers.values():  # such as one method with two settings
            number += 1
        numbers[label] = number
    return {label: _style(numbers[label], label in own) for label in values}


def _listed(axis: str, value: str) -> int | None:
    for kind in [axis] if axis in _ORDER else ["method"]:
        names = list(map(squash, _ORDER[kind]))
        if (name := squash(value.partition(" (")[0])) in names:
            return names.index(name)
    return None


def _number(axis: str, value: str, place: int) -> int:
    if (listed := _listed(axis, value)) is not None:
        return listed
    if axis not in _ORDER:
        return place
    taken = len(_ORDER[axis])
    return taken + zlib.crc32(squash(value.partition(" (")[0]).encode()) % (_DIFFERENT - taken)


def _style(number: int, is_own: bool) -> Style:
    colour = "black" if is_own else COLOURS[number % len(COLOURS)]
    is_hollow = number // len(_MARKERS) % 2
    return {
        "color": colour,
        "marker": _MARKERS[number % len(_MARKERS)],
        "markerfacecolor": "white" if is_hollow else colour,
        "linestyle": "-" if is_own else _LINES[number % len(_LINES)],
        "linewidth": 1.8 if is_own else 0.9,
        "markersize": 5 if is_own else 3.5,
        "zorder": 3 if is_own else 2,
    }


def as_bar(style: Style, place: int) -> Style:
    """Return the style for a group's bar at this place. The hatching tells bars apart in grey."""
    return {
        "facecolor": style["color"],
        "hatch": _HATCHES[place % len(_HATCHES)],
        "edgecolor": "white",
        "linewidth": 0,
    }
