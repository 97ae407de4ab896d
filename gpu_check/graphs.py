"""Checks that a run gives up CUDA graphs when they fail, and that they do not pile up memory."""

from collections.abc import Callable
from itertools import count
from unittest import mock

import torch
from torch import Tensor

from fedcore.data.store import Store
from fedcore.runs.overlay import overlay
from fedcore.runs.resolve import resolve
from fedcore.runs.runner import Runner
from gpu_check.cases import ATR
from gpu_check.runs import require, run, without_graphs

_LONGER = overlay(ATR, {"train": {"steps": 8, "drop_last": True}})


def _reading(values: Tensor, call: int) -> Tensor:
    return values.relu() / max(1, values.max().item())


def _counting(values: Tensor, call: int) -> Tensor:
    return values.relu() * (1 + call % 2)


# What stands in for ReLU, and the warning that it should cause.
FAULTS: dict[str, tuple[Callable[[Tensor, int], Tensor], str]] = {
    "reads a value": (_reading, "could not be captured"),
    "counts its calls": (_counting, "gave other numbers"),
}


def check_fallback(fault: str, store: Store) -> str:
    activation, expected = FAULTS[fault]
    spec, calls = resolve(_LONGER), count()
    with mock.patch.object(torch.nn.ReLU, "forward", lambda _, x: activation(x, next(calls))):
        found = run(spec, store, "cuda")
        with without_graphs():
            plain = run(spec, store, "cuda")
    warnings = found.result.provenance["warnings"]
    require(any(expected in each for each in warnings), f"its warnings are {warnings}")
    if activation is _reading:  # the other one has also counted the attempt to capture it
        require(torch.equal(found.weights, plain.weights), "it ends on other weights")
    torch.rand(1, device="cuda")  # this fails after a capture that did not end properly
    return "went on without them"


def check_memory(store: Store) -> str:
    spec, reserved = resolve(overlay(_LONGER, {"train": {"rounds": 12}})), []
    Runner(store, "cuda").run(spec, None, lambda row: reserved.append(torch.cuda.memory_reserved()))
    growth = (reserved[-1] - reserved[3]) / 2**20
    require(growth < 1, f"the last eight rounds took {growth:.0f} MB more")
    return "the last eight rounds took no more"
