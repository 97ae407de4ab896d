"""The part of each study that a user asks for from the command line."""

from dataclasses import dataclass
from typing import Any

from fedcore.core.component import name_and_options, squash
from fedcore.core.method import Method
from fedcore.core.spec import KINDS
from fedcore.studies.settings import Settings
from fedcore.util.errors import UserError, located

_DEFAULTS = {"method": "fedavg", "aggregator": "mean", "attack": "none"}


@dataclass(frozen=True)
class Selection:
    wanted: dict[str, list[str]]  # by the spec's key

    @classmethod
    def of(cls, settings: Settings) -> "Selection":
        lists = {key: getattr(settings, f"{key}s") for key in ("dataset", *_DEFAULTS)}
        split = {key: ",".join(names).split(",") for key, names in lists.items() if names}
        return cls({key: [name.strip() for name in names] for key, names in split.items()})

    def matches(self, given: dict[str, Any]) -> set[tuple[str, str]]:
        """The (key, name) pairs of the selection that this spec has."""
        found = set()
        for key, names in self.wanted.items():
            own = _spellings(key, given.get(key) or _DEFAULTS.get(key))
            found |= {(key, name) for name in names if own & {squash(name), *_canonical(key, name)}}
        return found

    def admits(self, matches: set[tuple[str, str]]) -> bool:
        return {key for key, _ in matches} == set(self.wanted)

    def require_used(self, matches: set[tuple[str, str]]) -> None:
        for key, names in self.wanted.items():
            for name in (name for name in names if (key, name) not in matches):
                with located(f"{key}s"):
                    _spellings(key, name)  # an unknown name gets its suggestion
                    raise UserError(
                        f"no chosen study has '{name}' under this preset; change either"
                    )


def _spellings(key: str, value: Any) -> set[str]:
    if key == "method":
        return {squash(Method.parse(value).name)}
    component = KINDS[key].parse(value)
    files = [path.stem for path in getattr(component, "files", list)()]
    typed = name_and_options(value, key)[0]
    return set(map(squash, [component.full_name, component.full_title, typed, *files]))


def _canonical(key: str, name: str) -> set[str]:
    try:
        return _spellings(key, name)
    except UserError:
        return set()
