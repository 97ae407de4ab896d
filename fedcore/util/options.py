"""Typed options: frozen dataclasses that pydantic checks, with errors that say what to fix."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from fedcore.util.errors import UserError, suggest
from fedcore.util.limits import LARGEST_INTEGER, OPTION_LIMITS


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_NUMBER = BeforeValidator(_not_bool)
_INFINITY_IS_NONE = BeforeValidator(lambda value: None if value == math.inf else value)
Real = Annotated[float, Field(allow_inf_nan=False), _NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMBER]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER]
Bound = Annotated[Positive | None, _INFINITY_IS_NONE]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
PositiveShare = Annotated[float, Field(gt=0, le=1), _NUMBER]
ProperShare = Annotated[float, Field(ge=0, lt=1), _NUMBER]
Count = Annotated[int, Field(ge=1), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**32), _NUMBER]
# YAML reads a column called 2024 as a number.
Name = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]


def _listed(given: Any) -> Any:
    values = given if isinstance(given, list | tuple) else [given]
    return [str(value).lower() if isinstance(value, bool) else value for value in values]


Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]  # one may be given without the list
Repository = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)?$")]  # on Hugging Face
Revision = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


@dataclasses.dataclass(frozen=True)
class Options:
    """The base class of every group of options. Each field is one option."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]


T = TypeVar("T", bound=Options)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def validate(cls: type[T], given: Any, key: str = "") -> T:
    """Build `cls` from a user's mapping, which stands under `key` in the user's file."""
    prefix = f"{key}." if key else ""
    if not isinstance(given, Mapping):
        raise UserError(f"{key}: expected a mapping of options, got {given!r}")
    known = cls.option_names()
    if unknown := [name for name in given if name not in known]:
        raise UserError(
            "; ".join(f"{prefix}{name}: unknown key; {suggest(name, known)}" for name in unknown)
        )
    options = check(cls, dict(given), key)
    for name in given:
        limit = OPTION_LIMITS.get(f"{prefix}{name}", LARGEST_INTEGER)
        if _largest(getattr(options, name)) > limit and is_built_in_option(cls, name):
            raise UserError(f"{prefix}{name}: the value is over the limit of {limit:,}; lower it")
    return options


def is_built_in_option(cls: type[Options], name: str) -> bool:
    """Return whether fedcore declares the option. A plugin's of the same name may mean anything."""
    owners = (each for each in cls.__mro__ if name in inspect.get_annotations(each))
    return next(owners).__module__.startswith("fedcore.")


def _largest(value: Any) -> int:
    """Return the greatest magnitude in an integer or a tuple of them, and 0 for anything else."""
    values = value if isinstance(value, tuple) else (value,)
    return max((abs(each) for each in values if isinstance(each, int)), default=0)


def check(kind: Any, value: Any, key: str) -> Any:
    """Return `value` converted to the type `kind`, or raise a UserError that names `key`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise UserError("; ".join(_describe(item, key) for item in error.errors())) from None


def _describe(problem: Mapping[str, Any], key: str) -> str:
    place = ".".join(str(step) for step in (key, *problem["loc"]) if step != "")
    if problem["type"] == "missing":
        return f"{place}: missing; add it"
    if problem["type"] == "unexpected_keyword_argument":
        return f"{place}: unknown key; check its spelling"
    wanted = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{place}: {wanted}, not {problem['input']!r}"


def share_of(share: float, count: int) -> int:
    """Return ⌊share · count⌋, without float rounding turning 0.29 · 100 into 28."""
    return math.floor(share * count + 1e-9)
