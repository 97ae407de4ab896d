"""The commands that the workflow's data and training rules call: `fedcore step ...`."""

import json
import sys
import traceback
from contextlib import redirect_stderr
from pathlib import Path

import typer
from filelock import FileLock

from fedcore.data.datasets import Dataset
from fedcore.data.store import Store
from fedcore.errors import UserError, in_words, located
from fedcore.files import write_text
from fedcore.pipeline import paths, report_steps
from fedcore.plugin_loader import load
from fedcore.progress import showing_progress
from fedcore.running import Runner
from fedcore.spec import Spec, load_spec

app = typer.Typer(help="The workflow's steps; Snakemake calls them.", no_args_is_help=True)
app.add_typer(report_steps.app)


def _store(data_dir: Path | None) -> Store:
    return Store.open(paths.RESOURCES, data_dir)


def _dataset(given: str) -> Dataset:
    """From a name, or from JSON with its options and plugins."""
    described = json.loads(given) if given.startswith("{") else {"name": given}
    load(described.pop("plugins", None))
    return Dataset.parse(described).settled(None)


@app.command()
def download(dataset: str, listing: Path, data_dir: Path | None = None) -> None:
    """Find or fetch a dataset's files, and list them."""
    files = _store(data_dir).raw_files(_dataset(dataset))
    write_text(listing, "".join(f"{path}\n" for path in files))


@app.command()
def fetch(repository: str, listing: Path, data_dir: Path | None = None) -> None:
    """Find or fetch a pretrained model, and name its folder."""
    write_text(listing, f"{_store(data_dir).pretrained(repository)}\n")


@app.command()
def prepare(dataset: str, data_dir: Path | None = None) -> None:
    """Decode a dataset's files into arrays."""
    _store(data_dir).prepare(_dataset(dataset))


@app.command()
def partition(run: str, data_dir: Path | None = None) -> None:
    """Deal a run's training set out to its clients."""
    spec, store = _planned(run), _store(data_dir)
    store.partition(spec, store.prepare(spec.dataset))


@app.command()
def tune(run: str, engine: str, threads: int = 1, data_dir: Path | None = None) -> None:
    """Search for a cell's settings, or go on with the search."""
    done = paths.searched(run)
    with FileLock(paths.busy(paths.log(run, "tune"))):
        winner = _runner(engine, threads, data_dir).tuned(_planned(run), done.with_suffix(""))
    write_text(done, f"{winner.note}\n")


@app.command()
def train(run: str, engine: str, threads: int = 1, data_dir: Path | None = None) -> None:
    """Train one run, or resume it."""
    _train(run, _runner(engine, threads, data_dir))


@app.command()
def batch(name: str, engine: str, threads: int = 1, data_dir: Path | None = None) -> None:
    """Train several runs in one process. One that fails does not stop the others."""
    failed = []
    # A run that killed the process before goes last, or it would keep the rest from starting.
    for run in sorted(
        paths.batch(name).read_text().split(), key=lambda run: paths.log(run).exists()
    ):
        paths.log(run).parent.mkdir(parents=True, exist_ok=True)
        with paths.log(run).open("w", buffering=1, encoding="utf-8") as log, redirect_stderr(log):
            try:
                _train(run, _runner(engine, threads, data_dir))
            except Exception as error:
                told = _told(error)
                print(told, file=log)
                failed.append(f"{paths.log(run)}: {told.strip().splitlines()[-1]}")
    if failed:
        sys.exit("\n".join(failed))


def _told(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return f"error: {in_words(error) if isinstance(error, OSError) else error}"
    return traceback.format_exc()


def _runner(engine: str, threads: int, data_dir: Path | None) -> Runner:
    return Runner(_store(data_dir), threads=threads, **json.loads(engine))


def _planned(run: str) -> Spec:
    spec = load_spec(paths.spec(run))
    if spec.name != run:
        raise UserError(f"{run}: its plugin or data has changed since it was planned; start again")
    return spec


def _train(run: str, runner: Runner) -> None:
    with FileLock(paths.busy(paths.log(run))):
        spec = _planned(run)
        search = paths.searched(spec.search.name).with_suffix("") if spec.tune else None
        with located(paths.spec(run)), showing_progress(run, spec.train.rounds) as show:
            result = runner.run(spec, paths.result(run).parent, show, search)
    notes = (f"note: {warning}" for warning in result.provenance["warnings"])
    print(*notes, f"{result.status} after {len(result.history)} rounds", sep="\n", file=sys.stderr)
