"""Narrows studies to the datasets, methods, rules and attacks that the config names."""

from dataclasses import dataclass
from typing import Any

from fedcore.core.component import name_and_options, squash
from fedcore.core.method import Method
from fedcore.core.spec import KINDS
from fedcore.studies.settings import Settings
from fedcore.util.errors import UserError, located

Matches = set[tuple[str, str]]  # pairs of a spec's key and a name that the user gave for it

_DEFAULTS = {"method": "fedavg", "aggregator": "mean", "attack": "none"}


@dataclass(frozen=True)
class Selection:
    """The names that a run must have, for each key of the spec that the user has narrowed."""

    wanted: dict[str, list[str]]

    @classmethod
    def of(cls, settings: Settings) -> "Selection":
        lists = {key: getattr(settings, f"{key}s") for key in ("dataset", *_DEFAULTS)}
        split = {key: ",".join(names).split(",") for key, names in lists.items() if names}
        return cls({key: [name.strip() for name in names] for key, names in split.items()})

    def matches(self, given: dict[str, Any]) -> Matches:
        """Return those of the wanted names that this spec has."""
        found = set()
        for key, names in self.wanted.items():
            own = _spellings(key, given.get(key) or _DEFAULTS.get(key))
            found |= {(key, name) for name in names if own & _wanted_spellings(key, name)}
        return found

    def admits(self, matches: Matches) -> bool:
        """Tell whether a spec with these matches has a wanted name for every narrowed key."""
        return {key for key, _ in matches} == set(self.wanted)

    def require_used(self, matches: Matches) -> None:
        """Raise a UserError for a wanted name that is not among the matches of all studies."""
        for key, names in self.wanted.items():
            if unused := [name for name in names if (key, name) not in matches]:
                with located(f"{key}s"):
                    _spellings(key, unused[0])  # raises with a suggestion if the name is unknown
                raise UserError(
                    f"{key}s: no chosen study has '{unused[0]}' under this preset; change "
                    f"`{key}s`, `studies` or `preset`"
                )


def _spellings(key: str, value: Any) -> set[str]:
    """Return every name by which a user may select this component."""
    if key == "method":
        return {squash(Method.parse(value).name)}
    component = KINDS[key].parse(value)
    files = [path.stem for path in getattr(component, "files", list)()]
    typed = name_and_options(value, key)[0]
    return set(map(squash, [component.full_name, component.full_title, typed, *files]))


def _wanted_spellings(key: str, name: str) -> set[str]:
    try:
        return {squash(name), *_spellings(key, name)}
    except UserError:  # no component has this name, but a user's data file may
        return {squash(name)}
