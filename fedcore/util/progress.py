"""Shows a run's progress, as a bar on a terminal or as an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL = 10.0  # seconds

Row = dict[str, float]
OnRound = Callable[[Row], None]


@contextmanager
def showing_progress(name: str, rounds: int) -> Iterator[OnRound]:
    """Yield a function to call with each round's row of the history."""
    if not sys.stderr.isatty():
        yield _logger(name, rounds)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, TextColumn("{task.fields[note]}"), console=Console(stderr=True)) as bar:
        task = bar.add_task(name, total=rounds, note="")
        yield lambda row: bar.update(task, completed=row["round"], note=_note(row))


def _logger(name: str, rounds: int) -> OnRound:
    due = 0.0

    def log(row: Row) -> None:
        nonlocal due
        if time.monotonic() >= due or row["round"] == rounds:
            due = time.monotonic() + _LOG_INTERVAL
            print(f"{name}: round {row['round']}/{rounds}, {_note(row)}", file=sys.stderr)

    return log


def _note(row: Row) -> str:
    name = next((name for name in ("accuracy", "validation-loss") if name in row), "seconds")
    return f"{name} {row[name]:.2f}"
