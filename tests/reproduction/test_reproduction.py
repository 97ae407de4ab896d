"""The ledger, from made-up results beside a few of the published cells, and as shipped."""

import csv
import io
import re
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
import torch
import yaml

from fedcore import Result, UserError
from fedcore.cli import report_steps
from fedcore.data.prepared import REPACKED
from fedcore.report.latex import latex
from fedcore.report.ledger_table import ledger_table
from fedcore.reproduction.cells import Row
from fedcore.reproduction.ledger import Ledger
from fedcore.reproduction.study import Reproduction
from fedcore.runs.provenance import commit_of
from fedcore.studies import measuring, paths
from fedcore.studies.plan import Plan
from tests.helpers import start
from tests.project import HAS_LATEX, ROOT, Project, pdflatex, written_manifest

HEADER = "table,dataset,method,beta,byzantine_ratio,attack,domain,sample_rate,metric,value,note\n"
PUBLISHED = {
    "atr-bench": """\
5,mnist,fedavg,1.0,,,,,accuracy,99.44,
5,mnist,moon,1.0,,,,,accuracy,,printed '/': zero or NaN
6,office-caltech,fedavg,,,,dslr,,accuracy,70,
6,office-caltech,fedavg,,,,,,performance-deviation,4.35,
7,usps,rfa,0.5,0.4,min-sum,,,accuracy,71.23,
7,usps,rfa,0.5,0.4,min-sum,,,accuracy-decline,25.47,
7,usps,fltrust,0.5,0.4,min-sum,,,accuracy,13.15,
10,office31,fedavg,,,,dslr,,out-client-accuracy,30,
10,office31,fedavg,,,,,,mean-out-client-accuracy,25,
""",
    "pfl-bench": """\
5,cora,fedavg,,,,,1.0,weighted-accuracy,81.30,
18,cora,fedavg,,,,,1.0,weighted-accuracy,81.30,
18,cora,fedavg,,,,,1.0,flops,3156800963,
5,cora,ditto,,,,,1.0,weighted-accuracy,83.67,
4,twitter,fedbn,,,,,0.2,weighted-accuracy,70,
""",
}
CAUSES = {
    "atr-bench": [{"where": {"attack": "min-*"}, "status": "inferred", "text": "Blatant."}],
    "pfl-bench": [
        {"where": {"metric": "flops"}, "status": "confirmed", "text": "Mean.", "comparable": False}
    ],
}
STUDY = {
    "title": "Ledger",
    "published": "../published",
    "measured": "../../reports/measured",
    "trains_under": "paper",
    "tolerances": [
        {"where": {"dataset": "mnist"}, "within": 0.2, "basis": "made up"},
        {"where": {"metric": ["*accuracy*", "performance-*"]}, "within": 1, "basis": "made up"},
    ],
    "further": [
        {
            "paper": "atr-bench",
            "cells": {"table": 7, "dataset": "usps", "method": "fltrust", "beta": 0.5}
            | {"byzantine_ratio": 0.4, "attack": "min-sum", "metric": "accuracy"},
            "variant": "in-task",
            "spec": {"aggregator": {"proxy": None, "samples": 100}},
            "not_comparable": "Another proxy.",
        }
    ],
    "scatter": ["accuracy", "weighted-accuracy"],
}
OUTPUTS = ("ledger.tex", "ledger.md", "ledger.csv", "ledger.html")


def made_up(spec):
    """A run's metrics; none if it diverged, and None if it has not run."""
    dataset, method, rule = spec.dataset.name, spec.method.name, spec.aggregator
    if dataset == "cora":
        diverges = (method, spec.seed) == ("ditto", 2)
        return {} if diverges else {"weighted-accuracy": 78 + 2 * spec.seed, "flops": 5}
    if dataset == "usps":
        with_svhn = getattr(rule, "proxy", None)
        return (
            None if with_svhn else {"accuracy": {"mean": 97, "rfa": 90, "fltrust": 13}[rule.name]}
        )
    if dataset == "office31":
        return {"accuracy": {"amazon": 10, "webcam": 20, "dslr": 45}[spec.partition.target]}
    return {"accuracy": 99.64, "accuracy/dslr": 60, "performance-deviation": 20}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path, {"ledger": STUDY})
    for paper, rows in PUBLISHED.items():
        (tmp_path / f"config/published/{paper}.csv").write_text(HEADER + rows)
        project.write(f"config/published/{paper}.causes.yaml", {"causes": CAUSES[paper]})
        (tmp_path / f"reports/measured/{paper}.csv").unlink(missing_ok=True)
    return project


def train(project, metrics_of=made_up, replay=False, **about):
    about = {"git_commit": "a" * 40 + "-dirty", "hardware": "CPU", "warnings": []} | about
    plan = Plan({"preset": "paper", "replay": replay}, project.folder / "config")
    for name, spec in plan.runs.items():
        if (metrics := metrics_of(spec)) is not None:
            status = "completed" if metrics else "diverged"
            result = Result(name, spec.to_dict(), status, metrics, [], [], "", about)
            result.save(paths.result(name).parent)


def build(project, preset="paper", replay=False):
    plan = Plan({"preset": preset, "partial": True, "replay": replay}, project.folder / "config")
    plan.write()
    outputs = [project.folder / name for name in OUTPUTS]
    report_steps.ledger(
        written_manifest(plan, "ledger"), *outputs, [project.folder / "scatter.png"]
    )
    return pd.read_csv(project.folder / "ledger.csv")


def measured(project, paper):
    return list(csv.DictReader(io.StringIO(project.read(f"reports/measured/{paper}.csv"))))


def test_each_cell_gets_its_value_and_verdict(project):
    train(project)
    frame = build(project).fillna({"mean": -1, "reason": ""})
    assert frame[["mean", "seeds", "verdict"]].to_numpy().tolist() == [
        [99.64, 1, "reproduced"],  # exactly at the tolerance
        [99.64, 1, "not comparable"],
        [60, 1, "differs"],
        [4, 1, "reproduced"],  # 20² / 100
        [90, 1, "differs"],
        [7, 1, "differs"],  # 97 − 90
        [-1, 0, "not run"],
        [45, 1, "differs"],
        [25, 1, "reproduced"],  # (10 + 20 + 45) / 3
        [82, 3, "reproduced"],
        [82, 3, "reproduced"],
        [5, 3, "not comparable"],
        [-1, 3, "differs"],  # one seed diverged
        [-1, 0, "not comparable"],
        [13, 1, "not comparable"],  # though near the published value
    ]
    reasons = [reason for reason in frame["reason"] if reason]
    assert [reason.split(":")[0] for reason in reasons] == [
        *("The paper prints no value.", "Confirmed", "Not applicable", "Another proxy."),
    ]
    assert frame["runs"].isna().tolist() == [row == 13 for row in range(15)]
    text = project.read("ledger.md")
    assert "| FedAvg | 5, 18 | 81.30 | 82.00 ± 2.00 (+0.70) | same | 1 | reproduced |" in text
    assert "| RFA | 7 | 71.23 | 90.00 (+18.77) | same | 1 | **differs** | a |" in text
    assert "(a) Inferred: Blatant." in text and "| 83.67 | div. | same |" in text
    assert "| All | 9 | 3 | 0 | 4 | 1 | 1 |" in text
    # Tables 5 and 18 print the same number, which counts once in all and once in each table.
    assert "| All | 4 | 1 | 0 | 1 | 2 | 0 |" in text
    assert "| Table 5 | 2 | 1 | 0 | 1 | 0 | 0 |" in text
    assert "| Table 18 | 2 | 1 | 0 | 0 | 1 | 0 |" in text
    assert (project.folder / "scatter.png").read_bytes().startswith(b"\x89PNG")


def test_the_figure_names_a_metric_that_it_has_no_panel_for(project):
    train(project, lambda spec: {"accuracy": 99} if spec.dataset.name == "mnist" else None)
    build(project)
    assert "Not measured yet: weighted accuracy." in paths.caption("figures/scatter").read_text()


def with_replay(project, **cause):
    project.write("config/studies/ledger.yaml", STUDY | {"replay": "../../replay"})
    causes = [
        CAUSES["atr-bench"][0] | {"replayed_by": "atr/min_sum.py"} | cause,
        {"where": {"attack": "min-*"}, "status": "inferred", "text": "Luck."},
    ]
    project.write("config/published/atr-bench.causes.yaml", {"causes": causes})


def rfa_with(accuracy):
    return lambda spec: {"accuracy": accuracy} if spec.aggregator.name == "rfa" else None


def rfa_cell(project, defined, replayed):
    """The ledger's row for a published 71.23, after these runs."""
    for accuracy, replay in ((defined, False), (replayed, True)):
        if accuracy:
            train(project, rfa_with(accuracy), replay)
        frame = build(project, replay=replay)
    return frame.query("method == 'rfa' and metric == 'accuracy'").iloc[0]


@pytest.mark.parametrize(
    ("defined", "replayed", "verdict"),
    [
        (90, 71.8, "explained"),
        (None, 71.8, "explained"),
        (71, 50, "reproduced"),
        (90, 73, "differs"),
        (None, 73, "differs"),
        (90, None, "differs"),
    ],
)
def test_a_cell_is_explained_if_only_its_replay_is_close(project, defined, replayed, verdict):
    with_replay(project)
    cell = rfa_cell(project, defined, replayed)
    assert cell["verdict"] == verdict
    assert cell["causes"] == f"{'Run' if replayed else 'Inferred'}: Blatant. Inferred: Luck."


def test_a_cell_shows_three_values(project):
    with_replay(project)
    assert rfa_cell(project, 90, 71.8)[["mean", "replay_mean"]].tolist() == [90, 71.8]
    assert "| 71.23 | 90.00 (+18.77) | 71.80 (+0.57) | 1 | explained |" in project.read("ledger.md")


@pytest.mark.parametrize(("replayed", "verdict"), [(None, "not comparable"), (71.8, "explained")])
def test_a_replay_lifts_the_obstacle_that_it_copies(project, replayed, verdict):
    with_replay(project, comparable=False)
    assert rfa_cell(project, 71, replayed)["verdict"] == verdict


def test_an_edit_to_a_variant_stops_its_rows_from_counting(project):
    with_replay(project)
    rfa_cell(project, None, 71.8)
    variant = project.folder / "replay/atr/min_sum.py"
    variant.write_text(variant.read_text() + "# An edit.\n")
    assert Ledger.of(Reproduction(project.folder / "config/studies/ledger.yaml")).ignored == 1


class MadeUpRunner:
    device, state_mb = "cpu", 512

    def __init__(self):
        self.trained = []

    def run(self, spec, folder, on_round):
        self.trained.append(spec)
        about = {"git_commit": "a" * 40, "hardware": "CPU", "warnings": []}
        metrics = {"accuracy": 70, "weighted-accuracy": 80}
        result = Result(spec.name, spec.to_dict(), "completed", metrics, [], [], "", about)
        result.save(folder)
        return result


def measure(project, cells, way="both", minutes=5):
    runner, path = MadeUpRunner(), project.folder / "config/studies/ledger.yaml"
    lines = list(measuring.measure(path, cells, way, runner, minutes))
    return runner.trained, lines


def test_measure_trains_the_cheapest_cells_first_and_none_twice(project):
    cells = ["dataset=MNIST,cora", "method=fedavg"]
    trained, lines = measure(project, cells)
    runs = [(spec.dataset.name, spec.seed) for spec in trained]
    assert runs == [("cora", 1), ("cora", 2), ("cora", 3), ("mnist", 0)]
    assert lines[-1] == "no run is left for these cells"
    assert [row["value"] for row in measured(project, "atr-bench")] == ["70"]
    assert measure(project, cells)[0] == []


def test_measure_stops_on_time_and_says_what_is_left(project):
    trained, lines = measure(project, ["dataset=cora"], minutes=0)
    assert trained == [] and lines[0].startswith("time is up") and lines[1] == "runs left: cora 6"


@pytest.mark.parametrize(
    ("way", "attacks"),
    [
        ("defined", ["min-sum"]),
        ("published", ["atr-min-sum"]),
        ("both", ["atr-min-sum", "min-sum"]),
    ],
)
def test_measure_runs_a_cell_in_the_way_that_is_asked_for(project, way, attacks):
    with_replay(project)
    trained, _ = measure(project, ["method=rfa", "metric=accuracy"], way)
    assert sorted(spec.attack.name for spec in trained) == attacks


@pytest.mark.parametrize(
    ("cells", "message"), [("cora", "write it like"), ("dataset=core", "did you mean 'cora'")]
)
def test_measure_names_a_mistake_in_its_cells(project, cells, message):
    with pytest.raises(UserError, match=message):
        measure(project, [cells])


def test_measured_rows_are_only_ever_added_and_serve_without_the_runs(project):
    train(project)
    whole, rows = build(project), measured(project, "pfl-bench")
    assert list(rows[0]) == [*HEADER.strip().split(","), "seed", "spec_hash", "commit", "hardware"]
    assert (rows[0]["value"], rows[0]["seed"], rows[0]["commit"]) == (
        "80",
        "1",
        "a" * 12 + "-dirty",
    )
    assert paths.result(f"cora_fedavg_s1_{rows[0]['spec_hash']}").exists()
    assert build(project, "demo").equals(whole) and build(project).equals(whole)
    assert measured(project, "pfl-bench") == rows

    train(project, lambda spec: {"weighted-accuracy": 50})
    assert build(project).query("dataset == 'cora'")[["mean", "seeds"]].iloc[0].tolist() == [50, 3]
    assert measured(project, "pfl-bench")[: len(rows)] == rows


def test_a_verdict_on_other_seeds_or_without_a_cause_says_so(project):
    train(project, lambda spec: {"weighted-accuracy": 50} if spec.seed == 1 else None)
    build(project)
    text = project.read("ledger.md")
    assert (
        "(−31.30) | same | 1 | **differs** | a,b |" in text
        and "(a) Our seeds: 1. The paper's" in text
    )
    assert "(b) No cause of its own is known." in text


def test_a_difference_just_past_its_tolerance_does_not_print_as_the_tolerance(project):
    train(project, lambda spec: {"accuracy": 99.238} if spec.dataset.name == "mnist" else None)
    build(project)
    assert "| 99.44 | 99.24 (−0.202) | same | 0.2 | **differs** |" in project.read("ledger.md")


def test_measured_rows_do_not_make_a_checkout_dirty(project):
    def git(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    rows = project.folder / "reports/measured/atr-bench.csv"
    rows.write_text("a")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(*command)
    rows.write_text("b")
    assert commit_of(project.folder) == git("rev-parse", "HEAD")
    (project.folder / "Snakefile").write_text("")
    assert commit_of(project.folder) == git("rev-parse", "HEAD") + "-dirty"


def test_a_row_from_another_spec_is_kept_but_does_not_count(project):
    train(project)
    build(project)
    path = project.folder / "reports/measured/atr-bench.csv"
    path.write_text(path.read_text().replace(measured(project, "atr-bench")[0]["spec_hash"], "0f"))
    assert build(project, "demo")["verdict"][0] == "not run"
    assert "and so ignored: 1." in project.read("ledger.md") and ",0f," in path.read_text()


def test_a_file_that_a_spreadsheet_saved_reads_the_same(project):
    train(project)
    whole, path = build(project), project.folder / "reports/measured/pfl-bench.csv"
    text = path.read_text().replace(",1.0,", ",1,").replace("\n", "\r\n")
    path.write_bytes((text + "," * 14).encode("utf-8-sig"))
    assert build(project).equals(whole)


@pytest.mark.parametrize(
    ("difference", "counts"),
    [
        (REPACKED, True),
        ("its images were shrunk to 96 pixels", False),
        (f"of USPS, {REPACKED}; of MNIST, it has 6 training and 1 test samples", False),
    ],
)
def test_a_partial_or_resized_copy_is_kept_out(project, difference, counts):
    train(project, data_difference=difference)
    assert build(project)["seeds"].any() == counts
    assert ("and so left out: " in project.read("ledger.md")) != counts


def test_only_the_paper_preset_trains_and_it_can_be_narrowed(project):
    def runs(**config):
        return Plan(config, project.folder / "config").runs.values()

    assert not runs(preset="laptop")
    narrowed = runs(preset="paper", datasets="cora", methods="ditto", seeds=[7])
    assert [(spec.method.name, spec.seed) for spec in narrowed] == [("ditto", 7)]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config/studies/ledger.yaml", "t: mnist", "t: mnst", "no cell has 'mnst'; did you mean"),
        ("config/studies/ledger.yaml", "within: 0.2", "within: 0", "within: should be greater"),
        ("config/studies/ledger.yaml", "under: paper", "under: papr", "did you mean 'paper'"),
        (
            "config/studies/ledger.yaml",
            "variant: in-task",
            "variant: ''",
            "variant: this key is missing",
        ),
        ("config/studies/ledger.yaml", "method: fltrust", "method: fltrst", "mean 'fltrust'"),
        ("config/studies/ledger.yaml", "table: 7", "table: 5", "attack: .* does not use this key"),
        ("config/studies/ledger.yaml", "null\n      samples: 100", "svhn", "already"),
        ("config/studies/ledger.yaml", "spec:", "spec:\n    seed: 7", "spec.seed: the preset"),
        ("config/studies/ledger.yaml", "reports/measured", "Snakefile", "is a file"),
        ("config/published/pfl-bench.csv", "18,cora,", "5,cora,", "is there twice"),
        ("config/published/pfl-bench.csv", "flops", "flop", "line 4: .*did you mean 'flops'"),
        ("config/published/atr-bench.causes.yaml", "attack:", "atack:", "did you mean 'attack'"),
        ("config/published/atr-bench.csv", "99.44", "high", "line 2: value: should be a number"),
        ("reports/measured/pfl-bench.csv", ",spec_hash", ",hash", "no column 'spec_hash'"),
        ("reports/measured/pfl-bench.csv", "\n18,", "\n<<<<<<< HEAD\n18,", "more or fewer columns"),
        ("reports/measured/pfl-bench.csv", ",80,,1,", ",80,,one,", "seed: should be a whole"),
    ],
)
def test_a_mistake_is_named_before_any_job(project, file, old, new, message):
    if "measured" in file:
        train(project)
        build(project)
    (project.folder / file).write_text(project.read(file).replace(old, new))
    with pytest.raises(UserError, match=f"{re.escape(file.rpartition('/')[2])}: .*{message}"):
        Plan({}, project.folder / "config")


@pytest.fixture(scope="module")
def shipped():
    return Ledger.of(Reproduction(ROOT / "config/studies/reproduction.yaml"))


def test_every_shipped_row_counts_and_every_cell_has_a_run_or_a_reason(shipped):
    assert shipped.ignored == 0, "a component's numbers changed: measure its rows again"
    assert len(shipped.published) == 1628 + 3103
    assert all(entry.defined.runs or entry.reason for entry in shipped.entries)
    assert not any("No tolerance" in entry.reason for entry in shipped.entries)


@pytest.mark.slow
def test_the_example_replays_torchvisions_crops(real_data, tmp_path, monkeypatch):
    from torchvision.transforms import RandomCrop

    real_data("usps")
    monkeypatch.chdir(Project(tmp_path).folder)
    plan = Plan({"preset": "paper", "studies": "examples/atr_draws.yaml"}, tmp_path / "config")
    spec = next(spec for spec in plan.runs.values() if spec.aggregator.name == "crfl")
    samples = start(spec.to_dict()).server.federation.clients[8]
    torch.manual_seed(0)
    down, across, *_ = RandomCrop.get_params(torch.empty(1, 40, 40), (32, 32))
    first = torch.tensor([0])
    padded = torch.nn.functional.pad(samples.source.source.take(first), [4] * 4, value=torch.nan)
    expected = padded[..., down : down + 32, across : across + 32]
    inside = expected.isfinite()
    assert torch.equal(samples.source.take(first)[inside], expected[inside])


def test_the_studys_file_names_no_tolerance_that_is_never_used(shipped):
    used = [shipped.study.tolerance(entry.cell) for entry in shipped.entries]
    listed = yaml.safe_load(shipped.study.path.read_text())["tolerances"]
    assert len({each.basis for each in used if each}) == len(listed)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_LATEX, reason="needs pdflatex and pdftotext")
def test_the_ledger_of_both_whole_papers_compiles(shipped, tmp_path):
    far_off = [Row(shipped.entries[0].cell, -1.0, {"seed": "0"})]
    rows = {entry.cell: far_off for entry in shipped.published}
    full = [
        replace(entry, defined=replace(entry.defined, rows=rows.get(entry.cell, [])))
        for entry in shipped.entries
    ]
    sheet = ledger_table(replace(shipped, entries=full), "paper", 0)
    (tmp_path / "full.tex").write_text(latex(sheet))
    assert "MovieLens-10M" in pdflatex(tmp_path / "full.tex")
