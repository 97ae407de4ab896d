"""The base class of everything that a spec can name, and the registry of those names."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from fedcore.util.errors import UserError, unknown_component
from fedcore.util.files import slug
from fedcore.util.notes import note_once
from fedcore.util.options import Options, is_built_in_option, validate

if TYPE_CHECKING:
    from fedcore.core.spec import Spec

# For each kind, its classes by name. Plugins are kept apart, as they may hide a built-in one.
_BUILT_IN: dict[str, dict[str, type[Any]]] = defaultdict(dict)
_PLUGINS: dict[str, dict[str, type[Any]]] = defaultdict(dict)
# The first release's names, and the defaults of later kinds. A plugin may take any other name, as
# it may have had that name first.
_RESERVED = json.loads(Path(__file__).with_name("reserved_names.json").read_text())
DEFINED: list[type[Component]] = []  # every named class, in the order of definition
PLUGIN_LOADERS: list[Callable[[], None]] = []  # each registers installed plugins


class Origin(NamedTuple):
    """Where a plugin's component comes from."""

    entry: str  # as `plugins` names it
    content: str  # a digest of its code
    file: str


def squash(name: str) -> str:
    """Return the form in which names are compared, so that `CIFAR_10` equals `cifar10`."""
    return re.sub(r"[\W_]", "", name.lower())


@dataclasses.dataclass(frozen=True)
class Component(Options):
    """A frozen dataclass whose fields are its options. Giving it a `name` registers it."""

    kind: ClassVar[str]  # its key in a run spec
    name: ClassVar[str]
    title: ClassVar[str]  # as printed in tables
    aliases: ClassVar[tuple[str, ...]] = ()
    version: ClassVar[int] = 1  # part of the run's name: raise it when the numbers change
    # For each version after the first, one clause that says what it changed.
    version_notes: ClassVar[Mapping[int, str]] = {}
    # Options that bring back the previous version's numbers and run names, if there are any.
    previous_options: ClassVar[Mapping[str, Any]] = {}
    origin: ClassVar[Origin | None] = None
    # A variant names the paper whose code it copies, where that code departs from the definition.
    replays: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        if "name" in own:
            cls.title = own.get("title", cls.name)
            cls.register()
            DEFINED.append(cls)

    @classmethod
    def register(cls) -> None:
        for name in (cls.name, *vars(cls).get("aliases", ())):
            if not (isinstance(name, str) and squash(name)):
                raise UserError(f"{cls.__name__}.name: {name!r} needs a letter or a digit")
            key = squash(name)
            if cls.is_built_in():
                _BUILT_IN[cls.kind][key] = cls
                continue
            if key in _RESERVED.get(cls.kind, ()):
                raise UserError(f"the {cls.kind} '{name}' is built in; give yours another name")
            if key in _BUILT_IN[cls.kind]:
                note_once(f"a plugin's {cls.kind} '{name}' takes the place of the built-in one")
            _PLUGINS[cls.kind][key] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("fedcore.")

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        _load_installed()
        known = _BUILT_IN[cls.kind] | _PLUGINS[cls.kind]
        return {each.name: each for each in known.values()}

    @classmethod
    def find(cls, name: str) -> type[Self] | None:
        key = squash(name)
        if key not in _RESERVED.get(cls.kind, ()):
            _load_installed()
        return _PLUGINS[cls.kind].get(key) or _BUILT_IN[cls.kind].get(key)

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Return the component that a name, or a mapping with `name` and options, describes."""
        name, options = name_and_options(given, cls.kind)
        found = cls.find(name)
        if found is None:
            raise unknown_component(cls.kind, name, cls.registered())
        return validate(found, options, cls.kind)

    @property
    def full_name(self) -> str:
        """The name with any prefix that stands for an option, as in `nnm-krum`."""
        return self.name

    @property
    def full_title(self) -> str:
        return self.title

    @property
    def plans_by_rounds(self) -> bool:
        """Whether what it does in a round depends on `train.rounds`. A plugin is assumed to."""
        return not self.is_built_in()

    @property
    def slug(self) -> str:
        return slug(self.full_name)

    def to_dict(self) -> dict[str, Any]:
        options = {key: getattr(self, key) for key in self.option_names()}
        return {"name": self.name} | {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in options.items()
        }

    def built_in_option(self, name: str) -> Any:
        """Return an option of the base class, or None if a plugin has its own use for the name."""
        return getattr(self, name) if is_built_in_option(type(self), name) else None

    def identity(self) -> dict[str, Any]:
        """Return what a run's name takes from this component."""
        code = {"code": self.origin.content} if self.origin else {}
        return in_use(self.to_dict()) | {"version": self.version} | code

    def check(self, spec: Spec) -> list[str]:
        """Return any caveats for a table's footnote. Raise UserError if it cannot run at all."""
        return []


def _load_installed() -> None:
    for load in PLUGIN_LOADERS:
        load()


def in_use(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are on, so that a new one that is off by default renames no run."""
    return {
        key: value for key, value in options.items() if value is not None and value is not False
    }


def name_and_options(given: Any, key: str) -> tuple[str, dict[str, Any]]:
    if isinstance(given, str):
        return given, {}
    if isinstance(given, Mapping) and isinstance(given.get("name"), str):
        return given["name"], {option: given[option] for option in given if option != "name"}
    raise UserError(f"{key}: expected a name, or a mapping with `name` and options, got {given!r}")
