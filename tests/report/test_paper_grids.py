"""The `paper` preset's tables and figures, from stand-in values, in a two-column article."""

import random

import pytest

from fedcore import Result
from fedcore.cli import report_steps
from fedcore.core.result import ENGINE_REVISION
from fedcore.evaluation.metrics import METRICS, PER_CLIENT, stored_as
from fedcore.report.collected import Collected
from fedcore.report.figures import draw
from fedcore.studies import paths
from fedcore.studies.plan import Plan
from tests.paper import compiled_article
from tests.project import HAS_LATEX, Project, written_manifest


def stand_in(spec, metrics, fingerprints):
    """A result with a value of the usual size for each metric."""
    draws = random.Random(spec.name)

    def values():
        scales = {name: 1e12 if METRICS[name].prefixed else 99 for name in metrics}
        scales |= {name: 2.5 for name in metrics if METRICS[name].digits == 3}
        return {stored_as(name): scale * draws.uniform(0.2, 1) for name, scale in scales.items()}

    domains = getattr(spec.dataset, "names", ())
    final = values() | {f"accuracy/{name}": draws.uniform(20, 99) for name in domains}
    history = [{"round": round, "seconds": 1.0} | values() for round in (1, 30, 60, 100)]
    names = list(spec.dataset.owner_names) or list(map(str, range(10)))
    by_client = {
        name: [draws.random() for _ in names] for name in (*PER_CLIENT, "auroc", "accuracy")
    }
    about = {"warnings": spec.caveats, "engine_revision": ENGINE_REVISION}
    about["data_fingerprint"] = "+".join(fingerprints.get(each, "") for each in spec.datasets)
    return Result(
        spec.name,
        spec.to_dict(),
        "completed",
        final,
        history,
        [],
        "",
        about,
        by_client,
        client_names=names,
    )


def build_from_stand_ins(folder):
    """Write every table and figure of the `paper` preset, and return their LaTeX files."""
    config = Project(folder).folder / "config"
    plan = Plan({"preset": "paper"}, config)
    shown = {run: set() for run in plan.runs}
    for grid in plan.studies.values():
        for run in grid.runs:
            shown[run] |= grid.study.shown_metrics - {"accuracy-decline"}
    embedded = filter(plan.store.local_stamp, plan.datasets.values())
    fingerprints = {dataset: plan.store.prepare(dataset).fingerprint for dataset in embedded}
    for name, spec in plan.runs.items():
        stand_in(spec, sorted(shown[name]), fingerprints).save(paths.result(name).parent)
    plan.write()
    for name, grid in plan.studies.items():
        Collected.gather(written_manifest(plan, name), plan.store).save()
        page = paths.RESULTS / "report/tables" / f"{name}.html"
        report_steps.table(
            name, *(folder / f"tables/{name}.{x}" for x in ("tex", "md", "csv")), page
        )
        yield f"tables/{name}.tex"
        for figure in grid.study.figures:
            stem = f"figures/{name}_{figure}"
            outputs = [folder / f"{stem}.{suffix}" for suffix in ("pdf", "tex")]
            draw(Collected.load(name), figure, outputs, plan.store)
            yield f"{stem}.tex"


@pytest.mark.slow
@pytest.mark.skipif(not HAS_LATEX, reason="needs pdflatex and pdftotext")
def test_every_table_and_figure_fits_a_two_column_article(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = list(build_from_stand_ins(tmp_path))
    assert len(files) > 45
    compiled_article(tmp_path, files)
