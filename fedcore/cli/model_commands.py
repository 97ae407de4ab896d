"""The commands that take something out of a run: its model, its predictions, its partition."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fedcore.core.result import Result
from fedcore.data.datasets.own import OwnData
from fedcore.data.store import Store
from fedcore.runs.resolve import load_spec, resolve
from fedcore.studies import paths
from fedcore.util.errors import UserError, located
from fedcore.util.files import write_text

DataDir = Annotated[Path | None, typer.Option(help="Default: $FEDCORE_DATA.")]
Cache = Annotated[Path | None, typer.Option(help="For downloads and prepared data.")]
RunFolder = Annotated[Path, typer.Argument(help="The folder of a finished run.")]
Client = Annotated[str | None, typer.Option(help="Use this client's own model.")]

app = typer.Typer()


@app.command()
def export(
    folder: RunFolder,
    out: Annotated[Path, typer.Option(help="The file to write, such as model.pt, or a folder.")],
    model: Annotated[int, typer.Option(help="Which, of a method with several.")] = 0,
    client: Client = None,
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Save a run's model as a state_dict or peft's adapter, and beside it how to feed it."""
    from fedcore.runs.export import export_model

    _refuse_overwriting(out, [folder / "checkpoint.pt", folder / "result.json"])
    described = export_model(folder, out, _store_of(folder, cache, data_dir), model, client)
    print(f"wrote {out} and {described}")


@app.command()
def predict(
    folder: RunFolder,
    file: Annotated[Path, typer.Argument(help="A table, an archive, an image, or a folder.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
    client: Client = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="Of this table.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of this table.")] = None,
    images: Annotated[str | None, typer.Option(help="The images that this table names.")] = None,
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Write a finished run's predictions for raw rows or images. It needs no training data."""
    from fedcore.runs.predict import predictions

    _refuse_overwriting(out, [file, folder / "checkpoint.pt", folder / "result.json"])
    given = {"decimal": decimal, "encoding": encoding, "images": images}
    options = {key: value for key, value in given.items() if value}
    table, notes = predictions(folder, file, _store_of(folder, cache, data_dir), client, options)
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    _write_csv(table, out)


@app.command()
def partition(
    spec: Annotated[Path, typer.Argument(help="A run's spec, or a finished run's folder.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("partition.csv"),
    data_dir: DataDir = None,
    cache: Cache = None,
) -> None:
    """Write which client holds each sample, and in which split. The partition `file` reads it."""
    from fedcore.runs.partition_table import partition_table

    resolved = resolve(Result.load(spec).spec) if spec.is_dir() else load_spec(spec)
    own_files = resolved.dataset.files() if isinstance(resolved.dataset, OwnData) else []
    _refuse_overwriting(out, [spec, *own_files])
    with located(spec):
        _write_csv(partition_table(resolved, _store_of(spec, cache, data_dir)), out)


def _refuse_overwriting(out: Path, needed: list[Path]) -> None:
    """Keep the output off these files, and out of these folders, where it would be read as data."""
    for path in needed:
        if out.resolve().is_relative_to(path.resolve()) and not (path / "result.json").exists():
            raise UserError(f"{out}: it would change {path}, which is read; name another place")


def _store_of(path: Path, cache: Path | None, data_dir: Path | None) -> Store:
    in_workflow = path.resolve().is_relative_to(paths.RESULTS.resolve()) and not cache
    return Store.open(paths.RESOURCES if in_workflow else cache, data_dir)


def _write_csv(table: Any, out: Path) -> None:
    from fedcore.report import escaping

    write_text(out, escaping.csv(table))
    print(f"wrote {len(table)} rows to {out}")
