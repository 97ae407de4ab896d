"""The functions that `fedcore` exports."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcore.core.aggregator import Aggregator, Context
from fedcore.core.result import Result
from fedcore.data.store import Store
from fedcore.runs.in_memory import is_in_memory, saved, with_files
from fedcore.runs.resolve import load_spec, resolve
from fedcore.runs.runner import Runner
from fedcore.util.errors import UserError
from fedcore.util.geometry import finite_rows
from fedcore.util.lazy import torch
from fedcore.util.notes import note_once
from fedcore.util.options import Natural, check

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import Tensor, nn


PathLike = str | os.PathLike[str]


def run(
    spec: Mapping[str, Any] | PathLike,
    out: PathLike | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    trainer: str = "auto",
    state_mb: float = 512,
    tensorboard: bool = False,
) -> Result:
    """Train one run, from a spec or its file. With `out`, keep it there and resume from there."""

    resolved = resolve(with_files(spec)) if isinstance(spec, Mapping) else load_spec(Path(spec))
    runner = Runner(Store.open(), device, threads, trainer, state_mb, tensorboard)
    return runner.run(resolved, None if out is None else Path(out))


def load_model(folder: PathLike, index: int = 0, client: str | None = None) -> nn.Module:
    """Return a finished run's shared model, or a client's own. `index` picks one of several."""
    from fedcore.runs.export import final_model

    return final_model(Path(folder), Store.open(), index, client)[0]


def predict(folder: PathLike, samples: Any, client: str | None = None) -> DataFrame:
    """Apply a finished run's model to a file or folder of raw samples, a DataFrame or an array."""
    from fedcore.runs.predict import predictions

    path = saved(samples) if is_in_memory(samples) else Path(samples)
    table, notes = predictions(Path(folder), path, Store.open(), client, {})
    for note in notes:
        note_once(note)
    if is_in_memory(samples):
        table = table.drop(columns=["file", "line"], errors="ignore")
        return (
            table.set_axis(samples.index)
            if hasattr(samples, "columns") and len(samples) == len(table)
            else table
        )
    return table


def load_results(folder: PathLike) -> DataFrame:
    """Return every result under `folder`, as one row for each run and metric."""
    from fedcore.report.tidy import metrics_frame, results_under

    return metrics_frame(results_under(Path(folder)))


def aggregate(
    name: str, updates: Tensor, weights: Tensor | Sequence[float] | None = None, **options: Any
) -> Tensor:
    """Apply a rule to an (n, d) tensor, without its non-finite rows. `f` is 0 unless given."""

    f = check(Natural, options.pop("f", None) or 0, "f")
    rule = Aggregator.parse({"name": name, **options})
    try:
        rows = updates if isinstance(updates, torch.Tensor) else list(map(torch.as_tensor, updates))
        updates = (torch.stack(rows) if isinstance(rows, list) else rows).detach()
    except (TypeError, ValueError, RuntimeError):
        raise UserError("updates: expected an (n, d) tensor, or n vectors of one length") from None
    if updates.ndim != 2 or not updates.numel():
        raise UserError(f"updates: expected an (n, d) tensor, got shape {tuple(updates.shape)}")
    if updates.dtype not in (torch.float32, torch.float64):
        updates = updates.float()
    sizes = torch.as_tensor([1.0] * len(updates) if weights is None else weights).double()
    if sizes.shape != updates.shape[:1] or not (sizes.min() >= 0 and 0 < sizes.sum() < torch.inf):
        raise UserError(f"weights: expected {len(updates)} non-negative numbers, not all zero")
    rule.check_round(len(updates), f)

    finite, sizes = finite_rows(updates), sizes.to(updates.device)
    if not sizes[finite].any():
        return torch.zeros_like(updates[0])
    if not finite.all():
        updates, sizes = updates[finite], sizes[finite]
    context = Context((sizes / sizes.sum()).to(updates), f, (0, "aggregate"), range(len(updates)))
    # As the only round of a run whose model starts at zero.
    return rule.settle(rule.judge(updates, context).delta, round=0, rounds=1, key=(0, "settle"))
