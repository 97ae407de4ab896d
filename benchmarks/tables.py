"""Takes measurements in turns, so that a busy spell slows all alike, and prints them as tables."""

from collections.abc import Callable, Iterable
from statistics import median

from benchmarks.launch import Measured


def table(header: list[str], rows: Iterable[list[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def in_turns(
    contenders: dict[str, Callable[[], Measured]], turns: int
) -> dict[str, list[Measured]]:
    taken = [[contender() for contender in contenders.values()] for _ in range(turns)]
    return dict(zip(contenders, map(list, zip(*taken, strict=True)), strict=True))


def seconds(turns: list[Measured]) -> float:
    return median(second for turn in turns for second in turn.rounds)
