"""Notes about the machine, which the user should read once and which belong in no table."""

import sys
from functools import cache


@cache
def note_once(text: str) -> None:
    """Print the note on stderr, unless this process has printed it before."""
    print(f"note: {text}", file=sys.stderr, flush=True)
