"""The `fedcore` command."""

import dataclasses
import gc
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedcore.cli import model_commands, steps
from fedcore.cli.model_commands import Cache, DataDir
from fedcore.core.component import Component
from fedcore.core.part import Part
from fedcore.core.protocol import Protocol
from fedcore.core.settings import Sampler, Schedule
from fedcore.core.spec import KINDS
from fedcore.core.task import Metric, Task
from fedcore.data.store import Store
from fedcore.evaluation.metrics import HEADLINES
from fedcore.runs.plugins import load
from fedcore.runs.resolve import load_spec
from fedcore.runs.runner import Runner
from fedcore.studies import measuring, overview, paths
from fedcore.studies.project import create_project, upgrade_project
from fedcore.util.errors import UserError, exit_with, in_words, located
from fedcore.util.progress import showing_progress

# The base class of each kind of component.
_BASES: list[type[Component]] = [*KINDS.values(), Part, Task, Metric, Schedule, Sampler, Protocol]
_PLURALS = {"privacy": "privacy", "devices": "devices", "compression": "compression"}

Overrides = Annotated[list[str] | None, typer.Argument(help="Config keys, as preset=laptop.")]
ConfigFlag = Annotated[
    bool, typer.Option("--config", help="Optional, so that Snakemake's form works.")
]

app = typer.Typer(
    help="A federated-learning benchmark.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(steps.app, name="step")
app.add_typer(model_commands.app)


@app.command()
def run(
    spec: Annotated[Path, typer.Argument(help="A run spec, in YAML or JSON.")],
    out: Annotated[Path, typer.Option(help="The folder for the result and the checkpoint.")],
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads; default: all.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    trainer: Annotated[str, typer.Option(help="auto, or a back end such as plain.")] = "auto",
    data_dir: DataDir = None,
    state_mb: Annotated[
        int, typer.Option(min=0, help="RAM for the clients' own state; the rest goes to disk.")
    ] = 512,
    cache: Cache = None,
    tensorboard: Annotated[bool, typer.Option(help="Log each round to OUT/tensorboard.")] = False,
) -> None:
    """Train one run, or resume it if the folder holds its checkpoint."""
    resolved = load_spec(spec)
    runner = Runner(Store.open(cache, data_dir), device, threads, trainer, state_mb, tensorboard)
    with located(spec), showing_progress(resolved.name, resolved.train.rounds) as show:
        result = runner.run(resolved, out, show)
    for note in filter(None, [*result.provenance["warnings"], result.provenance.get("continued")]):
        print(f"note: {note}", file=sys.stderr)
    scores = [name for name in result.metrics if not name.endswith("-bytes")]
    shown = [name for name in HEADLINES if name in scores]
    shown = [name for name in ("accuracy", "loss") if name in scores] + shown if shown else scores
    digits = {name: 3 if name in ("auroc", "auprc", "r2") else 2 for name in shown}
    metrics = "".join(f", {name} {result.metrics[name]:.{digits[name]}f}" for name in shown)
    print(f"{result.status} after {len(result.history)} rounds{metrics}; see {out / 'result.json'}")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="It is created if it is missing.")] = Path(),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Update the workflow of an existing project.")
    ] = False,
) -> None:
    """Create a project: the workflow, its config and studies, and the examples."""
    print(upgrade_project(folder) if upgrade else create_project(folder))


@app.command()
def check(
    plugins: Annotated[list[str], typer.Argument(help="Files, modules, or built-in names.")],
    data_dir: DataDir = None,
) -> None:
    """Try each component in a few short runs. Exits with 1 if one fails."""
    from fedcore.runs.check import examine

    components = []
    for name in plugins:
        named = [found for base in _BASES if (found := base.find(name))]
        components += named or load(name)
    failed = False
    for component in dict.fromkeys(components):
        print(f"{component.kind} {component.name}")
        for question, answer, detail in examine(component, Store.open(None, data_dir)):
            print(f"  {question:<34}{answer:<9}{detail}".rstrip(), flush=True)
            failed |= answer == "NO"
    sys.exit(int(failed))


@app.command()
def plan(
    overrides: Overrides = None,
    config: ConfigFlag = False,
    configfile: Path | None = None,
    probe_seconds: Annotated[float, typer.Option(min=0, help="For the time estimate.")] = 15,
) -> None:
    """Show the workflow's runs, downloads, time, jobs and disk. Trains nothing."""
    planned = overview.project_plan(overrides or [], configfile)
    print(*overview.plan_lines(planned, probe_seconds), sep="\n")


@app.command()
def status(
    overrides: Overrides = None, config: ConfigFlag = False, configfile: Path | None = None
) -> None:
    """Show which of the workflow's runs are done, diverged, running, failed or waiting."""
    print(*overview.status_lines(overview.project_plan(overrides or [], configfile)), sep="\n")


@app.command()
def measure(
    cells: Annotated[
        list[str] | None, typer.Argument(help="Only these, as dataset=usps beta=0.5 table=7,8.")
    ] = None,
    *,
    minutes: Annotated[float, typer.Option(min=0, help="Stop training after this long.")],
    way: Annotated[
        measuring.Way, typer.Option("--as", help="By the definitions, the papers' code, or both.")
    ] = "both",
    study: Path = Path("config/studies/reproduction.yaml"),
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads; default: all.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Train the ledger's cheapest unmeasured cells for a time, and record their values."""
    runner = Runner(Store.open(paths.RESOURCES, data_dir), device, threads)
    for line in measuring.measure(study, cells or [], way, runner, minutes):
        print(line, flush=True)


@app.command("list")
def list_components(
    plugins: Annotated[list[str] | None, typer.Argument(help="Plugins to list too.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Names only, as JSON.")] = False,
) -> None:
    """Show what a spec can name, with each option's default."""
    load(plugins)
    kinds = {_PLURALS.get(base.kind, f"{base.kind}s"): base.registered() for base in _BASES}
    if as_json:
        print(json.dumps({kind: sorted(found) for kind, found in kinds.items()}))
        return
    for kind, found in kinds.items():
        print(f"{kind}:")
        for name, component in sorted(found.items()):
            fields = sorted(dataclasses.fields(component), key=lambda field: field.kw_only is True)
            options = map(_option, fields)
            print(f"  {name:<20}{' '.join(options)}".rstrip())


def _option(field: dataclasses.Field[object]) -> str:
    needed = field.default is dataclasses.MISSING
    return field.name if needed else f"{field.name}={json.dumps(field.default, default=str)}"


def main() -> None:
    try:
        app(prog_name="fedcore")
    except UserError as error:
        exit_with(error)
    except OSError as error:  # a full disk, or a folder that cannot be written
        print(f"error: {in_words(error)}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python would search all of torch's objects for garbage as it exits
