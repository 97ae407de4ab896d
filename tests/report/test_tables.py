"""Tables and figures from made-up results, so that every cell is known."""

import io

import pandas as pd
import pytest
from scipy import stats

from fedcore import Result, UserError
from fedcore.core.result import ENGINE_REVISION
from fedcore.report import html_page, render
from fedcore.report.collected import Collected
from fedcore.report.figures import draw
from fedcore.report.latex import latex
from fedcore.report.table_builder import build_table
from fedcore.studies import paths
from fedcore.studies.plan import Plan
from tests.project import HAS_LATEX, Project, pdflatex, study, written_manifest

DIVERGED, MISSING = "diverged", None
# Accuracy for seeds 0 and 1.
ACCURACY = {
    ("mean", "none"): (90, 94),
    ("mean", "min-sum"): (DIVERGED, 50),
    ("median", "none"): (88, 90),
    ("median", "min-sum"): (80, 86),
    ("multi-krum", "none"): (89, 89.001),
    ("multi-krum", "min-sum"): (70, MISSING),
    ("rfa", "none"): (60, 62),
    ("rfa", "min-sum"): (MISSING, MISSING),
}
LAYOUT = {"caption": "Made up.", "compare": "aggregator", "where": {"ratio": 0.4}}
STUDY = study(
    title="A&B 50% a|b <b> x_y",
    grid={
        "ratio": [0.4, 0.05],
        "aggregator": ["mean", "median", "multi-krum", "rfa"],
        "attack": ["none", "min-sum"],
        "seed": [0, 1],
    },
    table={
        "rows": ["ratio", "aggregator"],
        "columns": ["attack"],
        "metrics": ["accuracy", "accuracy-decline"],
        "worst_over": "attack",
    },
    figures={
        "curves": LAYOUT | {"kind": "curves", "panels": ["attack"]},
        "heatmap": LAYOUT | {"kind": "heatmap", "across": "attack"},
        "bars": LAYOUT | {"kind": "bars", "across": "attack"},
    },
)


def collect(folder, accuracy=ACCURACY, fingerprint=None):
    config = Project(folder, {"made_up": STUDY}).folder / "config"
    plan = Plan({}, config)
    for name, spec in plan.runs.items():
        value = accuracy.get((spec.aggregator.name, spec.attack.name), [MISSING] * 2)[spec.seed]
        if value is not MISSING:
            metrics = {} if value == DIVERGED else {"accuracy": value}
            about = {
                "warnings": spec.caveats,
                "data_fingerprint": fingerprint or spec.dataset.fingerprint,
            }
            history = [{"round": 1, "seconds": 1.0, **metrics}]
            status = "completed" if metrics else "diverged"
            result = Result(name, spec.to_dict(), status, metrics, history, [], "", about)
            result.save(paths.result(name).parent)
    plan = Plan({"partial": True}, config)
    plan.write()
    Collected.gather(written_manifest(plan, "made_up"), plan.store).save()
    return Collected.load("made_up")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(tmp_path):
    return build_table(collect(tmp_path))


def test_cells_are_summarised_ranked_and_marked(table):
    lines = [line.strip("| ").split(" | ") for line in render.markdown(table).splitlines()[5:14]]
    assert [line[:5] for line in lines[:4]] == [
        ["Mean", "**92.00** ± 2.83", "**0.00** ± 0.00", "div. (1/2)", "div. (1/2)"],
        [
            "Median",
            "<ins>89.00</ins> ± 1.41",
            "<ins>3.00</ins> ± 1.41",
            "**83.00** ± 4.24",
            "**9.00** ± 1.41",
        ],
        [
            "Multi-Krum<sup>a</sup>",
            "<ins>89.00</ins> ± 0.00",
            "<ins>3.00</ins> ± 2.83",
            "<ins>70.00</ins><sup>b</sup>",
            "<ins>20.00</ins><sup>b</sup>",
        ],
        ["RFA", "61.00 ± 1.41", "31.00 ± 1.41", "–", "–"],
    ]
    assert lines[5][3].startswith("n/a")  # 5 % of ten clients is nobody
    for note in ("(a) Multi-Krum is outside", "(b) From 1 of 2 seeds", "Preset demo", "Seeds 0, 1"):
        assert note in render.markdown(table)


def test_the_csv_has_plain_names_and_the_worst_case(table):
    frame = pd.read_csv(io.StringIO(render.csv(table)))
    worst = frame.query("ratio == 0.4 and attack == 'worst-case' and metric == 'accuracy'")
    assert worst["status"].tolist() == ["diverged", "completed", "completed", "missing"]
    assert worst["mean"].dropna().tolist() == [83, 70]
    assert worst["aggregator"].tolist() == ["mean", "median", "multi-krum", "rfa"]


def test_a_worst_case_is_the_lowest_mean_and_can_say_where_it_comes_from(tmp_path, monkeypatch):
    monkeypatch.setitem(STUDY["grid"], "attack", ["ipm", "min-sum"])
    monkeypatch.setitem(STUDY["table"], "name_worst", True)
    named = build_table(
        collect(tmp_path, {("mean", "ipm"): (80, 60), ("mean", "min-sum"): (65, 71)})
    )
    assert "68.00 ± 4.24 (Min-Sum)" in render.markdown(named).replace("\\", "")
    frame = pd.read_csv(io.StringIO(render.csv(named))).query("metric == 'accuracy'")
    worst = frame.query("attack == 'worst-case' and aggregator == 'mean' and ratio == 0.4")
    assert worst[["mean", "worst_of"]].values.tolist() == [[68, "Min-Sum"]]


def test_headers_are_grouped_and_names_stay_text(table):
    tex, html = latex(table), html_page.html(table)
    assert r"\multicolumn{2}{c}{Min-Sum}" in tex and r"\cmidrule(lr){4-5}" in tex
    assert r"\textbf{92.00}" in tex and r"\underline{89.00}" in tex and tex.isascii()
    assert '<th colspan="2">Min-Sum</th>' in html and "A&amp;B 50% a|b &lt;b&gt;" in html
    assert r"A&amp;B 50% a\|b &lt;b&gt; x\_y" in render.markdown(table)


@pytest.mark.skipif(not HAS_LATEX, reason="needs pdflatex and pdftotext")
def test_the_tex_compiles_alone_and_inside_a_paper(table, tmp_path):
    (tmp_path / "table.tex").write_text(latex(table))
    assert "A&B 50% a|b" in pdflatex(tmp_path / "table.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{table} And the paper goes on.\end{document}"
    )
    text = pdflatex(tmp_path / "paper.tex")
    assert "92.00" in text and "the paper goes on" in text


@pytest.mark.parametrize("accuracy", [ACCURACY, {}], ids=["some runs", "no run"])
def test_figures_are_drawn_whatever_is_missing(tmp_path, accuracy):
    collected = collect(tmp_path, accuracy)
    for name in STUDY["figures"]:
        caption = draw(collected, name, [tmp_path / f"{name}.png"])
        assert "Υ = 0.4" in caption and "Preset demo" in caption
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "–" in render.markdown(build_table(collected))


def test_results_from_another_copy_of_the_data_are_not_reused(tmp_path):
    with pytest.raises(UserError, match="trained on another copy of optdigits"):
        collect(tmp_path, fingerprint="something else")


def test_a_table_of_held_out_domains(tmp_path):
    grid = {"method": ["kd3a", "fedavg"], "dataset": ["office31", "office-caltech"], "seed": [0, 1]}
    metrics = ["out-client-accuracy", "mean-out-client-accuracy"]
    layout = {"panels": ["dataset"], "rows": ["method"], "metrics": metrics}
    plan = Plan({}, Project(tmp_path, {"a": study(grid=grid, table=layout)}).folder / "config")
    assert len(plan.runs) == 2 * (3 + 4) * 2
    by_target = {"amazon": 10, "webcam": 20, "dslr": 60, "caltech": 30}
    for name, spec in plan.runs.items():
        if (spec.method.name, spec.partition.target, spec.seed) != ("kd3a", "dslr", 1):
            value = by_target[spec.partition.target] + 2 * spec.seed
            about = {"warnings": [], "data_fingerprint": ""}
            result = Result(
                name, spec.to_dict(), "completed", {"accuracy": value}, [], [], "", about
            )
            result.save(paths.result(name).parent)
    plan = Plan({"partial": True}, tmp_path / "config")
    plan.write()
    Collected.gather(written_manifest(plan, "a"), plan.store).save()
    lines = render.markdown(build_table(Collected.load("a"))).splitlines()
    assert lines[2] == "| Method | Amazon ↑ | Webcam ↑ | DSLR ↑ | Mean accuracy ↑ |"
    assert [line.split(" | ")[0] for line in lines[4:8]] == [
        "| *Without target data*",
        "| FedAvg",
        "| *With unlabelled target images*",
        "| KD3A",
    ]
    assert lines[5] == "| FedAvg | 11.00 ± 1.41 | 21.00 ± 1.41 | 61.00 ± 1.41 | 31.00 ± 1.41 |"
    assert lines[7].endswith("| 60.00<sup>a</sup> | 30.00<sup>a</sup> |")


def test_entries_are_ranked_only_against_their_own_metric(tmp_path):
    study = collect(tmp_path)
    study.manifest["table"] |= {"rows": ["ratio", "aggregator", "metric"], "worst_over": None}
    (panel,) = build_table(study).panels
    assert not any(entry.rank for entry in panel.entries.values())


def compared(tmp_path, monkeypatch, seeds):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(
        STUDY, "table", STUDY["table"] | {"baseline": "Mean", "metrics": ["accuracy"]}
    )
    monkeypatch.setitem(STUDY, "grid", STUDY["grid"] | {"seed": seeds})
    accuracy = ACCURACY | {("multi-krum", "min-sum"): (70, 70), ("rfa", "min-sum"): (70, 70)}
    table = build_table(collect(tmp_path, accuracy))
    frame = pd.read_csv(io.StringIO(render.csv(table))).query("ratio == 0.4")
    return table, frame.set_index(["aggregator", "attack"])


def test_a_baseline_gives_paired_differences_and_average_ranks(tmp_path, monkeypatch):
    table, cells = compared(tmp_path, monkeypatch, [0, 1])
    expected = stats.ttest_rel([88, 90], [90, 94]).confidence_interval(0.95)
    median = cells.loc["median", "none"]
    assert [median.difference, median.low, median.high] == pytest.approx([-3, *expected])
    assert "| Median | −3.00 \\[−15.71, +9.71\\] | – |" in render.markdown(table)
    # Without attack 1, 2.5, 2.5 and 4; under it the diverged mean is last, and two tie.
    ranks = cells.xs("none", level="attack")["average_rank"].to_dict()
    assert ranks == {"mean": 2.5, "median": 1.75, "multi-krum": 2.5, "rfa": 3.25}
    if HAS_LATEX:
        (tmp_path / "t.tex").write_text(latex(table))
        assert "Average rank" in pdflatex(tmp_path / "t.tex")


def test_one_seed_gives_no_interval(tmp_path, monkeypatch):
    table, cells = compared(tmp_path, monkeypatch, [1])
    assert cells.loc["median", "none"].difference == -4 and cells["low"].isna().all()
    assert "| Median | −4.00 | +36.00 |" in render.markdown(table)


def test_a_loss_no_better_than_that_of_predicting_0_has_a_footnote(tmp_path):
    metrics = ["weighted-loss", "unseen-loss", "unseen-zero-loss"]
    ratings = study(
        ["fedavg", "fedprox", "ditto"],
        base={"protocol": "pfl", "dataset": "movielens-100k"},
        table={"rows": ["method"], "metrics": metrics},
    )
    plan = Plan({}, Project(tmp_path, {"a": ratings}).folder / "config")
    zero = {"zero-loss": 13, "unseen-zero-loss": 14}
    by_method = {
        "fedavg": {"weighted-loss": 1, "unseen-loss": 13.9} | zero,  # within 1 % of 14
        "fedprox": {"weighted-loss": 20, "unseen-loss": 13.8} | zero,
        "ditto": {"weighted-loss": 20, "unseen-loss": 20},  # an earlier fedcore's result
    }
    for name, spec in plan.runs.items():
        about = {"warnings": [], "data_fingerprint": ""}
        scores = by_method[spec.method.name]
        result = Result(name, spec.to_dict(), "completed", scores, [], [], "", about)
        result.save(paths.result(name).parent)
    plan = Plan({"partial": True}, tmp_path / "config")
    plan.write()
    Collected.gather(written_manifest(plan, "a"), plan.store).save()
    text = render.markdown(build_table(Collected.load("a")))
    rows = [line.split(" | ")[1:] for line in text.splitlines()[4:7]]
    assert rows[2][2].startswith("n/a<sup>")  # it did not record the loss of predicting 0
    marked = [["<sup>" in cell and "n/a" not in cell for cell in row] for row in rows]
    assert marked == [[False, True, False], [True, False, False], [False, False, False]]
    for group, loss in (("unseen clients", 14), ("participants", 13)):
        assert f"{group} do no better than always predicting 0, which has a loss of {loss} " in text


def collect_one(folder, file, metrics, history=(), **about):
    """Collect a study in which every run ended with these metrics."""
    config = Project(folder, {"a": file}).folder / "config"
    about = {"warnings": [], "data_fingerprint": "", "trainer": "plain"} | about
    for name, spec in Plan({}, config).runs.items():
        provenance = about | {"data_fingerprint": spec.dataset.fingerprint}
        rows = [{"round": 1, "seconds": 1.0, **row} for row in history]
        result = Result(name, spec.to_dict(), "completed", metrics(spec), rows, [], "", provenance)
        result.save(paths.result(name).parent)
    plan = Plan({"partial": True}, config)
    plan.write()
    Collected.gather(written_manifest(plan, "a"), plan.store).save()
    return Collected.load("a")


@pytest.mark.parametrize(
    ("metric", "heading", "reason"),
    [
        ("attack-success-rate", "Success ↓", "these runs do not measure \\`attack-success-rate\\`"),
        ("weighted-loss", "Weighted loss ↓", "these runs do not measure \\`weighted-loss\\`"),
        ("domain-accuracy", "Each domain ↑", "this dataset has no domains"),
    ],
)
def test_a_metric_that_no_run_gives_keeps_its_column(tmp_path, metric, heading, reason):
    file = study(["fedavg"], table={"rows": ["method"], "metrics": ["accuracy", metric]})
    table = build_table(collect_one(tmp_path, file, lambda spec: {"accuracy": 90}))
    text = render.markdown(table)
    assert f"| Method | Accuracy ↑ | {heading} |" in text
    assert "| n/a<sup>a</sup> |" in text and f"(a) Not applicable: {reason}." in text
    assert pd.read_csv(io.StringIO(render.csv(table)))["metric"].tolist() == ["accuracy", metric]


def test_a_row_without_any_value_is_left_out_with_a_note(tmp_path):
    file = study(["fedavg", "fedprox"], table={"rows": ["method"], "metrics": ["loss"]})
    by_method = {"fedavg": {"loss": 1}, "fedprox": {"accuracy": 90}}
    table = build_table(collect_one(tmp_path, file, lambda spec: by_method[spec.method.name]))
    text = render.markdown(table)
    assert "| FedProx" not in text and "Left out: FedProx. Not applicable: these runs" in text
    assert "fedprox" in render.csv(table)


@pytest.mark.parametrize(
    ("layout", "note"),
    [
        ({"kind": "curves", "metric": "loss"}, "Loss is not shown for FedProx. Not applicable"),
        ({"kind": "curves", "metric": "attacker-share"}, "Attackers' share is not shown. Not app"),
        ({"kind": "curves"}, "A run that does not record `accuracy` by round has no line."),
        ({"kind": "scatter", "against": "flops"}, "FLOPs is not shown. Not applicable"),
        ({"kind": "scatter", "against": "mean-out-client-accuracy"}, "Mean accuracy is not shown."),
    ],
)
def test_a_figure_says_what_it_cannot_show(tmp_path, layout, note):
    figure = {"caption": "Made up.", "compare": "method"} | layout
    file = study(["fedavg", "fedprox"], figures={"f": figure})
    by_method = {"fedavg": {"accuracy": 80, "loss": 1}, "fedprox": {"accuracy": 90}}
    collected = collect_one(tmp_path, file, lambda spec: by_method[spec.method.name], [{"loss": 1}])
    assert note in draw(collected, "f", [tmp_path / "f.png"])


MODELS = """
from torch import nn
from fedcore.plugin import Model

class Thawed(Model):
    name, title = "thawed", "Thawed"
    trains_body = True

    def build(self, shape, classes):
        body = nn.Sequential(nn.Flatten(), nn.Linear(64, 8)).requires_grad_(type(self).trains_body)
        return nn.Sequential(body, nn.Linear(8, classes))

class Frozen(Thawed):
    name, title = "frozen", "Frozen"
    trains_body = False
"""


@pytest.mark.parametrize("is_earlier", [True, False], ids=["earlier engine", "this engine"])
def test_a_stale_result_is_shown_with_a_footnote(tmp_path, monkeypatch, is_earlier):
    from fedcore.runs import stale

    built, set_up = [], stale.set_up

    def watched_set_up(spec, *arguments):
        built.append(spec.model.name)
        return set_up(spec, *arguments)

    monkeypatch.setattr(stale, "set_up", watched_set_up)
    (tmp_path / "models.py").write_text(MODELS)
    file = study(
        plugins=[str(tmp_path / "models.py")],
        grid={"model": ["mlp", "thawed", "frozen"], "seed": [0]},
        table={"rows": ["model"]},
        figures={"f": {"kind": "curves", "caption": "Made up.", "compare": "model"}},
    )
    about = {} if is_earlier else {"engine_revision": ENGINE_REVISION}
    collected = collect_one(tmp_path, file, lambda spec: {"accuracy": 90}, **about)
    text, note = render.markdown(build_table(collected)), "Stale: an earlier fedcore trained its"
    assert "| Thawed | 90.00 |" in text
    assert ("| Frozen<sup>a</sup> | 90.00 |" in text and f"(a) {note}" in text) == is_earlier
    assert (note in draw(collected, "f", [tmp_path / "f.png"])) == is_earlier
    assert sorted(built) == (["frozen", "thawed"] if is_earlier else [])
