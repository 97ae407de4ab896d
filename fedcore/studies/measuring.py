"""`fedcore measure`: trains the ledger's cheapest unmeasured cells for a time, and records them."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.reproduction.cells import Cell, Where
from fedcore.reproduction.ledger import Ledger, copied_causes, obstacle
from fedcore.reproduction.measured import is_whole, record
from fedcore.reproduction.protocol import SEEDS
from fedcore.reproduction.study import Line, Reproduction
from fedcore.runs.runner import Runner
from fedcore.studies import paths
from fedcore.studies.estimates import estimate
from fedcore.util.errors import UserError
from fedcore.util.files import to_json, write_text
from fedcore.util.locks import locked

Way = Literal["defined", "published", "both"]


class _TimeIsUpError(Exception):
    """Raised between two rounds of a run."""


@dataclass(frozen=True)
class Task:
    """The runs that one cell needs, at all of its paper's seeds."""

    cell: Cell
    specs: list[Spec]


def cells_named(study: Reproduction, filters: list[str]) -> Where:
    """Return the cells that arguments such as `dataset=cora,pubmed` select."""
    given = {}
    for text in filters:
        column, equals, values = text.partition("=")
        if not equals:
            raise UserError(f"'{text}' names no cells; write it like dataset=cora,pubmed")
        given[column.strip()] = [value.strip().lower() for value in values.split(",")]
    return Where(given, study.known)


def unmeasured(study: Reproduction, wanted: Where, way: Way) -> list[Task]:
    """Return a task for each published cell that lacks a seed and could get a verdict."""
    tasks = []
    for line, entry in zip(study.lines, Ledger.of(study).entries, strict=True):
        if line.further or not entry.defined.runs or line.cell not in wanted:
            continue
        seeds, replayed = set(SEEDS[line.cell.paper]), study.replayed(line)
        asked = way != "published" or not replayed  # without a variant, both ways are one
        if asked and not seeds <= set(entry.defined.seeds) and not obstacle(study, line, []):
            tasks.append(_task(study, line))
        if not replayed or way == "defined" or seeds <= set(entry.replay.seeds):
            continue
        if not obstacle(study, line, copied_causes(study, line)):
            tasks.append(_task(study, replayed))
    return tasks


def _task(study: Reproduction, line: Line) -> Task:
    seeds = SEEDS[line.cell.paper]
    return Task(line.cell, [spec for seed in seeds for spec in study.specs(line, seed)])


def cheapest_first(tasks: list[Task], on_gpu: bool, state_mb: float) -> list[Task]:
    """Return the distinct tasks, sorted by the estimated time of their unfinished runs."""

    def seconds(task: Task) -> float:
        waiting = [spec for spec in task.specs if not paths.result(spec.name).exists()]
        estimates = [estimate(spec, state_mb) for spec in waiting]
        return sum(each.gpu_seconds if on_gpu else each.cpu_seconds for each in estimates)

    distinct = {tuple(spec.name for spec in task.specs): task for task in tasks}
    return sorted(distinct.values(), key=seconds)


def measure(
    path: Path, filters: list[str], way: Way, runner: Runner, minutes: float
) -> Iterator[str]:
    """Train and record one cell after another, and yield a line that reports on each."""
    from fedcore.training.device import choose_device

    deadline = time.monotonic() + 60 * minutes
    on_gpu = choose_device(runner.device).type == "cuda"
    study = Reproduction(path)
    wanted = unmeasured(study, cells_named(study, filters), way)
    tasks = cheapest_first(wanted, on_gpu, runner.state_mb)
    left = list(tasks)
    unusable = set[str]()  # datasets of which this machine has only a partial copy
    for task in tasks:
        if task.cell.dataset in unusable:
            continue
        try:
            results = {spec.name: _result(spec, runner, deadline) for spec in task.specs}
        except _TimeIsUpError:
            yield f"time is up; the same command goes on with {task.specs[0].name}"
            break
        except UserError as error:
            yield f"skipped {task.specs[0].name}: {error}"
            continue
        if not all(map(is_whole, results.values())):
            unusable.add(task.cell.dataset)
            yield f"skipped {task.cell.dataset}: this copy of it is partial or resized"
            continue
        with locked(paths.RESULTS / "measured.lock"):
            record(study, results)
        left.remove(task)
        yield f"recorded {', '.join(results)}"
    yield _left_in_words(left)


def _result(spec: Spec, runner: Runner, deadline: float) -> Result:
    """Return the run's result, training it in the workflow's own folder if there is none."""

    def watch_the_clock(row: dict[str, float] | None = None) -> None:
        if time.monotonic() > deadline:
            raise _TimeIsUpError

    folder = paths.result(spec.name).parent
    if paths.result(spec.name).exists():
        return Result.load(folder)
    watch_the_clock()
    write_text(paths.spec(spec.name), to_json(spec.to_dict()))
    return runner.run(spec, folder, watch_the_clock)


def _left_in_words(tasks: list[Task]) -> str:
    datasets = {spec.name: task.cell.dataset for task in tasks for spec in task.specs}
    waiting = Counter(datasets[run] for run in datasets if not paths.result(run).exists())
    if not waiting:
        return "no run is left for these cells"
    return "runs left: " + ", ".join(f"{name} {count}" for name, count in waiting.items())
