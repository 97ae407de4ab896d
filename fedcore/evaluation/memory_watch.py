"""Samples the process's resident memory in the background."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

import psutil

_INTERVAL = 0.05  # seconds


class MemoryWatch:
    def __init__(self) -> None:
        self._process, self._samples = psutil.Process(), list[float]()

    @contextmanager
    def running(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_INTERVAL):
                self._sample()

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def read(self) -> dict[str, float]:
        """Return the mean and the peak since the previous reading."""
        self._sample()
        samples, self._samples = self._samples, []
        return {"mean-memory-mb": fmean(samples), "peak-memory-mb": max(samples)}

    def _sample(self) -> None:
        self._samples.append(self._process.memory_info().rss / 2**20)
