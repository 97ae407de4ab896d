"""The first and last lines of a job's log, so that a stopped job still says what it was doing."""

import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = "interrupted; the next attempt goes on from what was saved"


def say(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


@contextmanager
def logged(work: str) -> Iterator[None]:
    """Log the start of the work, and any interruption by Ctrl-C or by Slurm's SIGTERM."""
    say(f"{socket.gethostname()} starts {work}")
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        say(INTERRUPTED)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual)
