"""Mistakes that the user can mend. The command line prints them without a traceback."""

import difflib
import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """The message says where the mistake is and how to mend it."""


class NotApplicableError(UserError):
    """A combination with no meaning: one run is refused, a study marks the cell."""

    @property
    def footnote(self) -> str:
        """Without the key and the mend, which are no use to a table's reader."""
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
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is missing; run `pip install 'fedcore[{extra}]'`") from None


def in_words(error: OSError) -> str:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror}; make room and run again, which goes on from what was saved"


def suggest(word: object, known: Iterable[str]) -> str:
    """The mend for an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(str(word).lower(), names, n=1):
        return f"did you mean '{near[0]}'?"
    return f"choose from {', '.join(names)}" if names else "remove it"
