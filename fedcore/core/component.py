"""Named components: datasets, partitions, models, method parts, aggregators and attacks."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from fedcore.util.errors import UserError, suggest
from fedcore.util.files import slug
from fedcore.util.options import Options, validate

if TYPE_CHECKING:
    from fedcore.core.spec import Spec

_REGISTRY: dict[str, dict[str, type[Any]]] = defaultdict(dict)
DEFINED: list[type[Component]] = []  # every named class, in the order of definition
PLUGIN_LOADERS: list[Callable[[], None]] = []  # called before a name is given up as unknown


class Origin(NamedTuple):
    """Of a plugin's component."""

    entry: str  # as `plugins` names it
    content: str  # a digest of its code
    file: str


def squash(name: str) -> str:
    """The form in which names are compared: `CIFAR_10`, `cifar10` and `cifar-10` are one."""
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
            taken = _REGISTRY[cls.kind].get(squash(name))
            if taken and taken.is_built_in() and not cls.is_built_in():
                raise UserError(f"the {cls.kind} '{name}' is built in; give yours another name")
            _REGISTRY[cls.kind][squash(name)] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("fedcore.")

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        _load_installed()
        return {each.name: each for each in _REGISTRY[cls.kind].values()}

    @classmethod
    def find(cls, name: str) -> type[Self] | None:
        if squash(name) not in _REGISTRY[cls.kind]:
            _load_installed()
        return _REGISTRY[cls.kind].get(squash(name))

    @classmethod
    def parse(cls, given: Any) -> Self:
        """The component that a name, or a mapping with `name` and options, describes."""
        name, options = name_and_options(given, cls.kind)
        found = cls.find(name)
        if found is None:
            raise UserError(f"{cls.kind}: unknown name '{name}'; {suggest(name, cls.registered())}")
        return validate(found, options, cls.kind)

    @property
    def full_name(self) -> str:
        """With any prefix that stands for an option."""
        return self.name

    @property
    def full_title(self) -> str:
        return self.title

    @property
    def slug(self) -> str:
        return slug(self.full_name)

    def to_dict(self) -> dict[str, Any]:
        options = {key: getattr(self, key) for key in self.option_names()}
        return {"name": self.name} | {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in options.items()
        }

    def identity(self) -> dict[str, Any]:
        """What a run's name takes from this component."""
        code = {"code": self.origin.content} if self.origin else {}
        return in_use(self.to_dict()) | {"version": self.version} | code

    def check(self, spec: Spec) -> list[str]:
        """Raise UserError if it cannot run in this spec; return caveats for a table's footnote."""
        return []


def _load_installed() -> None:
    for load in PLUGIN_LOADERS:
        load()


def in_use(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options that are switched on, so that adding one that is off by default renames no run."""
    return {
        key: value for key, value in options.items() if value is not None and value is not False
    }


def name_and_options(given: Any, key: str) -> tuple[str, dict[str, Any]]:
    if isinstance(given, str):
        return given, {}
    if isinstance(given, Mapping) and isinstance(given.get("name"), str):
        return given["name"], {option: given[option] for option in given if option != "name"}
    raise UserError(f"{key}: expected a name, or a mapping with `name` and options, got {given!r}")
