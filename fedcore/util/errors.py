"""Errors that the user can fix. The command line prints them without a traceback."""

import difflib
import errno
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn


class UserError(ValueError):
    """A mistake in the user's input. The message says where it is and how to fix it."""


class NotApplicableError(UserError):
    """Options that make no sense together. A single run is refused; a study marks the cell."""

    @property
    def footnote(self) -> str:
        """The reason alone, without the key and the fix, which a table's reader does not need."""
        reason = re.sub(r"^[\w.]+: ", "", str(self))
        return f"Not applicable: {reason.rpartition('; ')[0] or reason}."


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file or a key in front of any UserError raised inside."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{place}: {error}") from None


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside into advice to install this extra of fedcore."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is missing; run `pip install 'fedcore[{extra}]'`") from None


def exit_with(error: object) -> NoReturn:
    """Print a user's mistake, and end the program with status 2."""
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)


def in_words(error: OSError) -> str:
    """Return the message for an error of the operating system, with advice if a disk is full."""
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror}; make room and run again, which goes on from what was saved"


def suggest(word: object, known: Iterable[str]) -> str:
    """Return advice for an unknown name: the nearest known name, or else all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(str(word).lower(), names, n=1):
        return f"did you mean '{near[0]}'?"
    return f"choose from {', '.join(names)}" if names else "remove it"


def unknown_component(kind: str, name: str, known: Iterable[str]) -> UserError:
    advice = suggest(name, known)
    if advice.startswith("choose"):
        advice += ", or list the file that defines it under `plugins`"
    return UserError(f"{kind}: unknown name '{name}'; {advice}")
