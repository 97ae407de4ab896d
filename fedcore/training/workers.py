"""Splits work into chunks that fit a memory budget, and runs them on the CPU's threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from fedcore.util.grouping import balanced

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """A small model's operations are too short to share out, so each thread takes whole chunks."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def started(self) -> Iterator[None]:
        """Start the threads. Without them, the caller's thread runs the same chunks in turn."""
        # Freeing one large block teaches glibc to keep such memory, which a round would
        # otherwise hand back to the system and fault in again.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        if self._count == 1:
            yield
            return
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        self._pool = ThreadPoolExecutor(self._count, "fedcore", torch.set_num_threads, (1,))
        try:
            yield
        finally:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None
            torch.set_num_threads(threads)

    def chunks(self, items: list[T], cost: Callable[[T], int], room: int) -> list[list[T]]:
        """Return lists of at most `room` items, costliest first, that load the threads evenly."""
        lanes = balanced(items, cost, self._count)
        starts = range(0, max(map(len, lanes)), room)
        return [chunk for at in starts for lane in lanes if (chunk := lane[at : at + room])]

    def each(self, work: Callable[[T], list[R]], chunks: list[T]) -> list[R]:
        apply = self._pool.map if self._pool and len(chunks) > 1 else map
        return [result for results in apply(work, chunks) for result in results]
