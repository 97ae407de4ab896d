"""The commands that the workflow's training rules call."""

import json
import os
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import typer
from filelock import Timeout

from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.runs.resolve import load_spec
from fedcore.runs.runner import Runner
from fedcore.studies import paths
from fedcore.studies.job_logs import logged, say
from fedcore.studies.requeue import requeued_at_limit
from fedcore.studies.states import ended_badly
from fedcore.util.errors import UserError, in_words, located
from fedcore.util.files import slug, write_text
from fedcore.util.locks import is_locked, locked
from fedcore.util.progress import showing_progress

app = typer.Typer()

_RESTARTED = ".restarted"  # in a run's folder: the call that last made it start anew


@dataclass(frozen=True)
class Engine:
    """How a job trains. The steps take it as JSON."""

    trainer: str = "auto"
    state_mb: int = 512
    tensorboard: bool = False
    keep_models: bool = True
    device: str | None = None  # unless `gpus` is given
    gpus: int = 0  # a cluster job uses this many; on a workstation a job takes one of this many
    cluster: bool = False
    restart: str | None = None  # names a call that forces its runs to start anew

    def runner(self, threads: int, data_dir: Path | None) -> Runner:
        store = Store.open(paths.RESOURCES, data_dir)
        engine = self.device, threads, self.trainer, self.state_mb, self.tensorboard
        return Runner(store, *engine, continues=not self.restart)


@app.command()
def gpus(device: str) -> None:
    """Print how many GPUs the jobs on this machine can use."""
    import torch

    from fedcore.training.device import choose_device

    print(torch.cuda.device_count() if choose_device(device).type == "cuda" else 0)


@app.command()
def tune(run: str, engine: str, threads: int = 1, data_dir: Path | None = None) -> None:
    """Search for a cell's settings, or go on with the search."""
    done = paths.searched(run)
    folder = done.with_suffix("")
    with (
        locked(paths.busy(paths.log(run, "tune"))),
        _placed(engine, [folder]) as (own, *_),
        logged(f"{run} on {own.device or 'auto'}"),
    ):
        _restart_once(folder, own)
        winner = own.runner(threads, data_dir).tuned(planned_spec(run), folder)
    write_text(done, f"{winner.note}\n")


@app.command()
def train(run: str, engine: str, threads: int = 1, data_dir: Path | None = None) -> None:
    """Train one run, or resume it."""
    with (
        locked(paths.busy(paths.log(run))),
        _placed(engine, [paths.result(run).parent]) as (own, *_),
    ):
        _train(run, own, threads, data_dir)


@app.command()
def batch(
    name: str, engine: str, threads: int = 1, data_dir: Path | None = None, lane: int | None = None
) -> None:
    """Train the runs of a shared job, with a process for each lane. They share the threads."""
    lanes = [line.split() for line in paths.batch(name).read_text().splitlines()]
    lanes = lanes if lane is None else [lanes[lane]]
    with _placed(engine, [paths.result(run).parent for runs in lanes for run in runs]) as placed:
        if len(lanes) == 1:
            _train_in_turn(lanes[0], placed[0], threads, data_dir)
            return
        commands = []
        for index in range(len(lanes)):
            own = json.dumps(asdict(placed[index % len(placed)]))
            command = [sys.executable, "-m", "fedcore", "step", "batch", name, own]
            command += [f"--lane={index}", f"--threads={max(1, threads // len(lanes))}"]
            commands.append([*command, f"--data-dir={data_dir}"] if data_dir else command)
        _run_side_by_side(commands)


def planned_spec(run: str) -> Spec:
    spec = load_spec(paths.spec(run))
    if spec.name != run:
        raise UserError(f"{run}: its plugin or data has changed since it was planned; start again")
    return spec


@contextmanager
def _placed(described: str, folders: list[Path]) -> Iterator[list[Engine]]:
    """Yield an engine for each of the job's devices, and watch a cluster job's time limit."""
    engine = Engine(**json.loads(described))
    with ExitStack() as stack:
        if engine.cluster:
            stack.enter_context(requeued_at_limit(folders))
        indices = list(range(engine.gpus))
        if engine.gpus and not engine.cluster:
            indices = [_take_a_gpu(engine.gpus, stack)]
        devices = [f"cuda:{index}" for index in indices] if indices else [engine.device]
        yield [replace(engine, device=device, gpus=0, cluster=False) for device in devices]


def _take_a_gpu(count: int, stack: ExitStack) -> int:
    """Lock a free GPU until the stack closes, and return its index. Wait if none is free."""
    # Another call in this project may see other GPUs under the same numbers.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(count))
    locks = [paths.gpu_lock(slug(name)) for name in names][:count]
    while True:
        for index, lock in enumerate(locks):
            if is_locked(lock):
                continue
            try:
                stack.enter_context(locked(lock, wait=False))
            except Timeout:
                continue
            return index
        time.sleep(1)


def _run_side_by_side(commands: list[list[str]]) -> None:
    processes = [subprocess.Popen(command) for command in commands]
    try:
        statuses = [process.wait() for process in processes]
    finally:
        for process in processes:
            process.terminate()
            process.wait()
    if any(statuses):
        sys.exit(f"The job's lanes ended with the statuses {statuses}.")


def _train_in_turn(runs: list[str], engine: Engine, threads: int, data_dir: Path | None) -> None:
    """Train the runs one after another. One that fails does not stop the others."""
    failed = []
    # A run that killed the process before goes last, or it would keep the rest from starting.
    for run in sorted(runs, key=lambda run: ended_badly(paths.log(run))):
        with locked(paths.busy(paths.log(run))):
            if paths.result(run).exists() and not _must_restart(paths.result(run).parent, engine):
                continue
            log = paths.log(run).open("w", buffering=1, encoding="utf-8")
            with log, redirect_stderr(log):
                try:
                    _train(run, engine, threads, data_dir)
                except Exception as error:
                    message = _error_message(error)
                    print(message, file=log)
                    failed.append(f"{paths.log(run)}: {message.strip().splitlines()[-1]}")
    if failed:
        sys.exit("\n".join(failed))


def _error_message(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return f"error: {in_words(error) if isinstance(error, OSError) else error}"
    return traceback.format_exc()


def _train(run: str, engine: Engine, threads: int, data_dir: Path | None) -> None:
    with logged(f"{run} on {engine.device or 'auto'}"):
        from fedcore.simulation.finished import drop_final_models
        from fedcore.training.device import choose_device

        spec, folder = planned_spec(run), paths.result(run).parent
        choose_device(engine.device)  # a GPU that cannot be used must not cost a forced run's files
        _restart_once(folder, engine)
        search = paths.searched(spec.search.name).with_suffix("") if spec.tune else None
        with located(paths.spec(run)), showing_progress(run, spec.train.rounds) as show:
            result = engine.runner(threads, data_dir).run(spec, folder, show, search)
        if not engine.keep_models:
            drop_final_models(folder)
    for warning in result.provenance["warnings"]:
        print(f"note: {warning}", file=sys.stderr)
    if note := result.provenance.get("continued"):
        say(note)
    say(f"{result.status} after {len(result.history)} rounds")


def _must_restart(folder: Path, engine: Engine) -> bool:
    marker = folder / _RESTARTED
    return bool(engine.restart) and not (marker.exists() and marker.read_text() == engine.restart)


def _restart_once(folder: Path, engine: Engine) -> None:
    """Empty a forced run's folder in its first attempt, so that its later attempts resume."""
    if engine.restart and _must_restart(folder, engine):
        if folder.exists():
            shutil.rmtree(folder)
        write_text(folder / _RESTARTED, engine.restart)
