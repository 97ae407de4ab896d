"""Writes docstrings, types and options as Markdown."""

import dataclasses
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml

from fedcore.core.component import Component
from manual.source import comment_on, declarations

_WORDS = {
    bool: "`true` or `false`",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    NoneType: "`null`",
    Any: "anything",
}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def prose(text: str) -> str:
    """Escape what Markdown would misread in a formula. Code and indented lines stay as they are."""

    def escaped(match: re.Match[str]) -> str:
        return match["code"] or ("&lt;" if match[0] == "<" else f"\\{match[0]}")

    return re.sub(r"(?P<code>`[^`]+`|(?<=\n\n)(?: {4}.*\n?)+)|[*_\[\]|<]", escaped, text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or nothing if it has no rows."""
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def in_words(hint: Any) -> str:
    """Describe a type to someone who writes YAML."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        limits = [limit for each in arguments[1:] for limit in getattr(each, "metadata", ())]
        bounds = {  # a later bound of the same kind narrows an earlier one
            name: f"{sign} {getattr(limit, name)}"
            for limit in limits
            for name, sign in _BOUNDS.items()
            if hasattr(limit, name)
        }
        return f"{in_words(arguments[0])} {' and '.join(bounds.values())}".strip()
    if origin in (Union, UnionType):
        return ", or ".join(dict.fromkeys(map(in_words, arguments)))
    if origin is Literal:
        return ", ".join(map(as_yaml, arguments))
    if origin in (list, tuple):
        return f"list of ({in_words(arguments[0])})"
    if origin in (dict, Mapping) or dataclasses.is_dataclass(hint):
        return f"a {hint.kind}" if hasattr(hint, "kind") else "mapping"
    return _WORDS.get(hint) or f"`{hint.__name__}`"


def as_yaml(value: Any) -> str:
    if isinstance(value, Component):
        value = value.name
    elif dataclasses.is_dataclass(value):
        value = {}  # each of its keys has its own default
    listed = yaml.safe_dump([value], default_flow_style=True, width=1000, allow_unicode=True)
    return f"`{listed.strip()[1:-1]}`"


def type_of(cls: type, field: dataclasses.Field[Any]) -> Any:
    """Return a field's type. `get_type_hints` would fail on names that only type checkers see."""
    if not isinstance(field.type, str):
        return field.type
    owner = next(base for base in cls.__mro__ if field.name in declarations(base))
    return eval(field.type, vars(sys.modules[owner.__module__]))


def _default(field: dataclasses.Field[Any]) -> str:
    if field.default_factory is not dataclasses.MISSING:
        return as_yaml(field.default_factory())
    return "required" if field.default is dataclasses.MISSING else as_yaml(field.default)


def option_rows(cls: type, notes: Mapping[str, str] | None = None) -> list[list[str]]:
    """Return each field's name, type, default and comment. `notes` stand in for a comment."""
    rows = []
    for field in dataclasses.fields(cls):
        comment = comment_on(cls, field.name) or (notes or {}).get(field.name, "")
        kind = in_words(type_of(cls, field))
        rows.append([f"`{field.name}`", kind, _default(field), prose(comment)])
    return rows
