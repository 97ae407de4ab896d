"""The `fedcore` command."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedcore.data.store import Store
from fedcore.errors import UserError, located
from fedcore.evaluation.metrics import HEADLINES
from fedcore.methods import Part
from fedcore.pipeline import steps
from fedcore.progress import showing_progress
from fedcore.protocol import PROTOCOLS
from fedcore.spec import KINDS, load_spec

_PLURALS = {"privacy": "privacy", "devices": "devices"}

app = typer.Typer(
    help="A federated-learning benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(steps.app, name="step")


@app.command()
def run(
    spec: Annotated[Path, typer.Argument(help="A run spec, in YAML or JSON.")],
    out: Annotated[Path, typer.Option(help="The folder for the result and the checkpoint.")],
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads; default: all.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    trainer: Annotated[str, typer.Option(help="auto, plain, cohort or fused.")] = "auto",
    data_dir: Annotated[Path | None, typer.Option(help="Default: $FEDCORE_DATA.")] = None,
    state_mb: Annotated[
        int, typer.Option(min=0, help="RAM for the clients' own state; the rest goes to disk.")
    ] = 1024,
    cache: Annotated[Path | None, typer.Option(help="For downloads and prepared data.")] = None,
) -> None:
    """Train one run, or resume it if the folder holds its checkpoint."""
    resolved = load_spec(spec)
    from fedcore.engine.runner import execute

    with located(spec), showing_progress(resolved.name, resolved.train.rounds) as show:
        store = Store.open(cache, data_dir)
        result = execute(resolved, out, store, device, threads, show, trainer, state_mb)
    for warning in result.provenance["warnings"]:
        print(f"note: {warning}", file=sys.stderr)
    shown = [name for name in HEADLINES if name in result.metrics] or result.metrics
    metrics = "".join(f", {name} {result.metrics[name]:.2f}" for name in shown)
    print(f"{result.status} after {len(result.history)} rounds{metrics}; see {out / 'result.json'}")


@app.command("list")
def list_components(
    as_json: Annotated[bool, typer.Option("--json", help="Names only, as JSON.")] = False,
) -> None:
    """Show what a spec can name, with each option's default."""
    kinds = {
        _PLURALS.get(kind, f"{kind}s"): base.registered()
        for kind, base in (KINDS | {"method": Part}).items()
    }
    protocols = sorted(path.stem for path in PROTOCOLS.glob("*.yaml"))
    if as_json:
        names = {kind: sorted(found) for kind, found in kinds.items()}
        print(json.dumps(names | {"protocols": protocols}))
        return
    for kind, found in kinds.items():
        print(f"{kind}:")
        for name, component in sorted(found.items()):
            options = (f"{f.name}={json.dumps(f.default)}" for f in dataclasses.fields(component))
            print(f"  {name:<20}{' '.join(options)}".rstrip())
    print("protocols:", *protocols, sep="\n  ")


def main() -> None:
    try:
        app(prog_name="fedcore")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk, or a folder that cannot be written
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
