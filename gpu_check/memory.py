"""Checks that a run survives on half the GPU memory that it would like, or says why it cannot."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch

from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.util.errors import UserError
from gpu_check.cases import TOLERANCE, Given
from gpu_check.runs import CheckFailedError, require, require_close, run
from gpu_check.stand_ins import StandInStore


class Shortage(NamedTuple):
    """A run whose memory peaks in one phase. Each needs over 100 MB, as CUDA allots it coarsely."""

    given: Given
    samples: tuple[int, int]
    warning: str


def _given(model: Given | str, clients: int, batch_size: int, **others: str) -> Given:
    train = {"rounds": 1, "steps": 1, "batch_size": batch_size, "lr": 0.1, "augment": False}
    partition = {"name": "iid", "clients": clients}
    return {"dataset": "mnist", "model": model, "partition": partition, "train": train, **others}


_WIDE_CNN = {"name": "cnn", "channels": [128, 2], "hidden": 8}
_WIDE_MLP = {"name": "mlp", "hidden": [1024]}
SHORTAGES = {
    "training": Shortage(_given("simple-cnn", 16, 128), (2048, 40), "in smaller pieces"),
    "scoring": Shortage(_given(_WIDE_CNN, 2, 4), (640, 320), "in smaller pieces"),
    "aggregation": Shortage(_given(_WIDE_MLP, 40, 4, aggregator="rfa"), (160, 40), "on the CPU"),
}


def check_survival(phase: str, store: StandInStore) -> str:
    shortage = SHORTAGES[phase]
    spec, store = resolve(shortage.given), replace(store, samples=shortage.samples)
    before = _settled_megabytes()
    free = run(spec, store, "cuda")
    allowed = (free.result.provenance["gpu_peak_memory_mb"] - before) / 2
    with memory_limited_to(allowed):
        limited = run(spec, store, "cuda")
    warnings = limited.result.provenance["warnings"]
    require(any(shortage.warning in each for each in warnings), f"its warnings are {warnings}")
    error = require_close(limited, free, spec, store, TOLERANCE)
    return f"survived in {allowed:.0f} MB, off by {error:.0e}"


def check_refusal(store: StandInStore) -> str:
    """One batch's first activations take 120 MB, and training cannot split a batch."""
    shortage = SHORTAGES["scoring"]
    spec = resolve(overlay(shortage.given, {"train": {"batch_size": 300}}))
    try:
        with memory_limited_to(100):
            run(spec, replace(store, samples=shortage.samples), "cuda")
    except UserError as error:
        require(str(error).startswith("train.batch_size"), f"the message is: {error}")
        return "refused with a message"
    raise CheckFailedError("a batch larger than the memory was not refused")


@contextmanager
def memory_limited_to(megabytes: float) -> Iterator[None]:
    """Let torch take this much more than it holds now."""
    _settled_megabytes()
    limit = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def _settled_megabytes() -> float:
    """What is allocated once earlier runs' tensors are gone."""
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_allocated() / 2**20
