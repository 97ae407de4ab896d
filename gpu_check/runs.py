"""Holds a case's run on the GPU to its run on the CPU, and to a run that is stopped and resumed."""

import os
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.runs.runner import Runner
from fedcore.runs.setup import set_up
from fedcore.simulation.finished import final_models
from fedcore.training import cuda_graphs
from gpu_check.cases import Case

_COUNTS = ("accepted", "dropped", "upload-bytes", "download-bytes")
_CLOCKS = ("seconds", "mean-memory-mb", "peak-memory-mb")


class CheckFailedError(Exception):
    """The GPU did something other than what fedcore promises."""


class _StopError(Exception):
    """Stands for a kill after the first round."""


class Run(NamedTuple):
    result: Result
    weights: Tensor  # of all shared models


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise CheckFailedError(complaint)


def without_graphs() -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, {cuda_graphs.GRAPHS_VARIABLE: "0"})


def run(spec: Spec, store: Store, device: str, interrupted: bool = False) -> Run:
    def stop(row: dict[str, float]) -> None:
        raise _StopError

    # With no RAM for them, the clients' vectors make the trip to the disk and back.
    runner = Runner(store, device, state_mb=0 if interrupted else 512)
    with tempfile.TemporaryDirectory() as folder:
        if interrupted:
            with suppress(_StopError):
                runner.run(spec, Path(folder), stop)
        result = runner.run(spec, Path(folder))
        return Run(result, torch.cat([model["weights"] for model in final_models(Path(folder))]))


def check_case(case: Case, store: Store, repeat: bool = True) -> str:
    """Raises CheckFailedError, or says how far the GPU's result lies from the CPU's.

    The run on the GPU replays its steps as CUDA graphs, and is stopped and resumed. With
    `repeat`, an unbroken one without graphs must equal it.
    """
    spec = case.spec
    with mock.patch.object(cuda_graphs, "FEWEST_STEPS", 2):
        on_gpu = run(spec, store, "cuda", interrupted=spec.train.rounds > 1)
    about = on_gpu.result.provenance
    require(on_gpu.result.status == "completed", "the run diverged")
    require(about["deterministic"], f"it is not deterministic: {about['warnings']}")
    require("CUDA graphs" not in str(about["warnings"]), f"its warnings are {about['warnings']}")
    if repeat:
        with without_graphs():
            unbroken = run(spec, store, "cuda")
        require(_outcome(unbroken) == _outcome(on_gpu), "a second run gives other numbers")
    if case.tolerance is None:
        return "not compared with the CPU"
    error = require_close(on_gpu, run(spec, store, "cpu"), spec, store, case.tolerance)
    return f"off by {error:.0e}"


def require_close(found: Run, expected: Run, spec: Spec, store: Store, tolerance: float) -> float:
    """Returns the larger of the relative errors in the losses and in the weights' change."""
    for name in (*_COUNTS, "flops"):
        ours, theirs = ([row.get(name) for row in r.result.history] for r in (found, expected))
        require(ours == theirs, f"`{name}` is {ours}, and should be {theirs}")
    loss_error = float(np.abs(_losses(found) / _losses(expected) - 1).max())
    require(loss_error <= tolerance, f"a loss is off by {loss_error:.1e} of its value")

    # A short run changes little, so an error in it would vanish beside the weights themselves.
    start = set_up(spec, store, torch.device("cpu")).state
    change = expected.weights - torch.cat([model.server.weights for model in start.models])
    error = float((found.weights - expected.weights).norm() / change.norm().clamp(min=1e-12))
    require(error <= tolerance, f"the weights are off by {error:.1e} of their change")
    return max(loss_error, error)


def _losses(run: Run) -> np.ndarray:
    rows = run.result.history
    return np.array([row.get("loss", row.get("weighted-loss")) for row in rows], float)


def _outcome(run: Run) -> object:
    rows = [row | dict.fromkeys(_CLOCKS) for row in run.result.history]
    return run.result.weights_sha256, rows
