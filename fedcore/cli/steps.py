"""The commands that the workflow's rules call, `fedcore step ...`, and those that handle data."""

import gc
import json
from pathlib import Path

import typer

from fedcore.cli import report_steps, train_steps
from fedcore.cli.train_steps import planned_spec
from fedcore.core.dataset import Dataset
from fedcore.core.result import Result
from fedcore.data.store import Store
from fedcore.runs.plugins import load
from fedcore.studies import data_copies, missing_data, paths
from fedcore.studies.job_logs import logged, say
from fedcore.util.errors import UserError
from fedcore.util.files import write_text

app = typer.Typer(help="The workflow's steps; Snakemake calls them.", no_args_is_help=True)
app.add_typer(train_steps.app)
app.add_typer(report_steps.app)


@app.callback()
def log_step(context: typer.Context) -> None:
    # A run or a search writes its own first line, once it holds its lock.
    if context.invoked_subcommand not in ("train", "tune", "gpus"):
        context.with_resource(logged(f"the step {context.invoked_subcommand}"))
    if context.invoked_subcommand in ("collect", "table", "figure"):
        # These end within seconds, and would spend up to a tenth of that on looking for garbage.
        gc.disable()
        context.call_on_close(gc.enable)


def _store(data_dir: Path | None) -> Store:
    return Store.open(paths.RESOURCES, data_dir)


def _dataset(given: str) -> Dataset:
    """Return the dataset that a name, or JSON with options and plugins, describes."""
    described = json.loads(given) if given.startswith("{") else {"name": given}
    load(described.pop("plugins", None))
    return Dataset.parse(described).settled(None)


def _record_missing(listing: Path, title: str, error: UserError) -> None:
    advice = str(error).removeprefix("dataset: ").removeprefix("model: ")
    say(advice)
    missing_data.record(listing, missing_data.Missing(title, advice))


@app.command()
def download(dataset: str, listing: Path, data_dir: Path | None = None) -> None:
    """Find or fetch a dataset's files, and list them or say why they cannot be had."""
    wanted = _dataset(dataset)
    try:
        files = _store(data_dir).raw_files(wanted)
    except UserError as error:
        _record_missing(listing, wanted.full_title, error)
    else:
        write_text(listing, "".join(f"{path}\n" for path in files))


@app.command()
def fetch(repository: str, listing: Path, data_dir: Path | None = None) -> None:
    """Find or fetch a pretrained model, and name its folder or say why it cannot be had."""
    try:
        write_text(listing, f"{_store(data_dir).pretrained(repository)}\n")
    except UserError as error:
        _record_missing(listing, repository, error)


@app.command()
def prepare(dataset: str, data_dir: Path | None = None) -> None:
    """Decode a dataset's files into arrays."""
    _store(data_dir).prepare(_dataset(dataset))


@app.command()
def compare(dataset: str, run: str, data_dir: Path | None = None) -> None:
    """Fail unless the prepared dataset is the copy on which this finished run was trained."""
    wanted, store = _dataset(dataset), _store(data_dir)
    fingerprint = data_copies.current_fingerprint(wanted, store)
    result = Result.load(paths.result(run).parent)
    data_copies.require_copy(result, wanted, fingerprint, store)


@app.command()
def partition(run: str, data_dir: Path | None = None) -> None:
    """Deal a run's training set out to its clients."""
    spec, store = planned_spec(run), _store(data_dir)
    store.partition(spec, store.prepare(spec.dataset))
