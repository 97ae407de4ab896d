"""The commands that the workflow's rules call: `fedcore step ...`."""

import json
import sys
import traceback
from pathlib import Path

import typer

from fedcore.data.datasets import Dataset
from fedcore.data.store import Store
from fedcore.errors import UserError, located
from fedcore.files import write_text
from fedcore.pipeline import paths
from fedcore.progress import showing_progress
from fedcore.spec import load_spec

app = typer.Typer(help="The workflow's steps; Snakemake calls them.", no_args_is_help=True)


def _store(data_dir: Path | None) -> Store:
    return Store.open(paths.RESOURCES, data_dir)


def _dataset(given: str) -> Dataset:
    """From a name, or from JSON with its options."""
    return Dataset.parse(json.loads(given) if given.startswith("{") else given).settled(None)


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
    spec, store = load_spec(paths.spec(run)), _store(data_dir)
    store.partition(spec, store.prepare(spec.dataset))


@app.command()
def batch(
    name: str,
    threads: int = 1,
    trainer: str = "auto",
    state_mb: int = 1024,
    data_dir: Path | None = None,
) -> None:
    """Train several runs in one process. One that fails does not stop the others."""
    from fedcore.engine.runner import execute

    failed = []
    for run in paths.batch(name).read_text().split():
        try:
            spec, out = load_spec(paths.spec(run)), paths.result(run).parent
            with located(paths.spec(run)), showing_progress(run, spec.train.rounds) as show:
                execute(spec, out, _store(data_dir), None, threads, show, trainer, state_mb)
        except Exception as error:
            print(
                error if isinstance(error, UserError) else traceback.format_exc(), file=sys.stderr
            )
            failed.append(run)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


@app.command()
def collect(manifest: Path, data_dir: Path | None = None) -> None:
    """Gather a study's results into tidy tables."""
    from fedcore.report.collected import Collected

    Collected.gather(manifest, _store(data_dir)).save()


@app.command()
def merge(out: Path, studies: list[str]) -> None:
    """Join the studies' tidy tables into one."""
    from fedcore.report.collected import merged

    write_text(out, merged(studies).to_csv(index=False))


@app.command()
def table(study: str, tex: Path, markdown: Path, csv: Path, html: Path) -> None:
    """Write a study's table in each format."""
    from fedcore.report import render
    from fedcore.report.collected import Collected
    from fedcore.report.table import build_table

    built = build_table(Collected.load(study))
    write_text(tex, render.latex(built))
    write_text(markdown, render.markdown(built))
    write_text(csv, render.csv(built))
    write_text(html, render.html(built))
    write_text(paths.caption(f"tables/{study}"), built.caption)


@app.command()
def figure(study: str, name: str, outputs: list[Path], data_dir: Path | None = None) -> None:
    """Draw one of a study's figures into each output file."""
    from fedcore.report.collected import Collected
    from fedcore.report.figures import draw

    caption = draw(Collected.load(study), name, outputs, _store(data_dir))
    write_text(paths.caption(f"figures/{outputs[0].stem}"), caption)
