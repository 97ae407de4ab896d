"""Prints a rule's seconds on one thread, and its peak memory over the updates' own: `RULE N D`."""

import sys
import time
from resource import RUSAGE_SELF, getrusage

import psutil
import torch

import fedcore
from benchmarks.launch import megabytes


def main(rule: str, n: str, d: str) -> None:
    torch.set_num_threads(1)
    fedcore.aggregate(rule, torch.randn(10, 100), f=2)  # loads the code
    before = psutil.Process().memory_info().rss / 2**20
    updates = torch.randn(int(n), int(d))
    began = time.perf_counter()
    fedcore.aggregate(rule, updates, f=int(n) // 5)
    seconds = time.perf_counter() - began
    print(seconds, (megabytes(getrusage(RUSAGE_SELF)) - before) / (updates.nbytes / 2**20))


if __name__ == "__main__":
    main(*sys.argv[1:])
