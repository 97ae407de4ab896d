"""The real Snakemake on small studies."""

import re
import shutil

import pytest

from fedcore import Result
from tests.paper import compiled_article
from tests.project import HAS_LATEX, Project, study

IDLE = "Nothing to be done"
CURVES = {"curves": {"kind": "curves", "caption": "By round.", "compare": "method"}}


def jobs(output, rule):
    found = re.search(rf"^{rule}\s+(\d+)$", output, re.MULTILINE)
    return int(found[1]) if found else 0


@pytest.mark.slow
def test_a_table_is_built_once_and_an_edit_reruns_only_what_it_touches(tmp_path):
    studies = {"first": study(figures=CURVES), "second": study(["fedavg", "scaffold"])}
    project = Project(tmp_path / "a folder", studies)
    project.snakemake("tables/first.tex")
    before = project.results()
    assert sorted(run.split("_")[1] for run in before) == ["fedavg", "fedprox"]
    assert "Preset demo" in project.read("tables/first.tex")

    project.snakemake("--dry-run", "--config", "preset=paper")
    shutil.rmtree(project.folder / "resources")
    assert IDLE in project.snakemake("tables/first.tex")

    # A report of a partial build, under another preset than the one that built it.
    project.snakemake("--report", "--config", "preset=paper")
    report = project.read("report.html")
    assert "first.tex" in report and "second.tex" not in report
    assert "Preset demo" in report and "Preset paper" not in report

    project.write("config/studies/first.yaml", study(["fedavg", {"name": "fedprox", "mu": 1}]))
    project.snakemake("tables/first.tex")
    assert [run.split("_")[1] for run, _ in project.results().items() - before.items()] == [
        "fedprox"
    ]
    assert "FedProx (mu=1)" in project.read("tables/first.md")

    # Going back needs no training, but it does need the table again.
    after = project.results()
    shutil.rmtree(project.folder / ".snakemake")
    project.write("config/studies/first.yaml", studies["first"])
    project.snakemake("tables/first.tex", "tables/second.md", "--config", "partial=True")
    assert "mu=1" not in project.read("tables/first.md")
    assert "| SCAFFOLD | – |" in project.read("tables/second.md")
    assert project.results() == after


@pytest.mark.slow
def test_all_builds_everything_with_one_job_a_run(tmp_path):
    project = Project(tmp_path, {"first": study(figures=CURVES), "second": study(["fedavg"])})
    output = project.snakemake("all", "--config", "preset=paper", "runs_per_job=1")
    assert [jobs(output, rule) for rule in ("download", "prepare", "partition")] == [1, 1, 1]
    assert (jobs(output, "train"), jobs(output, "train_batch")) == (2, 0)
    assert (tmp_path / "figures/first_curves.pdf").read_bytes().startswith(b"%PDF")
    assert project.read("results/results.csv").count(",accuracy,") == 3
    notebook = project.read("results/report/summary.html")
    assert "FedProx" in notebook and "data:image/png" in notebook and "Preset paper" in notebook


@pytest.mark.slow
@pytest.mark.long
def test_the_ledger_trains_a_published_cell_and_keeps_it_without_the_run(tmp_path, real_data):
    real_data("cora")
    project = Project(tmp_path)
    for path in tmp_path.glob("reports/measured/*.csv"):
        path.unlink()
    narrowed = ("preset=paper", "studies=reproduction", "datasets=cora", "methods=fedavg")
    call = ("tables/reproduction.tex", "--config", *narrowed, "seeds=1")
    assert jobs(project.snakemake(*call), "train") == 1
    assert IDLE in project.snakemake(*call)
    (run,) = project.results()
    accuracy = Result.load(tmp_path / "results/runs" / run).metrics["weighted-accuracy"]
    shutil.rmtree(tmp_path / "results")
    assert jobs(project.snakemake("tables/reproduction.md"), "train") == 0
    difference = f"{accuracy - 81.3:+.2f}".replace("-", "−")
    row = f"| FedAvg | 5, 18 | 81.30 | {accuracy:.2f} ({difference}) | – | 3.5 |"
    assert row in project.read("tables/reproduction.md")

    (tmp_path / "figures/reproduction_scatter.png").unlink()
    project.snakemake("--report")
    assert "reproduction.tex" not in project.read("report.html")


def test_a_mistake_stops_the_workflow_before_any_job(tmp_path):
    project = Project(tmp_path, {"first": study(["fedavg", "fedprx"])})
    output = project.snakemake("tables/first.tex", status=2)
    assert "first.yaml" in output and "did you mean 'fedprox'" in output
    assert "Traceback" not in output and not (tmp_path / "results").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left_out", "tables"),
    [("reasoning_*", 22), pytest.param("nothing", 24, marks=pytest.mark.long)],
)
def test_the_shipped_demo(tmp_path, left_out, tables):
    project = Project(tmp_path)
    for path in tmp_path.glob(f"config/studies/{left_out}.yaml"):  # these take the longest
        path.unlink()
    project.snakemake("--report")
    one_seed = ("--config", "seeds=1")  # the second would double CI's longest test
    project.snakemake("all", *one_seed)
    assert IDLE in project.snakemake("tables/byzantine.tex", *one_seed)
    project.snakemake("--report")
    report = project.read("report.html")
    for path in (tmp_path / "config/studies").iterdir():
        assert f"{path.stem}.tex" in report
        assert ",missing," not in project.read(f"tables/{path.stem}.csv")
        assert "Preset demo" in project.read(f"tables/{path.stem}.tex")
    if HAS_LATEX:
        compiled_article(tmp_path, sorted(tmp_path.glob("[tf]*s/*.tex")))
    assert (
        len(list(tmp_path.glob("tables/*.tex"))) == tables and "reproduction_scatter.png" in report
    )
    assert all(path.name in report for path in tmp_path.glob("figures/*.p[nd][gf]"))
    assert not (tmp_path / "resources/raw").exists()


@pytest.mark.slow
def test_a_dry_run_of_the_paper_preset_needs_no_data_and_has_fewer_jobs_than_runs(tmp_path):
    output = Project(tmp_path).snakemake(
        "--profile", "slurm", "--dry-run", "--quiet", "rules", "--config", "preset=paper"
    )
    assert 300 < jobs(output, "train") + jobs(output, "train_batch") < 1000
    assert jobs(output, "train_batch") > 100 and jobs(output, "prepare_large") > 5
    assert not (tmp_path / "resources").exists() and not (tmp_path / "results").exists()
