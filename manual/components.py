"""Generates the reference of the built-in components."""

from collections.abc import Iterator

import fedcore  # noqa: F401 - it registers them
from fedcore.core.component import DEFINED, Component
from manual.markup import option_rows, prose, table
from manual.source import docstring

_HEADER = ("Option", "Type", "Default", "Meaning")


def by_kind() -> dict[str, list[type[Component]]]:
    kinds: dict[str, list[type[Component]]] = {}
    for each in sorted(DEFINED, key=lambda each: (each.kind, each.name)):
        if each.is_built_in():
            kinds.setdefault(each.kind, []).append(each)
    return kinds


def sections() -> Iterator[str]:
    for kind, components in by_kind().items():
        yield f"## {kind.capitalize()}"
        yield ", ".join(f"[`{each.name}`](#{kind}-{each.name})" for each in components)
        base = next(each for each in components[0].__mro__ if "kind" in vars(each))
        if shared := option_rows(base):
            yield f"Every {kind} has these options."
            yield table(_HEADER, shared)
        for each in components:
            yield f"### `{each.name}` {{#{kind}-{each.name}}}"
            if each.title != each.name:
                yield f"Tables call it **{prose(each.title)}**."
            if aliases := vars(each).get("aliases"):
                yield f"Aliases: {', '.join(f'`{alias}`' for alias in aliases)}."
            meaning = getattr(each, "meaning", "")  # of a metric
            yield prose(docstring(each) or (meaning and f"It measures {meaning}."))
            yield table(_HEADER, (row for row in option_rows(each) if row not in shared))
