"""The commands that the workflow's report rules call. Each imports only what it needs."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fedcore.core.result import Result
from fedcore.data.store import Store
from fedcore.runs.plugins import load
from fedcore.studies import manifests, origins, paths
from fedcore.util.files import to_json, write_text
from fedcore.util.locks import locked

if TYPE_CHECKING:
    from fedcore.report.collected import Collected
    from fedcore.report.text_table import TextTable

app = typer.Typer()


@app.command()
def collect(manifest: Path, data_dir: Path | None = None) -> None:
    """Gather a study's results into tidy tables."""
    from fedcore.report.collected import Collected

    Collected.gather(manifest, Store.open(paths.RESOURCES, data_dir)).save()


@app.command()
def merge(out: Path, studies: list[str]) -> None:
    """Join the studies' tidy tables into one."""
    from fedcore.report import escaping
    from fedcore.report.collected import merged

    write_text(out, escaping.csv(merged(studies)))
    write_text(paths.MERGED, to_json(studies))
    made_by = dict.fromkeys(manifests.as_built(study)["origin"] for study in studies)
    origins.record(str(out), " and ".join(made_by))


@app.command()
def notebook(template: Path, results: Path, out: Path) -> None:
    """Execute the summary notebook, and write it as a web page too."""
    execute = ["papermill", template, out, "-k", "python3", "-p", "results", results]
    convert = ["nbconvert", "--to", "html", "--template", "basic", "--no-input", out]
    for command in ([*execute, "--no-progress-bar"], convert):
        if status := subprocess.run([sys.executable, "-m", *map(str, command)]).returncode:
            sys.exit(status)
    origins.record(str(out.with_suffix(".html")), origins.of(str(results)))


@app.command()
def table(study: str, tex: Path, markdown: Path, csv: Path, html: Path) -> None:
    """Write a study's table in each format."""
    from fedcore.report import render
    from fedcore.report.findings import finding
    from fedcore.report.html_page import html as as_html
    from fedcore.report.table_builder import build_table
    from fedcore.report.text_table import as_text
    from fedcore.report.traces import traces_html

    collected = _collected(study)
    built = build_table(collected)
    write_text(csv, render.csv(built))
    write_text(html, as_html(built, collected.manifest) + traces_html(collected.manifest))
    write_text(paths.finding(study), finding(built))
    _write_table(as_text(built), built.origin, tex, markdown)


def _collected(study: str) -> "Collected":
    """Return a study's results, after loading its plugins, which may describe its metrics."""
    from fedcore.report.collected import Collected

    collected = Collected.load(study)
    load(collected.manifest["plugins"])
    return collected


def _write_table(table: "TextTable", origin: str, tex: Path, markdown: Path) -> None:
    from fedcore.report import escaping, render
    from fedcore.report.latex import latex

    write_text(tex, latex(table))
    write_text(markdown, render.markdown(table))
    origins.record(f"tables/{table.name}", origin, escaping.without_marks(" ".join(table.notes)))


@app.command()
def ledger(
    manifest: Path, tex: Path, markdown: Path, csv: Path, html: Path, figures: list[Path]
) -> None:
    """Add a reproduction study's results to the measured ones, and compare all with the papers'."""
    from fedcore.report.html_page import html as as_html
    from fedcore.report.ledger_figure import draw_ledger
    from fedcore.report.ledger_table import ledger_csv, ledger_finding, ledger_table
    from fedcore.reproduction.ledger import Ledger
    from fedcore.reproduction.measured import is_whole, record
    from fedcore.reproduction.study import Reproduction

    planned = manifests.after_downloads(manifest)
    study, preset = Reproduction(Path(planned["file"])), planned["preset"]
    results = {run: Result.load(paths.result(run).parent) for run in planned["runs"]}
    whole = {run: result for run, result in results.items() if is_whole(result)}
    with locked(paths.RESULTS / "measured.lock"):  # two studies may share the folder
        record(study, whole)
    built = Ledger.of(study)
    write_text(csv, ledger_csv(built))
    text_table = ledger_table(built, preset, len(results) - len(whole))
    write_text(html, as_html(text_table))
    write_text(paths.finding(study.name), ledger_finding(built))
    _write_table(text_table, "full-length runs", tex, markdown)
    write_text(paths.caption(f"figures/{figures[0].stem}"), draw_ledger(built, preset, figures))
    write_text(paths.collected(study.name), to_json(planned))


@app.command()
def figure(study: str, name: str, outputs: list[Path], data_dir: Path | None = None) -> None:
    """Draw one of a study's figures into each output file."""
    from fedcore.report.figures import draw

    collected = _collected(study)
    caption = draw(collected, name, outputs, Store.open(paths.RESOURCES, data_dir))
    origins.record(f"figures/{outputs[0].stem}", collected.manifest["origin"], caption)
